#pragma once

#include "dispatch/slots.h"

namespace txs {

// The boxed kernel that is registered in every slot. It is defined in intercept.cpp.
void Intercept(Slot& slot, c10::DispatchKeySet keys, torch::jit::Stack& stack);

// Validates and runs a call that Intercept has found to be ours. See Note [The pipeline of an op].
void RunKernel(Slot& slot, c10::DispatchKeySet keys, torch::jit::Stack& stack);

}  // namespace txs
