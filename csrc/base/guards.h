// RAII guards that keep the extension's own work on the host from reaching the user.
#pragma once

#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace txs {

// Drops this thread's C++ warnings.
class NoWarningsGuard final : private c10::WarningHandler {
  void process(const c10::Warning&) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

// Hides this thread's ops from autograd, the profiler and every dispatch mode.
class NoDispatchModesGuard {
  const at::DisableRecordFunctionGuard no_profiler_;
  const c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
};

}  // namespace txs
