#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "status/status_or.h"

namespace txs {

struct CustomCall {
  std::vector<at::Tensor> inputs;
  std::vector<std::vector<int64_t>> output_shapes;
  std::vector<at::ScalarType> output_dtypes;
  bool tpu = false;
  std::string target;  // The payload, for the TPU form, which has none of the fields below.
  bool has_side_effect = false;
  std::string backend_config;
  int64_t api_version = 0;
  std::map<std::string, std::string> frontend_attributes;
};

// An operand or an output of a Pallas kernel, as JAX traced it.
struct KernelArray {
  at::ScalarType dtype;
  std::vector<int64_t> sizes;
  std::vector<int64_t> used_sizes;  // Smaller where the kernel never goes past its first block.
};

struct KernelSignature {
  std::vector<KernelArray> operands, outputs;
};

StatusOr<std::vector<at::Tensor>> custom_call(const CustomCall& call);
StatusOr<std::vector<at::Tensor>> tpu_custom_call(const CustomCall& call);

// Checks a call against the kernel in its payload. Nothing else does before a TPU runs it.
Status check_tpu_custom_call(const CustomCall& call, const KernelSignature& kernel);

// Checks a call of one of XLA's own targets against its fixed signature. Others pass.
Status CheckBuiltinTargetSignature(const CustomCall& call);

namespace python {
// Adds a valid call to the graph. csrc/python defines it.
StatusOr<std::vector<at::Tensor>> EmitCustomCall(const CustomCall& call);
}  // namespace python

}  // namespace txs
