// In-place arithmetic, as optimizers do it. Functionalization rehearses each such call on meta
// tensors, in Python, which is over a third of the time that tracing a training step takes.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace txs {

// Whether the rehearsal could find nothing: the first argument is a floating-point xla tensor, and
// the others are real numbers, or tensors like it.
bool IsPlainUpdate(c10::ArrayRef<c10::IValue> args);

// Gives the first argument the result of `op`, and leaves it on the stack in their place.
void Update(const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace txs
