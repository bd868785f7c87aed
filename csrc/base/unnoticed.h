#pragma once

#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace txs {

// While it lives, our own ops on the host are kept from autograd, the profiler and any mode.
class NoDispatchModesGuard {
  const at::DisableRecordFunctionGuard no_profiler_;
  const c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
};

}  // namespace txs
