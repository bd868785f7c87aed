// Macros that create and propagate errors. Each records where it stands.
#pragma once

#include <sstream>
#include <string>

#include "status/status_or.h"

namespace txs {

template <typename... Parts>
[[gnu::cold, gnu::noinline]] std::string StrCat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace txs

// An error that is also the Python exception `builtin`, such as kIndexError.
#define TXS_ERROR(builtin, ...) \
  ::txs::Status(::txs::Builtin::builtin, ::txs::StrCat(__VA_ARGS__), ::txs::Frame::Here())

// Returns an error unless `condition` holds. The message is built only then.
#define TXS_REQUIRE_AS(builtin, condition, ...)               \
  do {                                                        \
    if (!(condition)) return TXS_ERROR(builtin, __VA_ARGS__); \
  } while (false)

#define TXS_REQUIRE(condition, ...) TXS_REQUIRE_AS(kRuntimeError, condition, __VA_ARGS__)

// Returns a Status or StatusOr, whichever way it went.
#define TXS_RETURN(...) return ::txs::Through((__VA_ARGS__), ::txs::Frame::Here())

#define TXS_RETURN_IF_ERROR(...)                                      \
  do {                                                                \
    if (::txs::Status txs_status = (__VA_ARGS__); !txs_status.ok()) { \
      return std::move(txs_status).Through(::txs::Frame::Here());     \
    }                                                                 \
  } while (false)

#define TXS_ASSIGN_OR_RETURN(target, ...) \
  TXS_ASSIGN_OR_RETURN_(TXS_JOIN_(txs_result_, __COUNTER__), target, __VA_ARGS__)

#define TXS_ASSIGN_OR_RETURN_(result, target, ...)                                   \
  auto result = (__VA_ARGS__);                                                       \
  if (!result.ok()) return std::move(result).status().Through(::txs::Frame::Here()); \
  target = *std::move(result)

#define TXS_JOIN_(a, b) TXS_PASTE_(a, b)
#define TXS_PASTE_(a, b) a##b
