#include "status/status.h"

#include <utility>

namespace txs {
namespace {

StatusCode CodeFor(Builtin builtin) {
  switch (builtin) {
    case Builtin::kIndexError:
      return StatusCode::kOutOfRange;
    case Builtin::kNotImplementedError:
      return StatusCode::kUnimplemented;
    default:
      return StatusCode::kInvalidArgument;
  }
}

}  // namespace

Status::Status(Builtin builtin, std::string message, Frame origin)
    : error_(new Error{CodeFor(builtin), builtin, std::move(message), {origin}, nullptr}) {}

Status Status::FromCurrentException(Frame origin) {
  Status status(Builtin::kRuntimeError, "", origin);
  status.error_->code = StatusCode::kUnknown;
  status.error_->cause = std::current_exception();
  return status;
}

Status Status::Through(Frame frame) && {
  if (!ok()) error_->trace.push_back(frame);
  return std::move(*this);
}

}  // namespace txs
