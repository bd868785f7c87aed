#include "guard/guard.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/function.h>

#include <set>

#include "checks/tensors.h"
#include "dispatch/host.h"
#include "guard/oracle.h"
#include "guard/signature.h"

namespace txs {
namespace {

using torch::jit::Stack;

constexpr size_t kRememberedSignatures = 8192;

struct Route {
  enum Kind { kStock, kCorrection, kPromote, kCpu } kind = kStock;
  at::ScalarType dtype = at::kFloat;  // To promote to.
};

// Errors are not remembered: their messages show values that a signature leaves out.
auto& routes = *new LruCache<Route>(kRememberedSignatures);

// "f32[2,3]" for each tensor, by name.
std::string DescribeTensors(const Call& call) {
  std::vector<std::string> described;
  for (size_t i = 0; i < call.args().size(); ++i) {
    std::vector<std::string> tensors;
    ForEachTensor(call.args()[i], [&](const at::Tensor& t) {
      if (!t.unsafeGetTensorImpl()->is_wrapped_number()) tensors.push_back(Describe(t));
    });
    if (tensors.empty()) continue;
    const bool list = call.args()[i].isList();
    described.push_back(StrCat("`", UserName(call.schema().arguments()[i].name()), "` ",
                               list ? "[" : "", c10::Join(", ", tensors), list ? "]" : ""));
  }
  return described.empty() ? "" : StrCat(" Got ", c10::Join(", ", described), ".");
}

// Stock refuses these ops' bad calls while tracing, mostly in clear words, which then stay.
bool StockMaySpeak(const Call& call) {
  static const std::set<std::string> ops = {
      "aten::cat", "aten::div",   "aten::flip",  "aten::full",        "aten::gather",
      "aten::mm",  "aten::stack", "aten::trace", "aten::expand_copy", "aten::random_"};
  return ops.count(call.schema().name()) > 0 ||
         (call.op().hasTag(at::Tag::pointwise) && !call.schema().is_mutable());
}

Status Reject(const Call& call, const Judgement& judgement) {
  if (StockMaySpeak(call)) {
    if (const auto attempt = call.RunStock(); !attempt.ok()) {
      const host::Exception stock = host::DescribeException(attempt.status().cause());
      if (stock.is_clear) return Status(judgement.builtin, stock.text, Frame::Here()).Verbatim();
    }
  }
  return Status(judgement.builtin, judgement.reason + DescribeTensors(call), Frame::Here());
}

Status CheckDevices(const Call& call) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    const c10::IValue& arg = call.args()[i];
    const std::string_view name = UserName(call.schema().arguments()[i].name());
    const auto elements = arg.isList() ? arg.toListRef() : c10::ArrayRef<c10::IValue>(arg);
    for (size_t j = 0; j < elements.size(); ++j) {
      if (!elements[j].isTensor()) continue;
      const at::Tensor& tensor = elements[j].toTensor();
      // A CPU scalar or index may stand beside a tensor of any device.
      const bool may_be_cpu = tensor.dim() == 0 || arg.isOptionalTensorList();
      if (!tensor.defined() || (tensor.is_cpu() && may_be_cpu)) continue;
      TXS_RETURN_IF_ERROR(
          CheckOnXla(arg.isList() ? StrCat(name, "[", j, "]") : std::string(name), tensor));
    }
  }
  return OkStatus();
}

bool IsFunctional(const Call& call) { return !call.schema().hasAnyAliasInfo(); }

// CPU objects only to the dtypes. The call stands if XLA can compile it.
Status CheckStockHandlesDtypes(const Call& call, const Judgement& judgement) {
  if (!IsFunctional(call)) return OkStatus();
  static auto& compiled = *new LruCache<bool>(kRememberedSignatures);
  CacheKey key;
  key.Add(reinterpret_cast<intptr_t>(&call.schema()));
  for (const c10::IValue& arg : call.args()) {
    ForEachTensor(arg,
                  [&](const at::Tensor& t) { key.Add(static_cast<int64_t>(t.scalar_type())); });
  }
  if (compiled.Find(key)) return OkStatus();
  if (!host::StockCompiles(call)) TXS_RETURN(Reject(call, judgement));
  compiled.Insert(key, true);
  return OkStatus();
}

StatusOr<Stack> RunPromoted(const Call& call, at::ScalarType dtype) {
  return Catching([&] {
    Stack stack;
    for (size_t i = 0; i < call.args().size(); ++i) {
      const bool is_operand = !IsSelector(call.schema().arguments()[i]);
      stack.push_back(MapTensors(call.args()[i], [&](const at::Tensor& tensor) {
        const bool widens = c10::promoteTypes(tensor.scalar_type(), dtype) == dtype;
        return is_operand && widens && tensor.is_xla() ? tensor.to(dtype) : tensor;
      }));
    }
    stack = call.RunStockOrThrow(stack);
    return Stack{stack[0].toTensor().to(dtype)};
  });
}

