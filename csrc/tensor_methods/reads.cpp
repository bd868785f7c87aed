// The ops that bring values to the host, and so run whatever graph is pending.
#include <algorithm>

#include "guard/guard.h"
#include "tensor_methods/host.h"
#include "tensor_methods/registry.h"

namespace txs {
namespace {

using torch::jit::Stack;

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
  TXS_RETURN(Read(call, {input}));
}

StatusOr<Stack> copy_from(const Call& call, const at::Tensor& source, const at::Tensor& target) {
  if (target.is_xla()) TXS_RETURN(call.RunStock());
  TXS_RETURN(Read(call, {source}));
}

StatusOr<Stack> item(const Call& call, const at::Tensor& input) { TXS_RETURN(Read(call, {input})); }

StatusOr<Stack> to_cpu(const Call& call, std::vector<at::Tensor> tensors) {
  TXS_RETURN(Read(call, std::move(tensors)));
}

const Register kOps = {
    Method<to_copy>("aten::_to_copy"),
    Method<copy_from>("aten::_copy_from"),
    Method<copy_from>("aten::_copy_from_and_resize"),
    Method<item>("aten::_local_scalar_dense"),
    Method<to_cpu>("aten::_to_cpu"),
};

}  // namespace
}  // namespace txs
