// Stock's relu stops the gradient at a NaN, where CPU's lets it through:
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/elementwise.cpp#L64
#include <ATen/ops/le.h>
#include <torch/csrc/autograd/function.h>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Whether stock's backward belongs with the forward: only CPUs have our relu.
bool KeepsStock(Target target) {
  if (IsCpu(target)) return false;
  const auto node = torch::autograd::get_current_node();
  if (node == nullptr || node->num_outputs() != 1) return true;
  // lp pooling is written in Python, as avg pooling followed by relu(abs(...)) and a power.
  const auto& producer = node->next_edge(0).function;
  return producer == nullptr || producer->name() != "AbsBackward0";
}

StatusOr<torch::jit::Stack> threshold_backward(const Call& call, const at::Tensor& grad_output,
                                               const at::Tensor& input, at::Scalar threshold) {
  if (IsDynamic(input) || KeepsStock(call.target())) TXS_RETURN(call.RunStock());
  call.Count();
  TXS_RETURN(Catching([&] {
    // As a tensor, the threshold has the dtype of `input`.
    const at::Tensor is_cut = at::le(input, input.new_full({}, threshold));
    return torch::jit::Stack{grad_output.masked_fill(is_cut, 0)};
  }));
}

const Export kFunctions = {TXS_METHOD(threshold_backward)};

}  // namespace
}  // namespace txs
