// What the C++ core needs from Python. csrc/python defines these functions.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/call.h"

namespace txs {

struct CustomCall;
struct PoolGeometry;
struct Verdict;

namespace host {

// Adds the lowering of this name in torch_xla_status/_lowerings to the graph, as one node.
StatusOr<std::vector<at::Tensor>> EmitLowering(std::string_view name, const PoolGeometry& geometry,
                                               at::TensorList operands);

StatusOr<std::vector<at::Tensor>> EmitCustomCall(const CustomCall& call);

// Runs `copy`, which brings `tensors` to the host, with Python's checks before and after it.
Status Read(at::TensorList tensors, const std::function<void()>& copy);

// Runs the op's correction in torch_xla_status/_ops, if it has one for these arguments. At the op's
// entry, autograd sees what that does.
StatusOr<std::optional<torch::jit::Stack>> Correct(const Call& call, const Verdict& verdict,
                                                   bool at_entry);
// The same for its lowering.
StatusOr<std::optional<torch::jit::Stack>> Lower(const Call& call, const Verdict& verdict);

// Whether a graph may run here, to compute these operands.
StatusOr<bool> MayCut(const std::vector<at::Tensor>& operands);
// Whether torch_xla's scan is tracing its body. Its tensors have no memory, and its bools are s64.
bool IsInScan();
// Returns a pointer that expires when the op behind these results is no longer pending.
StatusOr<std::weak_ptr<void>> WatchPending(const std::vector<at::Tensor>& results);

// Runs `function` where neither Dynamo nor Python's warnings take note of it.
void RunQuietly(const std::function<void()>& function);

// False once the interpreter is shutting down. From then on, calls go straight to stock.
bool IsAlive();

// Whether a tool such as checked() records the ops of any thread.
bool IsObserving();
// Tells that tool of a call that is about to run: a composite as a whole, or an op that is
// random or writes to an argument.
Status Announce(const Call& call);
// Shows it a call and its results. At an op's entry, it takes only what it has not seen below.
Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results, bool at_entry);

// What the one classifier, torch_xla_status/_errors/classifier.py, reads in an exception.
struct Exception {
  Builtin builtin;
  std::string text;
  std::string sentence;
  bool is_clear;
  bool is_about_stand_ins;
  bool must_pass;
};
Exception DescribeException(const std::exception_ptr& exception);
bool IsWithdrawnKernel(const char* error);

// Whether the device is one that our lowerings were not tuned on.
bool OnAccelerator();

// Whether this thread is exporting an op to StableHLO, and with a dimension of any size.
enum class Exporting { kNo, kStatic, kDynamic };
Exporting CurrentExport();

// The element type on the device, such as "f32". A dtype does not settle it, since some are
// downcast.
std::string XlaType(const at::Tensor& tensor);

// The sizes of a tensor with a dynamic shape, at their largest.
std::vector<int64_t> Bounds(const at::Tensor& tensor);

// Whether XLA_USE_32BIT_LONG makes the device hold int64 in 32 bits.
bool NarrowsLongs();

// The function of torch.nn.functional that made this call, if one did.
std::string CallingFunctional();

// Throws `status` as a StatusError of `op`, or rethrows its cause. Only the boundary calls it. The
// name of a dispatched op is looked up in its record.
[[noreturn]] void Raise(const std::string& op, Status status, bool is_dispatched = true);

}  // namespace host
}  // namespace txs
