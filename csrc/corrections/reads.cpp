#include "corrections/reads.h"

#include <ATen/ops/view_as_complex_copy.h>
#include <ATen/ops/view_as_real_copy.h>

#include "base/exact_values.h"
#include "base/functions.h"
#include "base/python.h"

namespace txs {

using torch::jit::Stack;

bool LosesItsImaginaryPart(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_xla() && tensor.scalar_type() == at::kComplexDouble;
}

at::Tensor FetchAsPairs(const at::Tensor& tensor) {
  return at::view_as_complex_copy(at::view_as_real_copy(tensor).cpu());
}

StatusOr<Stack> Read(const Call& call, std::vector<at::Tensor> tensors) {
  const auto elsewhere = [](const at::Tensor& tensor) {
    return !tensor.defined() || !tensor.is_xla();
  };
  tensors.erase(std::remove_if(tensors.begin(), tensors.end(), elsewhere), tensors.end());
  if (tensors.empty()) TXS_RETURN(call.RunStock());
  Stack results;
  TXS_RETURN_IF_ERROR(python::Read(tensors, [&] { results = call.RunStockOrThrow(call.args()); }));
  return results;
}

namespace {

StatusOr<Stack> item(const Call& call, const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const at::Tensor known, Catching([&] { return AnswerOnHost(input); }));
  if (known.defined()) TXS_RETURN(call.RunOther("aten::_local_scalar_dense", {known}));
  if (LosesItsImaginaryPart(input))
    TXS_RETURN(Catching([&] { return Stack{FetchAsPairs(input).item()}; }));
  TXS_RETURN(Read(call, {input}));
}

StatusOr<Stack> to_cpu(const Call& call, std::vector<at::Tensor> tensors) {
  TXS_ASSIGN_OR_RETURN(Stack results, Read(call, tensors));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!LosesItsImaginaryPart(tensors[i])) continue;
    TXS_ASSIGN_OR_RETURN(const at::Tensor whole,
                         Catching([&] { return FetchAsPairs(tensors[i]); }));
    results[0].toTensorList().set(i, whole);
  }
  return results;
}

const Export kFunctions = {TXS_METHOD(item), TXS_METHOD(to_cpu)};

}  // namespace
}  // namespace txs
