// Note [The pipeline of an op]
// A call takes up to three steps, and each can end it with a Status. "Stock" is torch_xla as it
// ships.
//
//   checks     The C++ checks that the op's record names refuse a bad call.
//              A valid call that changes from turn to turn ends here, in `when_changing`.
//   verdict    PyTorch's meta kernel says whether the call is valid, and what its result must be.
//              The answer is cached under the call's signature. The record's `guard` turns this
//              step on or off. It is off by default for an op with a C++ method, such as roll.
//   execution  The record's correction, lowering or method computes the result, or else stock does.
//              Stock's result is then compared with the verdict.
//
// Each TXS_RETURN, TXS_RETURN_IF_ERROR or TXS_ASSIGN_OR_RETURN adds a frame to a Status. RunKernel,
// at the foot of this file, raises it; see Note [From Status to exception].
#include "dispatch/kernel.h"

#include "base/lru_cache.h"
#include "base/tensors.h"
#include "dispatch/execute.h"
#include "dispatch/observation.h"
#include "dispatch/signature.h"
#include "dispatch/slot_call.h"

namespace txs {
namespace {

// Errors are not cached: their messages show values that a signature leaves out.
constexpr size_t kRememberedSignatures = 8192, kBytesOfSignatures = 8 << 20;
auto& verdicts = *new LruCache<Verdict>(kRememberedSignatures, kBytesOfSignatures);

Status RunChecks(const Record& record, const Call& call) {
  // A dynamic size is known only by its upper bound, from which no check can tell a mismatch.
  if (record.checks.empty() || HasDynamicTensor(call)) return OkStatus();
  for (const Function& check : record.checks) {
    if (Status status = check.check(call); !status.ok()) return status;
  }
  return OkStatus();
}

StatusOr<Stack> ValidateAndRun(const Record& record, const Call& call) {
  const bool is_guarded = record.guard != Guard::kOff;
  if (!is_guarded && record.method) return record.method->method(call);
  if (!is_guarded && !record.has_corrections && !record.has_lowering) {
    TXS_RETURN(FixUpStockResult(call, {Verdict::kValid}, record.guard, call.RunStock()));
  }
  const std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/false);
  if (!signature) return call.RunStock();

  std::optional<StatusOr<Stack>> stock_result;
  if (record.guard == Guard::kAfterStock) stock_result.emplace(call.RunStock());

  const bool has_routes = record.has_corrections || record.has_lowering;
  const std::optional<Verdict> routed =
      has_routes ? verdicts.Find(signature->route_key) : std::nullopt;
  const std::optional<Verdict> known = routed ? routed : verdicts.Find(signature->key);
  StatusOr<Verdict> inferred = known        ? *known
                               : is_guarded ? InferVerdict(call)
                                            : Verdict{Verdict::kValid};
  if (!inferred.ok())
    TXS_RETURN(ChooseError(std::move(inferred).status(), std::move(stock_result)));
  Verdict verdict = *std::move(inferred);
  if (!known) verdicts.Insert(signature->key, verdict);

  if (signature->broadcast_shape) verdict.shape = *signature->broadcast_shape;
  if (call.target() == Target::kDynamicExport) verdict.route = Verdict::kStock;
  TXS_ASSIGN_OR_RETURN(std::optional<Stack> ours, RunCorrectionOrLowering(record, call, verdict));
  if (has_routes && !routed) verdicts.Insert(signature->route_key, verdict);

  if (ours) return *std::move(ours);
  if (record.method) return record.method->method(call);
  if (!stock_result) stock_result.emplace(call.RunStock());
  TXS_RETURN(FixUpStockResult(call, verdict, record.guard, *std::move(stock_result)));
}

// Validates only the `out` argument. Functionalization then calls the functional op, which takes
// the whole pipeline.
StatusOr<Stack> ValidateOutAndRun(const Call& call) {
  if (std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/true)) {
    signature->key.Add("out");
    if (!verdicts.Find(signature->key)) {
      TXS_RETURN_IF_ERROR(CheckOutDtype(call));
      verdicts.Insert(signature->key, Verdict());
    }
  }
  return call.RunStock();
}

StatusOr<Stack> CheckAndRun(const Slot& slot, const Call& call) {
  const Record& record = slot.record;
  if (slot.purpose == Slot::Purpose::kView || slot.only_observes) return call.RunStock();
  if (Status status = RunChecks(record, call); !status.ok()) return status;
  if (slot.purpose == Slot::Purpose::kOut) return ValidateOutAndRun(call);
  if (record.when_changing && slot.key == DispatchKey::XLA) {
    TXS_ASSIGN_OR_RETURN(Stack results, record.when_changing->method(call));
    if (!results.empty()) return results;
  }
  const bool is_served = record.layer == Layer::kBackend || record.method || record.has_corrections;
  return is_served ? ValidateAndRun(record, call) : call.RunStock();
}

}  // namespace

void RunKernel(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const SlotCall call(slot, keys, stack);
  const auto run = [&] { return CheckAndRun(slot, call); };
  StatusOr<Stack> results = python::IsObserving() ? RunObserved(slot, call, run) : run();
  if (!results.ok()) python::Raise(slot.record.name, std::move(results).status());
  if (stack.empty()) {
    stack = *std::move(results);
  } else {
    stack.insert(stack.end(), results->begin(), results->end());
  }
}

}  // namespace txs
