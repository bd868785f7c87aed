#include "tensor_methods/custom_call.h"

#include "base/tensors.h"

namespace txs {
namespace {

constexpr int64_t kLastApiVersion = 4;

bool XlaHasDtype(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBFloat16:
    case at::kHalf:
    case at::kFloat:
    case at::kDouble:
    case at::kFloat8_e4m3fn:
    case at::kFloat8_e5m2:
    case at::kComplexFloat:
    case at::kComplexDouble:
      return true;
    default:
      return c10::isIntegralType(dtype, /*includeBool=*/true);
  }
}

Status CheckCustomCallNonEmptyInputs(const CustomCall& call) {
  TXS_REQUIRE(!call.inputs.empty(), "expected at least 1 input tensor.");
  return OkStatus();
}

Status CheckCustomCallInputsOnXla(const CustomCall& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].is_xla()) TXS_RETURN(CheckOnXla(StrCat("inputs[", i, "]"), call.inputs[i]));
  }
  return OkStatus();
}

Status CheckCustomCallOutputPropertiesSize(const CustomCall& call) {
  TXS_REQUIRE(call.output_shapes.size() == call.output_dtypes.size(),
              "expected the given output shapes (size=", call.output_shapes.size(),
              ") to be of the same size as the given output dtypes (size=",
              call.output_dtypes.size(), ").");
  return OkStatus();
}

Status CheckCustomCallOutputs(const CustomCall& call) {
  TXS_REQUIRE(!call.output_shapes.empty(), "expected at least 1 output.");
  for (size_t i = 0; i < call.output_shapes.size(); ++i) {
    const at::ScalarType dtype = call.output_dtypes[i];
    TXS_REQUIRE(XlaHasDtype(dtype), "expected output ", i,
                " to have a dtype that XLA supports, got ", PythonName(dtype), ".");
    TXS_RETURN_IF_ERROR(
        CheckAllocatable("output " + std::to_string(i), dtype, call.output_shapes[i]));
  }
  return OkStatus();
}

Status CheckKernelArray(const char* role, size_t i, const KernelArray& traced, at::ScalarType dtype,
                        at::IntArrayRef sizes) {
  TXS_REQUIRE(dtype == traced.dtype && (sizes == traced.sizes || sizes == traced.used_sizes),
              "expected ", role, " ", i, " to be ", Describe(traced.dtype, traced.sizes),
              ", as JAX traced the kernel, got ", Describe(dtype, sizes), ".");
  return OkStatus();
}

Status CheckKernelCount(const char* role, size_t traced, size_t given) {
  TXS_REQUIRE(given == traced, "expected ", traced, " ", role, traced == 1 ? "" : "s",
              ", as JAX traced the kernel, got ", given, ".");
  return OkStatus();
}

StatusOr<std::vector<at::Tensor>> CustomCallImpl(const CustomCall& call) {
  TXS_RETURN_IF_ERROR(CheckCustomCallNonEmptyInputs(call));
  TXS_RETURN_IF_ERROR(CheckCustomCallInputsOnXla(call));
  TXS_RETURN_IF_ERROR(CheckCustomCallOutputPropertiesSize(call));
  TXS_RETURN_IF_ERROR(CheckCustomCallOutputs(call));
  if (!call.tpu) TXS_RETURN_IF_ERROR(CheckBuiltinTargetSignature(call));
  TXS_RETURN(python::EmitCustomCall(call));
}

}  // namespace

StatusOr<std::vector<at::Tensor>> custom_call(const CustomCall& call) {
  TXS_REQUIRE(!call.target.empty(), "expected a non-empty target.");
  TXS_REQUIRE(call.target[0] != '$', "expected a target that does not start with `$`, which XLA ",
              "reserves.");
  TXS_REQUIRE(0 <= call.api_version && call.api_version <= kLastApiVersion,
              "expected `api_version` to be in range [0, ", kLastApiVersion, "], got ",
              call.api_version, ".");
  TXS_RETURN(CustomCallImpl(call));
}

StatusOr<std::vector<at::Tensor>> tpu_custom_call(const CustomCall& call) {
  TXS_REQUIRE(!call.target.empty(), "expected a non-empty payload.");
  TXS_RETURN(CustomCallImpl(call));
}

Status check_tpu_custom_call(const CustomCall& call, const KernelSignature& kernel) {
  TXS_RETURN_IF_ERROR(CheckCustomCallInputsOnXla(call));
  TXS_RETURN_IF_ERROR(CheckCustomCallOutputPropertiesSize(call));
  TXS_RETURN_IF_ERROR(CheckKernelCount("operand", kernel.operands.size(), call.inputs.size()));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const at::Tensor& input = call.inputs[i];
    TXS_RETURN_IF_ERROR(
        CheckKernelArray("operand", i, kernel.operands[i], input.scalar_type(), input.sizes()));
  }
  TXS_RETURN_IF_ERROR(CheckKernelCount("output", kernel.outputs.size(), call.output_shapes.size()));
  for (size_t i = 0; i < call.output_shapes.size(); ++i) {
    TXS_RETURN_IF_ERROR(CheckKernelArray("output", i, kernel.outputs[i], call.output_dtypes[i],
                                         call.output_shapes[i]));
  }
  return OkStatus();
}

}  // namespace txs
