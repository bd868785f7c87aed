// StatusOr<T>: a value, or the error that prevented it.
//
//   TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry, FillAndCheckPoolNdInputs(...));
#pragma once

#include <optional>
#include <utility>

#include "status/status.h"

namespace txs {

template <typename T>
class [[nodiscard]] StatusOr {
 public:
  StatusOr(T value) : value_(std::move(value)) {}
  // A success without a value is a bug of ours; it must not read as a value.
  StatusOr(Status error, Frame origin = Frame::Here())
      : status_(error.ok() ? Status(Builtin::kRuntimeError, "produced no result.", origin)
                           : std::move(error)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const& { return status_; }
  Status status() && { return std::move(status_); }

  // Reading the value of an error is a bug of ours. It throws, with the status in its message.
  const T& operator*() const& { return *operator->(); }
  T&& operator*() && { return std::move(const_cast<T&>(**this)); }
  const T* operator->() const {
    if (!value_) ThrowBadAccess(status_);
    return &*value_;
  }

 private:
  Status status_;
  std::optional<T> value_;
};

// Records `frame` on an error and leaves a value as it is.
template <typename T>
StatusOr<T> Through(StatusOr<T> result, Frame frame) {
  if (result.ok()) return result;
  return std::move(result).status().Through(frame);
}

inline Status Through(Status status, Frame frame) { return std::move(status).Through(frame); }

}  // namespace txs
