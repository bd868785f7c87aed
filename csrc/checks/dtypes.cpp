// The dtypes for which stock aborts, fails at the sync or returns nonsense. Any other dtype is let
// through, whatever CPU thinks of it.
#include "base/arguments.h"
#include "base/functions.h"
#include "base/python.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Requires a dtype that `is_allowed` of each tensor in `role`. `kind` says which in words.
Status CheckEach(const Call& call, Role role, const char* kind, bool (*is_allowed)(at::ScalarType),
                 Builtin builtin = Builtin::kNotImplementedError) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    if (!call.args()[i].isTensor()) continue;
    const at::Tensor& tensor = call.args()[i].toTensor();
    if (!tensor.defined() || is_allowed(tensor.scalar_type())) continue;
    if (RoleOf(call.schema(), i) != role) continue;
    const std::string_view name = UserName(call.schema().arguments()[i].name());
    return Status(
        builtin,
        StrCat("expected `", name, "` to have ", kind, " dtype, got ", Describe(tensor), "."),
        Frame::Here());
  }
  return OkStatus();
}

Status real(const Call& call) {
  TXS_RETURN(
      CheckEach(call, Role::kOperand, "a real", [](auto d) { return !c10::isComplexType(d); }));
}

Status numeric(const Call& call) {
  TXS_RETURN(CheckEach(call, Role::kOperand, "a numeric", [](auto d) { return d != at::kBool; }));
}

Status numeric_or_empty(const Call& call, const at::Tensor& input) {
  return IsEmpty(input) ? OkStatus() : numeric(call);
}

Status bitwise(const Call& call) {
  TXS_RETURN(CheckEach(call, Role::kOperand, "an integer or boolean",
                       [](auto d) { return c10::isIntegralType(d, true); }));
}

Status take(const Call& call) {
  const auto is_integer = [](auto d) { return c10::isIntegralType(d, false); };
  TXS_RETURN(CheckEach(call, Role::kIndex, "an integer", is_integer, Builtin::kRuntimeError));
}

// To the other ops, an empty index selects nothing, whatever its dtype.
Status integer_index(const Call& call) {
  const at::Tensor& index = call.args()[*call.schema().argumentIndexWithName("index")].toTensor();
  return IsEmpty(index) ? OkStatus() : take(call);
}

Status floating(const at::Tensor& input) {
  TXS_RETURN(CheckFloating(Builtin::kNotImplementedError, "input", input));
}

// For the ops in which CPU has nothing to object to in an empty tensor.
Status floating_or_empty(const at::Tensor& input) {
  return IsEmpty(input) ? OkStatus() : floating(input);
}

Status softmax(const Call& call, const at::Tensor& input) {
  TXS_RETURN_IF_ERROR(floating_or_empty(input));
  return IsEmpty(input) ? OkStatus() : real(call);
}

// CPU compares nothing in a 0-d or an empty tensor.
Status running_extreme(const Call& call, const at::Tensor& input) {
  return input.dim() == 0 || IsEmpty(input) ? OkStatus() : real(call);
}

Status rounded_division(const Call& call) {
  return call.args().back().isNone() ? OkStatus() : real(call);
}

Status statistic(const at::Tensor& input) {
  TXS_RETURN(CheckFloating(Builtin::kRuntimeError, "input", input));
}

// Its last parameter is the dtype to compute in, if it has one.
Status computed_in_floats(const Call& call, const at::Tensor& input) {
  const c10::IValue& dtype = call.args().back();
  if (dtype.isNone() || !IsDtype(call.schema().arguments().back())) TXS_RETURN(statistic(input));
  TXS_REQUIRE(!c10::isIntegralType(dtype.toScalarType(), true),
              "expected `dtype` to be floating-point or complex, got ",
              PythonName(dtype.toScalarType()), ".");
  return OkStatus();
}

// Compares each operand with the first.
template <auto kCompare>
Status operands_match(const Call& call, const at::Tensor& first) {
  const auto& parameters = call.schema().arguments();
  for (size_t i = 1; i < parameters.size(); ++i) {
    const c10::IValue& arg = call.args()[i];
    if (!arg.isTensor() || !arg.toTensor().defined()) continue;
    if (arg.toTensor().scalar_type() == first.scalar_type()) continue;
    if (RoleOf(call.schema(), i) != Role::kOperand) continue;
    TXS_RETURN_IF_ERROR(kCompare(UserName(parameters[i].name()), arg.toTensor(),
                                 UserName(parameters[0].name()), first));
  }
  return OkStatus();
}

// PyTorch's own tests require this error, and the next, of every device.
Status boolean_mask(const at::Tensor& /*input*/, const at::Tensor& mask) {
  if (mask.scalar_type() == at::kLong && python::IsInScan()) return OkStatus();
  TXS_RETURN(CheckDtype("mask", mask, at::kBool));
}

Status exact_out(const Call& call, const at::Tensor& input) {
  for (size_t i = 1; i < call.args().size(); ++i) {
    const c10::Argument& parameter = call.schema().arguments()[i];
    if (!parameter.is_out()) continue;
    const at::Tensor& out = call.args()[i].toTensor();
    TXS_REQUIRE(
        c10::toRealValueType(out.scalar_type()) == c10::toRealValueType(input.scalar_type()),
        "expected `", parameter.name(), "` to match the dtype of `input` ", Describe(input),
        ", got ", Describe(out), ".");
  }
  return OkStatus();
}

// Functionalization would convert the indices to fit.
Status indices_out(const Call& call) {
  TXS_RETURN(CheckDtype("out", call.args().back().toTensor(), at::kLong));
}

// XLA would drop the imaginary part.
Status fill_value(const at::Tensor& input, const c10::IValue& /*mask*/, const c10::IValue& value) {
  const bool is_complex = value.isTensor() ? value.toTensor().is_complex()
                                           : value.toScalar().toComplexDouble().imag() != 0;
  TXS_REQUIRE(input.is_complex() || !is_complex, "expected a real `value` for `input` ",
              Describe(input), ", got a complex one.");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(indices_out),
                           TXS_CHECK(real),
                           TXS_CHECK(numeric),
                           TXS_CHECK(numeric_or_empty),
                           TXS_CHECK(bitwise),
                           TXS_CHECK(take),
                           TXS_CHECK(integer_index),
                           TXS_CHECK(floating),
                           TXS_CHECK(floating_or_empty),
                           TXS_CHECK(softmax),
                           TXS_CHECK(running_extreme),
                           TXS_CHECK(rounded_division),
                           TXS_CHECK(statistic),
                           TXS_CHECK(computed_in_floats),
                           TXS_CHECK(boolean_mask),
                           TXS_CHECK(exact_out),
                           TXS_CHECK(fill_value),
                           Check<operands_match<CheckSameType>>("same_dtype"),
                           Check<operands_match<CheckSamePrecision>>("same_precision")};

}  // namespace
}  // namespace txs
