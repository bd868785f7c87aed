// Serves an `out=` overload with its functional op. For roll and pooling, stock's overloads cast
// the result silently, and without functionalization they call its kernels directly, past our
// checks.
#include <ATen/native/Resize.h>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

StatusOr<torch::jit::Stack> Write(c10::ArrayRef<c10::IValue> results,
                                  c10::ArrayRef<c10::IValue> outs) {
  return Catching([&] {
    for (size_t i = 0; i < outs.size(); ++i) {
      const at::Tensor &out = outs[i].toTensor(), &result = results[i].toTensor();
      if (out.is_same(result)) continue;
      at::native::resize_output_symint(out, result.sym_sizes());
      out.copy_(result);
    }
    return outs.vec();
  });
}

// Computes `functional` on the leading arguments and copies its results to the trailing ones.
StatusOr<torch::jit::Stack> CopyToOut(const Call& call, const std::string& functional) {
  const auto& parameters = call.schema().arguments();
  const size_t first_out = parameters.size() - call.schema().returns().size();
  const auto args = call.args();
  for (size_t i = 0; i < args.size(); ++i) {
    if (!args[i].isTensor()) continue;
    TXS_RETURN_IF_ERROR(CheckOnXla(UserName(parameters[i].name()), args[i].toTensor()));
  }
  TXS_ASSIGN_OR_RETURN(const torch::jit::Stack results,
                       call.RunOther(functional, args.slice(0, first_out)));
  const auto outs = args.slice(first_out);
  for (size_t i = 0; i < outs.size(); ++i) {
    TXS_RETURN_IF_ERROR(CheckDtype(parameters[first_out + i].name(), outs[i].toTensor(),
                                   results[i].toTensor().scalar_type()));
  }
  TXS_RETURN(Write(results, outs));
}

StatusOr<torch::jit::Stack> out_overload(const Call& call) {
  TXS_RETURN(CopyToOut(call, call.schema().name()));
}

// The one overload whose functional form has another name.
StatusOr<torch::jit::Stack> adaptive_avg_pool3d_backward_out(const Call& call) {
  TXS_RETURN(CopyToOut(call, "aten::_adaptive_avg_pool3d_backward"));
}

// For an overload that returns a new tensor on xla, and leaves `out` as it was.
StatusOr<torch::jit::Stack> unwritten_out(const Call& call) {
  TXS_ASSIGN_OR_RETURN(const torch::jit::Stack results, call.RunStock());
  TXS_RETURN(Write(results, call.args().back()));
}

// With no `dtype`, CPU converts the input to that of `out` first. Stock converts only the result.
StatusOr<torch::jit::Stack> in_the_dtype_of_out(const Call& call) {
  torch::jit::Stack args = call.args().vec();
  c10::IValue& dtype = args[*call.schema().argumentIndexWithName("dtype")];
  const at::ScalarType of_out = args.back().toTensor().scalar_type();
  if (dtype.isNone() && of_out != args[0].toTensor().scalar_type()) dtype = of_out;
  TXS_RETURN(Catching([&] { return call.RunStockOrThrow(args); }));
}

const Export kFunctions = {TXS_METHOD(in_the_dtype_of_out), TXS_METHOD(unwritten_out),
                           TXS_METHOD(out_overload), TXS_METHOD(adaptive_avg_pool3d_backward_out)};

}  // namespace
}  // namespace txs
