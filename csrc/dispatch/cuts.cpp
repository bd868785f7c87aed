#include "dispatch/cuts.h"

#include <c10/util/ScopeExit.h>

#include "base/arguments.h"
#include "base/history.h"
#include "base/python.h"
#include "base/tensors.h"
#include "dispatch/python.h"
#include "dispatch/signature.h"

namespace txs {
namespace {

// Stock's fallback ran the graph at each call. So that a loop with no sync does not put all its
// turns in one, a lowering counts as an upload of this many bytes.
constexpr int64_t kWeightOfALowering = 256 << 10;

thread_local bool is_lowering = false;

// A cut spares a compile if the result keeps its shape, since the graph that follows is then the
// same. It also does if the operands are computed, since no graph need then come before it.
StatusOr<bool> SparesACompile(const Call& call, at::OptionalIntArrayRef shape) {
  const std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/true);
  const std::vector<at::Tensor> operands = XlaTensorsAmong(call.args());
  if (!signature || operands.empty()) return false;
  CacheKey op;
  op.Add(signature->device);
  // In training, a first operand that changes has the model before it compiled again in any case.
  if (python::IsInTraining()) op.Add(operands[0].sizes());
  if (shape && history::KeepsChanging(CacheKey(op).Add(*shape), signature->key)) return true;
  if (!history::KeepsChanging(op.Add("any shape"), signature->key)) return false;
  if (!shape && !call.traits().is_backward) return true;  // Its result may keep its shape.
  TXS_RETURN(python::AreComputed(operands));
}

StatusOr<Lowered> LowerAndCheck(const Call& call, Lowering lower) {
  const bool is_nested = std::exchange(is_lowering, true);
  const auto restore = c10::make_scope_exit([&] { is_lowering = is_nested; });
  const int64_t expensive_before = python::ExpensiveNodeCount();
  TXS_ASSIGN_OR_RETURN(std::optional<torch::jit::Stack> results, lower());
  if (!results) return Lowered();
  if (!is_nested && python::ExpensiveNodeCount() != expensive_before) {
    TXS_ASSIGN_OR_RETURN(const bool may_cut, python::MayCut(XlaTensorsAmong(call.args())));
    if (may_cut) return Lowered{std::nullopt, /*is_cut=*/true};
  }
  for (const at::Tensor& result : XlaTensorsAmong(*results)) {
    TXS_RETURN_IF_ERROR(
        CheckFitsInMemory(call.target(), result.scalar_type(), UpperBounds(result)));
  }
  return Lowered{std::move(results)};
}

}  // namespace

StatusOr<Lowered> LowerUnlessCut(const Call& call, at::OptionalIntArrayRef shape, Lowering lower) {
  if (!is_lowering) {  // An op that another is lowered to follows that one.
    const std::vector<at::Tensor> operands = XlaTensorsAmong(call.args());
    if (!operands.empty() && call.IsTopLevel() && !python::IsInTraining()) {
      TXS_RETURN_IF_ERROR(python::BeforeNewWork(operands[0].device(), kWeightOfALowering));
    }
    TXS_ASSIGN_OR_RETURN(const bool spares_a_compile, SparesACompile(call, shape));
    if (spares_a_compile) {
      TXS_ASSIGN_OR_RETURN(const bool may_cut, python::MayCut(operands));
      if (may_cut) return Lowered{std::nullopt, /*is_cut=*/true};
    }
  }
  TXS_RETURN(LowerAndCheck(call, lower));
}

}  // namespace txs
