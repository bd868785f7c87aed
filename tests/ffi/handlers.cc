// FFI handlers for test_ffi.py.
#include <sstream>
#include <stdexcept>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;

static ffi::Error Scale(F32 x, ffi::Result<F32> y, double by) {
  if (by < 0) return ffi::Error(ffi::ErrorCode::kOutOfRange, "by must not be negative");
  if (by == 0) throw std::runtime_error("thrown by the kernel");
  for (size_t i = 0; i < x.element_count(); ++i) y->typed_data()[i] = by * x.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(scale, Scale,
                              ffi::Ffi::Bind().Arg<F32>().Ret<F32>().Attr<double>("by"));

// Counts its runs, in both results.
static ffi::Error Count(F32, ffi::Result<F32> first, ffi::Result<F32> second) {
  static int runs = 0;
  *first->typed_data() = *second->typed_data() = ++runs;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(count, Count, ffi::Ffi::Bind().Arg<F32>().Ret<F32>().Ret<F32>());

// Reports the attributes that it received, as the text of an error.
static ffi::Error Echo(F32, ffi::Result<F32>, bool flag, int64_t big, float small, uint8_t byte,
                       std::string_view text, ffi::Span<const int64_t> sizes,
                       ffi::Span<const float> weights, ffi::Span<const uint32_t> masks,
                       ffi::Dictionary nested) {
  std::ostringstream out;
  out << flag << " " << big << " " << small << " " << int{byte} << " " << text;
  for (const auto size : sizes) out << " " << size;
  for (const auto weight : weights) out << " " << weight;
  for (const auto mask : masks) out << " " << mask;
  out << " " << *nested.get<double>("inner");
  return ffi::Error::Internal(out.str());
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(echo, Echo,
                              ffi::Ffi::Bind()
                                  .Arg<F32>()
                                  .Ret<F32>()
                                  .Attr<bool>("flag")
                                  .Attr<int64_t>("big")
                                  .Attr<float>("small")
                                  .Attr<uint8_t>("byte")
                                  .Attr<std::string_view>("text")
                                  .Attr<ffi::Span<const int64_t>>("sizes")
                                  .Attr<ffi::Span<const float>>("weights")
                                  .Attr<ffi::Span<const uint32_t>>("masks")
                                  .Attr<ffi::Dictionary>("nested"));

// `scale`, as later headers would have built it.
extern "C" XLA_FFI_Error* from_the_future(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* const error = scale(frame);
  if (frame->extension_start != nullptr) {
    auto* extension = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);
    extension->metadata->api_version.minor_version = 99;
  }
  return error;
}
