#include "status/status.h"

#include <stdexcept>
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

void ThrowBadAccess(const Status& status) {
  if (status.ok()) throw std::logic_error("Bad StatusOr access: its status was moved out.");
  if (status.cause()) std::rethrow_exception(status.cause());
  const Frame& origin = status.trace().front();
  throw std::logic_error("Bad StatusOr access: " + status.message() + " From " + origin.function +
                         " at " + origin.file + ":" + std::to_string(origin.line) + ".");
}

}  // namespace txs
