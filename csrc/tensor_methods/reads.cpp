// The ops that bring values to the host, and so run whatever graph is pending.
#include <ATen/ops/view_as_complex_copy.h>
#include <ATen/ops/view_as_real_copy.h>

#include <algorithm>

#include "dispatch/host.h"
#include "dispatch/registry.h"
#include "guard/guard.h"

namespace txs {
namespace {

using torch::jit::Stack;

// Stock's transfer drops the imaginary parts of c128, so these travel as pairs of f64.
bool LosesItsImaginaryPart(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_xla() && tensor.scalar_type() == at::kComplexDouble;
}

at::Tensor FetchAsPairs(const at::Tensor& tensor) {
  return at::view_as_complex_copy(at::view_as_real_copy(tensor).cpu());
}

StatusOr<Stack> Read(const Call& call, std::vector<at::Tensor> tensors) {
  const auto elsewhere = [](const at::Tensor& tensor) {
    return !tensor.defined() || !tensor.is_xla();
  };
  tensors.erase(std::remove_if(tensors.begin(), tensors.end(), elsewhere), tensors.end());
  if (tensors.empty()) TXS_RETURN(call.RunStock());
  Stack results;
  TXS_RETURN_IF_ERROR(host::Read(tensors, [&] { results = call.RunStockOrThrow(call.args()); }));
  return results;
}

StatusOr<Stack> to_copy(const Call& call, const at::Tensor& input, const c10::IValue& /*dtype*/,
                        const c10::IValue& /*layout*/, std::optional<at::Device> device) {
  if (!input.is_xla()) TXS_RETURN(call.RunStock());
  if (!device || device->is_xla()) TXS_RETURN(RunGuarded(call));
  if (LosesItsImaginaryPart(input)) {
    Stack args = call.args().vec();
    TXS_ASSIGN_OR_RETURN(args[0], Catching([&] { return FetchAsPairs(input); }));
    TXS_RETURN(call.RunOther("aten::_to_copy", args));
  }
  TXS_RETURN(Read(call, {input}));
}

StatusOr<Stack> copy_from(const Call& call, const at::Tensor& source, const at::Tensor& target) {
  if (target.is_xla()) TXS_RETURN(call.RunStock());
  if (LosesItsImaginaryPart(source) && source.sizes() == target.sizes()) {
    TXS_RETURN(Catching([&] { return Stack{target.copy_(FetchAsPairs(source))}; }));
  }
  TXS_RETURN(Read(call, {source}));
}

StatusOr<Stack> copy_(const Call& call, const at::Tensor& target, const at::Tensor& source) {
  TXS_RETURN(copy_from(call, source, target));
}

StatusOr<Stack> item(const Call& call, const at::Tensor& input) {
  if (LosesItsImaginaryPart(input))
    TXS_RETURN(Catching([&] { return Stack{FetchAsPairs(input).item()}; }));
  TXS_RETURN(Read(call, {input}));
}

StatusOr<Stack> to_cpu(const Call& call, std::vector<at::Tensor> tensors) {
  TXS_ASSIGN_OR_RETURN(Stack results, Read(call, tensors));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!LosesItsImaginaryPart(tensors[i])) continue;
    TXS_ASSIGN_OR_RETURN(const at::Tensor whole,
                         Catching([&] { return FetchAsPairs(tensors[i]); }));
    results[0].toTensorList().set(i, whole);
  }
  return results;
}

const Register kOps = {
    Method<to_copy>("aten::_to_copy"),
    Method<copy_from>("aten::_copy_from"),
    Method<copy_from>("aten::_copy_from_and_resize"),
    Method<copy_>("aten::copy_"),
    Method<item>("aten::_local_scalar_dense"),
    Method<to_cpu>("aten::_to_cpu"),
};

}  // namespace
}  // namespace txs
