// Rules on the numbers that an op is given.
#include <ATen/core/Formatting.h>

#include <cmath>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status clamp(const at::Tensor& input, const c10::IValue& min, const c10::IValue& max) {
  TXS_REQUIRE(!min.isNone() || !max.isNone(),
              "expected at least one of `min` and `max` to be given.");
  TXS_REQUIRE_AS(kNotImplementedError, !input.is_complex(),
                 "expected `input` to have a real dtype, got ", Describe(input), ".");
  return OkStatus();
}

Status integer_power(const at::Tensor& input, at::Scalar exponent) {
  const bool are_integers =
      c10::isIntegralType(input.scalar_type(), true) && exponent.isIntegral(false);
  TXS_REQUIRE(!are_integers || exponent.toDouble() >= 0,
              "expected a non-negative `exponent` for the integers ", Describe(input), ", got ",
              exponent, ". Convert them to floating-point first.");
  return OkStatus();
}

Status uniform(const at::Tensor& input, double from, double to) {
  TXS_RETURN_IF_ERROR(CheckFloating(Builtin::kNotImplementedError, "input", input));
  TXS_REQUIRE(from <= to, "expected `from` (", from, ") to be at most `to` (", to, ").");
  return OkStatus();
}

Status arange(at::Scalar start_value, at::Scalar end_value, at::Scalar step_value) {
  if (start_value.isComplex() || end_value.isComplex() || step_value.isComplex()) return OkStatus();
  const double start = start_value.toDouble(), end = end_value.toDouble(),
               step = step_value.toDouble();
  TXS_REQUIRE(std::isfinite(start) && std::isfinite(end), "expected `start` (", start_value,
              ") and `end` (", end_value, ") to be finite.");
  TXS_REQUIRE((step > 0 && start <= end) || (step < 0 && start >= end),
              "expected a `step` that leads from `start` (", start_value, ") to `end` (", end_value,
              "), got ", step_value, ".");
  TXS_REQUIRE((end - start) / step < 0x1p60, "expected fewer than 2^60 steps of ", step_value,
              " from ", start_value, " to ", end_value, ".");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(clamp), TXS_CHECK(integer_power), TXS_CHECK(uniform),
                           TXS_CHECK(arange)};

}  // namespace
}  // namespace txs
