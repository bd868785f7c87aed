// Runs PyTorch's meta kernels, which compute shapes and dtypes and no values.
#pragma once

#include "base/call.h"

namespace txs {

// Runs `op` on a stack of meta tensors, out of sight of the user's modes, tracers and profiler.
void RunMeta(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// PyTorch overrides most meta kernels with Python ones, which are slow and word their errors
// otherwise. Under RunMeta, this fallback sends each op to the C++ code that CPU runs too. It needs
// a key of its own, and no build of PyTorch uses this one.
constexpr c10::DispatchKey kMetaRouterKey = c10::DispatchKey::TESTING_ONLY_GenericMode;
void RouteMeta(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack);

}  // namespace txs
