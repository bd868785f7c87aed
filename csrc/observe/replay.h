// A call without its xla tensors, which a tool can make again on other tensors.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "base/call.h"

namespace txs {

class Replay {
 public:
  // Without `keeps_host_tensors`, a CPU tensor that is not 0-d counts as an xla tensor.
  explicit Replay(const Call& call, bool keeps_host_tensors = true);

  const c10::FunctionSchema& schema() const { return op_.schema(); }
  bool IsRandom() const { return op_.hasTag(at::Tag::nondeterministic_seeded); }
  // The arguments that hold no xla tensor, by name.
  std::vector<std::pair<std::string, c10::IValue>> Options() const;

  // The shape and dtype of each xla tensor among the arguments, in order.
  std::vector<std::pair<std::vector<int64_t>, at::ScalarType>> Inputs() const;

  // Returns the tensors among the results.
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs) const;

 private:
  c10::OperatorHandle op_;
  torch::jit::Stack args_;
  c10::SmallVector<std::pair<at::DimVector, at::ScalarType>, 3> inputs_;
};

}  // namespace txs
