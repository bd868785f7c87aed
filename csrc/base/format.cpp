#include "base/format.h"

#include "status/macros.h"

namespace txs {

std::string Describe(at::ScalarType dtype) {
  const size_t bits = 8 * c10::elementSize(dtype);
  if (dtype == at::kBool) return "pred";
  if (dtype == at::kBFloat16) return "bf16";
  if (c10::isIntegralType(dtype, false)) return StrCat(c10::isSignedType(dtype) ? "s" : "u", bits);
  if (c10::isComplexType(dtype)) return StrCat("c", bits);
  if (c10::isFloatingType(dtype) && bits > 8) return StrCat("f", bits);
  return std::string(c10::getDtypeNames(dtype).first);
}

std::string Describe(at::ScalarType dtype, at::IntArrayRef sizes) {
  return StrCat(Describe(dtype), "[", c10::Join(",", sizes), "]");
}

std::string Describe(const at::Tensor& tensor) {
  return StrCat(Describe(tensor.scalar_type()), "[", c10::Join(",", tensor.sym_sizes()), "]");
}

std::string PythonName(at::ScalarType dtype) {
  return StrCat("torch.", c10::getDtypeNames(dtype).first);
}

std::string FullName(const c10::FunctionSchema& schema) {
  return c10::toString(schema.operator_name());
}

std::string_view UserName(std::string_view parameter) {
  return parameter == "self" ? "input" : parameter;
}

}  // namespace txs
