// The calls into Python that the kernel makes. csrc/python defines them.
#pragma once

#include "base/python.h"
#include "dispatch/verdict.h"

namespace txs::python {

// Runs the op's correction in torch_xla_status/_ops, if it has one for these arguments. At the op's
// entry, autograd sees what that does.
StatusOr<std::optional<torch::jit::Stack>> Correct(const Call& call, const Verdict& verdict,
                                                   bool at_entry);
// The same for its lowering.
StatusOr<std::optional<torch::jit::Stack>> Lower(const Call& call, const Verdict& verdict);

// Whether a graph may run here, to compute these operands.
StatusOr<bool> MayCut(const std::vector<at::Tensor>& operands);
StatusOr<bool> AreComputed(const std::vector<at::Tensor>& operands);

// At a thread's first use of the device, applies a seed that has been waiting for that.
void NoteUseOfDevice();
// Calls that, and tells Python when a step begins; see Note [Undoing a step].
void BeforeOp(c10::ArrayRef<c10::IValue> args);
// Whether autograd has recorded the op that is running, or is running it in a backward pass.
bool IsInTraining();

// Whether the program has switched eager mode on. A part of an op may be traced lazily even so.
inline std::atomic<bool> may_be_eager = false;
// Returns the operands to give an op in eager mode; see _execution/eager.py.
StatusOr<std::vector<at::Tensor>> EagerOperands(std::vector<at::Tensor> operands);

// Runs `function` with Dynamo off, and with this thread's Python warnings dropped.
void RunWithoutWarnings(const std::function<void()>& function);

// False once the interpreter is shutting down. From then on, calls go straight to stock.
bool IsAlive();

// Whether any thread has an observer, as it does under a tool such as checked().
bool IsObserving();
// Tells this thread's observer of a call before it runs. That is done for a composite op, and for
// one that is random or writes to an argument.
Status Announce(const Call& call);
// Returns the label that profile() wants on the call's nodes, or an empty string.
StatusOr<std::string> Label(const Call& call);
// Shows this thread's observer a call that has run, and its results.
Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results);

// What torch_xla_status/_errors/classifier.py reads in an exception. Its `Reading` has the fields'
// meanings.
struct Exception {
  Builtin builtin;
  std::string text;
  std::string sentence;  // The reason alone, without an op's name or internals.
  bool is_user_readable;
  bool is_about_meta_tensors;
  bool rethrow_unchanged;
};
Exception DescribeException(const std::exception_ptr& exception);
bool IsWithdrawnKernel(const char* error);

// Throws `status` as a StatusError; see Note [From Status to exception]. With `is_dispatched`, `op`
// is a dispatcher's name such as "aten::roll", and its record gives the name to show.
[[noreturn]] void Raise(const std::string& op, Status status, bool is_dispatched = true);

// The number of xla devices in this process.
StatusOr<int64_t> DeviceCount();

// Whether the tensor has a buffer on its device, or is computed from one.
StatusOr<bool> ReadsData(const at::Tensor& tensor);

}  // namespace txs::python
