// How messages spell shapes, dtypes and lists.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <string>
#include <string_view>

namespace txs {

// XLA's short name: "f32", "s64", "pred". A dtype that XLA lacks keeps PyTorch's.
std::string Describe(at::ScalarType dtype);
// "f32[2,3]"
std::string Describe(at::ScalarType dtype, at::IntArrayRef sizes);
std::string Describe(const at::Tensor& tensor);
// "torch.float32", for a dtype that the user passed as an argument.
std::string PythonName(at::ScalarType dtype);
// "aten::sum.dim_IntList"
std::string FullName(const c10::FunctionSchema& schema);
// A schema's name for an argument, as the Python API has it.
std::string_view UserName(std::string_view parameter);

}  // namespace txs
