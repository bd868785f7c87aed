// One call of an op on its way through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/stack.h>

#include <tuple>

#include "base/target.h"
#include "status/macros.h"

namespace c10 {
class OperatorHandle;
}

namespace txs {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;

namespace python {
// Call it in a catch block. An exception from `__torch_dispatch__` is stored in the thread's Python
// state, where the next Python call would lose it. This moves it into the C++ exception.
void PersistPythonError();
}  // namespace python

// Runs code that is not ours and turns what it throws into a status.
template <typename Function>
auto Catching(Function&& function, Frame frame = Frame::Here()) -> StatusOr<decltype(function())> {
  try {
    return function();
  } catch (...) {
    python::PersistPythonError();
    return Status::FromCurrentException(frame);
  }
}

// The same, for code that has no result.
template <typename Function>
Status Attempt(Function&& function, Frame frame = Frame::Here()) {
  try {
    function();
    return OkStatus();
  } catch (...) {
    python::PersistPythonError();
    return Status::FromCurrentException(frame);
  }
}

template <typename Result>
Result ResultOf(torch::jit::Stack results) {
  if constexpr (std::is_same_v<Result, TensorPair>) {
    return {std::move(results[0]).toTensor(), std::move(results[1]).toTensor()};
  } else {
    return std::move(results[0]).toTensor();
  }
}

// Read off the op once, since every call needs them.
struct OpTraits {
  bool is_pointwise;  // And functional.
  bool is_backward;
  bool has_xla_kernel;
  bool falls_back;  // Stock runs CPU's kernel of this very overload.
};

// What a check or a method may know of its call, and do with it. The kernel implements it.
class Call {
 public:
  virtual OpTraits traits() const = 0;
  virtual Target target() const = 0;
  virtual const c10::OperatorHandle& op() const = 0;
  virtual const c10::FunctionSchema& schema() const = 0;
  virtual c10::ArrayRef<c10::IValue> args() const = 0;

  // Runs the kernel that would have run without us.
  virtual StatusOr<torch::jit::Stack> RunStock() const = 0;
  virtual torch::jit::Stack RunStockOrThrow(c10::ArrayRef<c10::IValue> args) const = 0;
  // Runs torch_xla's CPU fallback, which shows in its metrics.
  virtual StatusOr<torch::jit::Stack> RunOnCpu() const = 0;
  // Sends other arguments through the dispatcher, to the default overload of `op`.
  virtual StatusOr<torch::jit::Stack> RunOther(const std::string& op,
                                               c10::ArrayRef<c10::IValue> args) const = 0;
  // Counts the call in torch_xla's metrics, as a stock kernel counts its own.
  virtual void Count() const = 0;
  // For a call that stock sends to the CPU: runs `lower`, or the fallback if the graph is to be
  // cut. `shape` is that of the result.
  virtual StatusOr<torch::jit::Stack> LowerOrCut(
      at::IntArrayRef shape, c10::function_ref<StatusOr<torch::jit::Stack>()> lower) const = 0;
  // Whether the program has made the call, and not another op's kernel.
  virtual bool IsTopLevel() const = 0;

  template <typename Result = at::Tensor>
  StatusOr<Result> Stock() const {
    TXS_ASSIGN_OR_RETURN(torch::jit::Stack results, RunStock());
    return ResultOf<Result>(std::move(results));
  }

 protected:
  ~Call() = default;
};

}  // namespace txs