StatusOr<Stack> Follow(const Call& call, const Route& route) {
  if (route.kind == Route::kPromote) TXS_RETURN(RunPromoted(call, route.dtype));
  if (route.kind == Route::kCpu) TXS_RETURN(call.RunOnCpu());
  if (route.kind == Route::kCorrection) {
    TXS_ASSIGN_OR_RETURN(std::optional<Stack> corrected, host::Correct(call));
    if (corrected) return *std::move(corrected);
  }
  TXS_RETURN(call.RunStock());
}

// Stock has run a call that was not rejected. Returns the route that gives the result which PyTorch
// expects.
Route Review(const Call& call, const Judgement& judgement, const StatusOr<Stack>& stock) {
  if (!IsFunctional(call)) return {};
  if (!stock.ok()) return {Route::kCpu};
  const at::Tensor& expected = judgement.result;
  if (!expected.defined() || call.op().hasTag(at::Tag::dynamic_output_shape)) return {};
  const at::Tensor& result = (*stock)[0].toTensor();
  if (IsDynamic(result)) return {};
  if (result.sizes() != expected.sizes()) return {Route::kCpu};
  if (result.scalar_type() == expected.scalar_type()) return {};
  return {Route::kPromote, expected.scalar_type()};
}

// Gives the op's name and operands to what stock or the CPU threw.
Status Reword(const Call& call, Status thrown) {
  const host::Exception error = host::DescribeException(thrown.cause());
  if (error.is_final) return thrown;
  return Status(error.builtin, error.sentence + DescribeTensors(call), Frame::Here());
}

StatusOr<Stack> RunFirstOfItsKind(const Call& call, const CacheKey& key) {
  // Autograd hands a backward op what stock's forward saved, which is not always what CPU saves.
  const bool from_autograd = torch::autograd::get_current_node() != nullptr &&
                             call.schema().name().find("backward") != std::string::npos;
  TXS_ASSIGN_OR_RETURN(const Judgement judgement, from_autograd ? Judgement() : Judge(call));
  if (judgement.kind == Judgement::kInvalid) TXS_RETURN(Reject(call, judgement));
  if (judgement.kind == Judgement::kInvalidDtypes) {
    TXS_RETURN_IF_ERROR(CheckDevices(call));
    TXS_RETURN_IF_ERROR(CheckStockHandlesDtypes(call, judgement));
  }

  TXS_ASSIGN_OR_RETURN(std::optional<Stack> corrected, host::Correct(call));
  if (corrected) {
    routes.Insert(key, {Route::kCorrection});
    return *std::move(corrected);
  }
  StatusOr<Stack> results = call.RunStock();
  if (!results.ok()) {
    // An error of ours comes from an op inside this one, and says it all.
    if (host::DescribeException(results.status().cause()).is_final) return results;
    TXS_RETURN_IF_ERROR(CheckDevices(call));
    if (judgement.kind == Judgement::kInvalidDtypes) TXS_RETURN(Reject(call, judgement));
  }
  const Route route = Review(call, judgement, results);
  if (route.kind != Route::kStock) results = Follow(call, route);
  if (!results.ok()) TXS_RETURN(Reword(call, std::move(results).status()));
  routes.Insert(key, route);
  return results;
}

}  // namespace

bool IsKnownToSuitStock(const Call& call) {
  CacheKey key;
  if (!AddSignature(call, key)) return true;
  const std::optional<Route> route = routes.Find(key);
  return route && route->kind == Route::kStock;
}

StatusOr<Stack> RunGuarded(const Call& call) {
  CacheKey key;
  if (!AddSignature(call, key)) return call.RunStock();
  if (const std::optional<Route> route = routes.Find(key)) return Follow(call, *route);
  TXS_RETURN(RunFirstOfItsKind(call, key));
}

Status CheckOutArguments(const Call& call) {
  static auto& passed = *new LruCache<bool>(kRememberedSignatures);
  CacheKey key;
  if (!AddSignature(call, key) || passed.Find(key)) return OkStatus();
  TXS_ASSIGN_OR_RETURN(const Judgement judgement, Judge(call));
  if (judgement.kind == Judgement::kInvalidDtypes) {
    // The operands' own dtypes are left to the functional op, which may allow them.
    std::set<at::ScalarType> dtypes;
    for (size_t i = 0; i < call.args().size(); ++i) {
      const c10::Argument& parameter = call.schema().arguments()[i];
      if (parameter.is_out() || IsSelector(parameter)) continue;
      ForEachTensor(call.args()[i], [&](const at::Tensor& t) { dtypes.insert(t.scalar_type()); });
    }
    if (dtypes.size() > 1 || judgement.builtin == Builtin::kNotImplementedError) return OkStatus();
  } else if (judgement.kind != Judgement::kInvalid) {
    passed.Insert(key, true);
    return OkStatus();
  }
  return Status(judgement.builtin, judgement.reason + DescribeTensors(call), Frame::Here());
}

}  // namespace txs
