// What the C++ core needs from Python. csrc/python defines these functions.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "dispatch/call.h"
#include "tensor_methods/window.h"

namespace txs {

struct CustomCall;

namespace host {

// Adds the lowering of this name in torch_xla_status/_lowerings to the graph, as one node.
StatusOr<std::vector<at::Tensor>> EmitLowering(std::string_view name, const PoolGeometry& geometry,
                                               at::TensorList operands);

StatusOr<std::vector<at::Tensor>> EmitCustomCall(const CustomCall& call);

// Runs `copy`, which brings `tensors` to the host, with Python's checks before and after it.
Status Read(at::TensorList tensors, const std::function<void()>& copy);

// Runs the op's correction in torch_xla_status/_ops, if it has one for these arguments.
StatusOr<std::optional<torch::jit::Stack>> Correct(const Call& call);

// Whether XLA compiles stock's lowering of the call. Nothing is run.
bool StockCompiles(const Call& call);

// Whether a checked() block is open in any thread.
bool IsObserving();
// Shows a call and its results to checked().
Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results);

struct Exception {
  Builtin builtin;
  std::string text;
  std::string sentence;  // The reason alone, without an op's name or internals.
  bool is_clear;
  bool is_final;  // A StatusError or an interrupt, which must reach the user as it is.
};
Exception DescribeException(const std::exception_ptr& exception);

// Whether the device is one that our lowerings were not tuned on.
bool OnAccelerator();

// The function of torch.nn.functional that made this call, if one did.
std::string CallingFunctional();

// Throws `status` as a StatusError of `op`, or rethrows its cause. Only the boundary calls it.
[[noreturn]] void Raise(const std::string& op, Status status);

}  // namespace host
}  // namespace txs
