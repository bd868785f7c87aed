// What the kernel needs from Python. csrc/python defines these functions.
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
// Returns a pointer that expires when the op behind these results is no longer pending.
StatusOr<std::weak_ptr<void>> WatchPending(const std::vector<at::Tensor>& results);

// At a thread's first use of the device, applies a seed that has been waiting for that.
void NoteUseOfDevice();
// Calls that, and tells Python when a step begins; see Note [Undoing a step].
void BeforeOp(c10::ArrayRef<c10::IValue> args);

// Whether the program has switched eager mode on. A part of an op may be traced lazily even so.
inline std::atomic<bool> may_be_eager = false;
// The operands to give an op instead of these, so that eager mode tells its graph from others.
StatusOr<std::vector<at::Tensor>> EagerOperands(std::vector<at::Tensor> operands);

// Runs `function` where neither Dynamo nor Python's warnings take note of it.
void RunWithoutWarnings(const std::function<void()>& function);

// False once the interpreter is shutting down. From then on, calls go straight to stock.
bool IsAlive();

// Whether a tool such as checked() records the ops of any thread.
bool IsObserving();
// Tells that tool of a call that is about to run: a composite as a whole, or an op that is
// random or writes to an argument.
Status Announce(const Call& call);
// What that tool would have on the call's nodes, or nothing.
StatusOr<std::string> Label(const Call& call);
// Shows it a call and its results.
Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results);

// What the one classifier, torch_xla_status/_errors/classifier.py, reads in an exception.
struct Exception {
  Builtin builtin;
  std::string text;
  std::string sentence;
  bool is_clear;
  bool is_about_meta_tensors;
  bool must_pass;
};
Exception DescribeException(const std::exception_ptr& exception);
bool IsWithdrawnKernel(const char* error);

// Throws `status` as a StatusError of `op`, or rethrows its cause. Only the boundary calls it. The
// name of a dispatched op is looked up in its record.
[[noreturn]] void Raise(const std::string& op, Status status, bool is_dispatched = true);

}  // namespace txs::python
