// Dtypes that an op has no meaning for. Stock truncates, fails at sync or aborts on them, and the
// meta kernels let them pass.
#include "checks/tensors.h"
#include "dispatch/registry.h"

namespace txs {
namespace {

Status CheckLayerInput(const at::Tensor& input) {
  TXS_RETURN(CheckFloating(Builtin::kNotImplementedError, "input", input));
}

Status CheckStatistic(const at::Tensor& input) {
  TXS_RETURN(CheckFloating(Builtin::kRuntimeError, "input", input));
}

Status CheckMean(const Call& call, const at::Tensor& input) {
  const c10::IValue& dtype = call.args().back();
  if (dtype.isNone()) TXS_RETURN(CheckStatistic(input));
  TXS_REQUIRE(!c10::isIntegralType(dtype.toScalarType(), true),
              "expected `dtype` to be floating-point or complex, got ",
              PythonName(dtype.toScalarType()), ".");
  return OkStatus();
}

Status CheckBitwise(const Call& call) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    if (!call.args()[i].isTensor()) continue;
    const at::Tensor& operand = call.args()[i].toTensor();
    TXS_REQUIRE_AS(kNotImplementedError, c10::isIntegralType(operand.scalar_type(), true),
                   "expected `", UserName(call.schema().arguments()[i].name()),
                   "` to have an integer or boolean dtype, got ", Describe(operand), ".");
  }
  return OkStatus();
}

Status CheckOrdered(const Call& call) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    if (!call.args()[i].isTensor()) continue;
    const at::Tensor& operand = call.args()[i].toTensor();
    TXS_REQUIRE_AS(kNotImplementedError, !operand.is_complex(), "expected `",
                   UserName(call.schema().arguments()[i].name()), "` to have a real dtype, got ",
                   Describe(operand), ".");
  }
  return OkStatus();
}

// XLA would drop the imaginary part.
Status CheckFillValue(const at::Tensor& input, const c10::IValue& /*mask*/,
                      const c10::IValue& value) {
  const bool is_complex = value.isTensor() ? value.toTensor().is_complex()
                                           : value.toScalar().toComplexDouble().imag() != 0;
  TXS_REQUIRE(input.is_complex() || !is_complex, "expected a real `value` for `input` ",
              Describe(input), ", got a complex one.");
  return OkStatus();
}

const Register kOps = {
    Check<CheckLayerInput>("aten::_log_softmax"),
    Check<CheckLayerInput>("aten::_softmax"),
    Check<CheckLayerInput>("aten::celu"),
    Check<CheckLayerInput>("aten::elu"),
    Check<CheckLayerInput>("aten::gelu"),
    Check<CheckLayerInput>("aten::glu"),
    Check<CheckLayerInput>("aten::hardsigmoid"),
    Check<CheckLayerInput>("aten::hardswish"),
    Check<CheckLayerInput>("aten::leaky_relu"),
    Check<CheckLayerInput>("aten::log_sigmoid_forward"),
    Check<CheckLayerInput>("aten::mish"),
    Check<CheckLayerInput>("aten::native_batch_norm"),
    Check<CheckLayerInput>("aten::_native_batch_norm_legit"),
    Check<CheckLayerInput>("aten::_native_batch_norm_legit.no_stats"),
    Check<CheckLayerInput>("aten::silu"),
    Check<CheckLayerInput>("aten::softplus"),
    Check<CheckStatistic>("aten::linalg_vector_norm"),
    Check<CheckStatistic>("aten::std.correction"),
    Check<CheckStatistic>("aten::std_mean.correction"),
    Check<CheckStatistic>("aten::var.correction"),
    Check<CheckStatistic>("aten::var_mean.correction"),
    Check<CheckMean>("aten::mean"),
    Check<CheckMean>("aten::mean.dim"),
    Check<CheckBitwise>("aten::__lshift__.Scalar"),
    Check<CheckBitwise>("aten::__lshift__.Tensor"),
    Check<CheckBitwise>("aten::__rshift__.Scalar"),
    Check<CheckBitwise>("aten::__rshift__.Tensor"),
    Check<CheckBitwise>("aten::bitwise_left_shift.Tensor"),
    Check<CheckBitwise>("aten::bitwise_right_shift.Tensor"),
    Check<CheckBitwise>("aten::bitwise_not"),
    Check<CheckOrdered>("aten::amax"),
    Check<CheckOrdered>("aten::amin"),
    Check<CheckOrdered>("aten::argmax"),
    Check<CheckOrdered>("aten::argmin"),
    Check<CheckOrdered>("aten::cummax"),
    Check<CheckOrdered>("aten::max"),
    Check<CheckOrdered>("aten::max.dim"),
    Check<CheckOrdered>("aten::maximum"),
    Check<CheckOrdered>("aten::min"),
    Check<CheckOrdered>("aten::min.dim"),
    Check<CheckOrdered>("aten::minimum"),
    Check<CheckOrdered>("aten::relu"),
    Check<CheckFillValue>("aten::masked_fill.Scalar"),
    Check<CheckFillValue>("aten::masked_fill.Tensor"),
};

}  // namespace
}  // namespace txs
