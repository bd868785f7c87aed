// Status: success, or an error with the trace of the functions it passed through.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

namespace txs {

// Names and numbers are Abseil's, which XLA's FFI errors share.
enum class StatusCode : uint8_t {
  kOk = 0,
  kUnknown = 2,            // Code that is not ours threw; see Status::cause().
  kInvalidArgument = 3,    // The arguments are wrong, whatever the device.
  kResourceExhausted = 8,  // A result is too large for memory.
  kOutOfRange = 11,        // A dimension or an index lies outside its tensor.
  kUnimplemented = 12,     // The op has no kernel for this dtype.
};

// The Python exception that CPU PyTorch raises for the same mistake.
enum class Builtin : uint8_t {
  kRuntimeError,
  kIndexError,
  kValueError,
  kTypeError,
  kNotImplementedError,
  kLinAlgError,
};

// One step of a trace. The strings are literals.
struct Frame {
  const char* function;
  const char* file;
  int line;

  static constexpr Frame Here(const char* function = __builtin_FUNCTION(),
                              const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {function, file, line};
  }
};

// Success is a null pointer, so it allocates nothing. Only ok() and code() apply to it.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Builtin builtin, std::string message, Frame origin);

  // Carries the exception being handled to the boundary. Call it in a catch block.
  static Status FromCurrentException(Frame origin = Frame::Here());

  bool ok() const { return error_ == nullptr; }
  StatusCode code() const { return ok() ? StatusCode::kOk : error_->code; }
  Builtin builtin() const { return error_->builtin; }
  // The sentence without the op's name, which the boundary puts in front.
  const std::string& message() const { return error_->message; }
  // The origin comes first.
  const std::vector<Frame>& trace() const { return error_->trace; }
  const std::exception_ptr& cause() const { return error_->cause; }

  // Whether the message is stock's own, and takes no op name in front.
  bool verbatim() const { return error_->verbatim; }

  Status Verbatim() && {
    error_->verbatim = true;
    return std::move(*this);
  }
  Status WithCode(StatusCode code) && {
    error_->code = code;
    return std::move(*this);
  }
  // Records that an error passed through `frame`.
  Status Through(Frame frame) &&;

 private:
  struct Error {
    StatusCode code;
    Builtin builtin;
    std::string message;
    std::vector<Frame> trace;
    std::exception_ptr cause;
    bool verbatim = false;
  };
  std::unique_ptr<Error> error_;
};

inline Status OkStatus() { return {}; }

[[noreturn]] void ThrowBadAccess(const Status& status);

}  // namespace txs
