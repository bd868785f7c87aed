// Autocast for the ops that torch_xla's list leaves out.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace txs {

// Runs `op` with its floating-point xla tensors in autocast's dtype.
void Autocast(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

}  // namespace txs
