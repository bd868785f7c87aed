// The environment variables of torch_xla's that change what our kernels must do.
#pragma once

#include <cstdlib>
#include <string_view>

namespace txs {

// Reads a variable as torch_xla does: it is set by "true" or by a number other than 0.
inline bool IsSet(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr && (value == std::string_view("true") || std::atoi(value) != 0);
}

// Whether the device holds int64 in 32 bits. torch_xla also reads this once.
inline bool NarrowsLongs() {
  static const bool narrows = IsSet("XLA_USE_32BIT_LONG");
  return narrows;
}

inline bool Functionalizes() {
  static const bool is_off = IsSet("XLA_DISABLE_FUNCTIONALIZATION");
  return !is_off;
}

}  // namespace txs
