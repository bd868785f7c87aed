// The signatures of the custom-call targets that XLA's compiler expands itself. It trusts
// them, so a call that breaks one aborts the process or fails in the HLO verifier.
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cstdio>

#include "base/tensors.h"
#include "tensor_methods/custom_call.h"

namespace txs {
namespace {

struct Output {
  at::ScalarType dtype;
  at::DimVector shape;
};

Status CheckOutputsAre(const CustomCall& call, const std::vector<Output>& expected) {
  bool same = call.output_shapes.size() == expected.size();
  for (size_t i = 0; same && i < expected.size(); ++i) {
    same = call.output_dtypes[i] == expected[i].dtype &&
           at::IntArrayRef(call.output_shapes[i]).equals(expected[i].shape);
  }
  if (same) return OkStatus();
  std::vector<std::string> wanted, given;
  for (const Output& output : expected) wanted.push_back(Describe(output.dtype, output.shape));
  for (size_t i = 0; i < call.output_shapes.size(); ++i) {
    given.push_back(Describe(call.output_dtypes[i], call.output_shapes[i]));
  }
  return TXS_ERROR(kRuntimeError, "expected the outputs (", c10::Join(", ", wanted),
                   ") for the input ", Describe(call.inputs[0]), ", got (", c10::Join(", ", given),
                   ").");
}

Status CheckSharding(const CustomCall& call, const at::Tensor& input, at::DimVector shape) {
  // The same bytes under another shape or dtype can be exported, and fail only if they are run.
  if (call.output_shapes.size() == 1 &&
      c10::elementSize(call.output_dtypes[0]) == input.itemsize() &&
      c10::multiply_integers(call.output_shapes[0]) == c10::multiply_integers(shape)) {
    return OkStatus();
  }
  TXS_RETURN(CheckOutputsAre(call, {{input.scalar_type(), shape}}));
}

Status CheckTopK(const CustomCall& call, const at::Tensor& input, at::DimVector shape) {
  TXS_REQUIRE(input.scalar_type() == at::kFloat && (shape.size() == 1 || shape.size() == 2),
              "expected an f32 input with 1 or 2 dimensions, got ", Describe(input), ".");
  const int64_t size = shape.back();
  const int64_t k = call.output_shapes[0].empty() ? 1 : call.output_shapes[0].back();
  TXS_REQUIRE(k <= size, "expected k, the last size of the outputs, to be at most ", size,
              " for the input ", Describe(input), ", got ", k, ".");
  shape.back() = k;
  TXS_RETURN(CheckOutputsAre(call, {{at::kFloat, shape}, {at::kInt, shape}}));
}

Status CheckIsMatrix(const at::Tensor& input) {
  TXS_REQUIRE(input.dim() >= 2 && (input.is_floating_point() || input.is_complex()),
              "expected a floating-point or complex input with at least 2 dimensions, got ",
              Describe(input), ".");
  return OkStatus();
}

Status CheckQr(const CustomCall& call, const at::Tensor& input, at::DimVector shape) {
  TXS_RETURN_IF_ERROR(CheckIsMatrix(input));
  at::DimVector reflectors(shape.begin(), shape.end() - 1);
  reflectors.back() = std::min(reflectors.back(), shape.back());
  const at::ScalarType dtype = input.scalar_type();
  TXS_RETURN(CheckOutputsAre(call, {{dtype, shape}, {dtype, reflectors}}));
}

Status CheckEighConfig(const std::string& config) {
  int lower = 0, sort = 0, iterations = 0, length = -1;
  float tolerance = 0;
  std::sscanf(config.c_str(), "%9d,%9d,%9d,%f%n", &lower, &sort, &iterations, &tolerance, &length);
  TXS_REQUIRE(length == static_cast<int>(config.size()),
              "expected `backend_config` to be \"lower,sort_eigenvalues,max_iter,tol\", such as ",
              "\"1,1,15,1e-6\", got \"", config, "\".");
  return OkStatus();
}

Status CheckEigh(const CustomCall& call, const at::Tensor& input, at::DimVector shape) {
  TXS_RETURN_IF_ERROR(CheckIsMatrix(input));
  const at::DimVector eigenvalues(shape.begin(), shape.end() - 1);
  TXS_REQUIRE(eigenvalues.back() == shape.back(), "expected square matrices, got ", Describe(input),
              ".");
  const at::ScalarType dtype = input.scalar_type();
  TXS_RETURN_IF_ERROR(
      CheckOutputsAre(call, {{dtype, shape}, {c10::toRealValueType(dtype), eigenvalues}}));
  TXS_RETURN(CheckEighConfig(call.backend_config));
}

}  // namespace

Status CheckBuiltinTargetSignature(const CustomCall& call) {
  const auto check = call.target == "Sharding" ? CheckSharding
                     : call.target == "TopK"   ? CheckTopK
                     : call.target == "Qr"     ? CheckQr
                     : call.target == "Eigh"   ? CheckEigh
                                               : nullptr;
  if (check == nullptr) return OkStatus();
  TXS_REQUIRE(call.inputs.size() == 1, "expected exactly 1 input tensor, got ", call.inputs.size(),
              ".");
  TXS_RETURN(check(call, call.inputs[0], UpperBounds(call.inputs[0])));
}

}  // namespace txs
