#pragma once

#include <c10/util/Exception.h>

namespace txs {

// Drops this thread's warnings for as long as it lives.
class NoWarningsGuard final : private c10::WarningHandler {
  void process(const c10::Warning&) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

}  // namespace txs
