// lp pooling is written in Python, as avg pooling followed by relu(abs(...)) and a power.
#include <ATen/ops/le.h>
#include <torch/csrc/autograd/function.h>

#include "dispatch/functions.h"

namespace txs {
namespace {

bool DifferentiatingReluOfAbs() {
  const auto node = torch::autograd::get_current_node();
  if (node == nullptr || node->num_outputs() != 1) return false;
  const auto& producer = node->next_edge(0).function;
  return producer != nullptr && producer->name() == "AbsBackward0";
}

// Stock's relu stops the gradient at a NaN, where CPU's lets it through. Only lp pooling's relu
// is corrected, so that the graph of every other model stays as it is.
StatusOr<torch::jit::Stack> threshold_backward(const Call& call, const at::Tensor& grad_output,
                                               const at::Tensor& input, at::Scalar threshold) {
  if (!DifferentiatingReluOfAbs()) TXS_RETURN(call.RunStock());
  TXS_RETURN(Catching(
      [&] { return torch::jit::Stack{grad_output.masked_fill(at::le(input, threshold), 0)}; }));
}

const Export kFunctions = {
    Method<threshold_backward>("threshold_backward"),
};

}  // namespace
}  // namespace txs
