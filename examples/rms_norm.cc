// RMS norm over the last dimension, and its backward, as XLA FFI handlers. JAX can load them too.
#include <algorithm>
#include <cmath>
#include <string>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Input = ffi::Buffer<ffi::F32>;
using Output = ffi::ResultBuffer<ffi::F32>;

static ffi::Error Validate(const Input& x, const Input& weight, double eps) {
  if (eps <= 0) return ffi::Error::InvalidArgument("eps must be positive");
  if (x.dimensions().size() == 0 || x.dimensions().back() != int64_t(weight.element_count())) {
    return ffi::Error::InvalidArgument("weight must have one element for each feature of x");
  }
  return ffi::Error::Success();
}

static float InverseRms(const float* row, size_t width, double eps) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (size_t i = 0; i < width; ++i) squares += row[i] * row[i];
  return 1 / std::sqrt(squares / width + eps);
}

static ffi::Error Forward(Input x, Input weight, Output y, double eps) {
  if (ffi::Error error = Validate(x, weight, eps); error.failure()) return error;
  const size_t width = weight.element_count();
  const float* w = weight.typed_data();
  for (size_t start = 0; start < x.element_count(); start += width) {
    const float* row = x.typed_data() + start;
    float* out = y->typed_data() + start;
    const float scale = InverseRms(row, width, eps);
    for (size_t i = 0; i < width; ++i) out[i] = row[i] * scale * w[i];
  }
  return ffi::Error::Success();
}

static ffi::Error Backward(Input grad, Input x, Input weight, Output grad_x, Output grad_weight,
                           double eps) {
  if (ffi::Error error = Validate(x, weight, eps); error.failure()) return error;
  const size_t width = weight.element_count();
  const float* w = weight.typed_data();
  std::fill_n(grad_weight->typed_data(), width, 0.0f);
  for (size_t start = 0; start < x.element_count(); start += width) {
    const float *row = x.typed_data() + start, *g = grad.typed_data() + start;
    const float scale = InverseRms(row, width, eps);
    float overlap = 0;
    for (size_t i = 0; i < width; ++i) overlap += g[i] * w[i] * row[i];
    for (size_t i = 0; i < width; ++i) {
      grad_x->typed_data()[start + i] =
          scale * (g[i] * w[i] - row[i] * scale * scale * overlap / width);
      grad_weight->typed_data()[i] += g[i] * row[i] * scale;
    }
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    rms_norm, Forward, ffi::Ffi::Bind().Arg<Input>().Arg<Input>().Ret<Input>().Attr<double>("eps"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    rms_norm_backward, Backward,
    ffi::Ffi::Bind().Arg<Input>().Arg<Input>().Arg<Input>().Ret<Input>().Ret<Input>().Attr<double>(
        "eps"));
