// Shows calls to the thread's observer, while a tool such as checked() is on.
#pragma once

#include "dispatch/slots.h"

namespace txs {

// Returns what `run` returns. An op that runs inside another op's XLA kernel is not shown.
StatusOr<torch::jit::Stack> RunObserved(const Slot& slot, const Call& call,
                                        c10::function_ref<StatusOr<torch::jit::Stack>()> run);

// How many observed XLA kernels this thread is inside.
int ObservedDepth();
// The op of the outermost of those kernels, and how many outermost calls this thread has made.
std::pair<std::string, int64_t> ObservedCall();

}  // namespace txs
