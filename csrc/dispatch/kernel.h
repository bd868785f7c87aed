#pragma once

#include "dispatch/slots.h"

namespace txs {

// The one kernel of every op, and the only place where an op's status becomes an exception.
void RunKernel(Slot& slot, c10::DispatchKeySet keys, torch::jit::Stack& stack);

// How many observed XLA kernels this thread is inside. Only the outermost is recorded.
int ObservedDepth();
// The op of that outermost kernel, and how many such calls this thread has made.
std::pair<std::string, int64_t> ObservedCall();

}  // namespace txs
