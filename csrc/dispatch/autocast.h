// Autocast for the ops that torch_xla's list leaves out, or gets wrong.
#pragma once

#include "dispatch/slots.h"

namespace txs {

// Runs `op` with its floating-point xla tensors in autocast's dtype.
void Autocast(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

// Stock converts bf16 and f16 running statistics to f32, and updates only those copies. This writes
// them back.
void AutocastBatchNorm(Slot& slot, c10::DispatchKeySet keys, torch::jit::Stack& stack);

}  // namespace txs
