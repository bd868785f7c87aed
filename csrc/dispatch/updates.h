// A fast path for in-place arithmetic, as optimizers do it. Functionalization first runs each such
// call on meta tensors, in Python, which takes over a third of the time to trace a training step.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace txs {

// Whether that run on meta tensors can be skipped, since it could find no error: the first argument
// is a floating-point xla tensor, and the others are real numbers, or tensors of its shape and
// dtype.
bool IsPlainUpdate(c10::ArrayRef<c10::IValue> args);

// Gives the first argument the result of the functional `op`, and leaves only it on the stack.
void Update(const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace txs
