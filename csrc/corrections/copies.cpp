// `to()` and `copy_()`: conversions on the device, uploads, and copies that are reads.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/zeros_like.h>

#include "base/exact_values.h"
#include "base/functions.h"
#include "base/python.h"
#include "base/tensors.h"
#include "corrections/reads.h"

namespace txs {
namespace {

using torch::jit::Stack;

StatusOr<Stack> Upload(const Call& call, const at::Tensor& source,
                       std::optional<at::Device> device) {
  const bool may_be_a_batch = source.is_cpu() && source.dim() > 0 && !IsDynamic(source);
  if (may_be_a_batch && device && call.IsTopLevel()) {
    TXS_RETURN_IF_ERROR(python::BeforeNewWork(*device, source.numel() * source.itemsize()));
  }
  TXS_RETURN(call.RunStock());
}

// Where int64 is held in 32 bits, stock fails to compile a conversion from or to it.
StatusOr<Stack> ConvertNarrowLongs(const Call& call, const at::Tensor& input,
                                   at::ScalarType dtype) {
  if (dtype == at::kLong) {
    TXS_RETURN(
        Catching([&] { return Stack{at::zeros_like(input, dtype).add(input.to(at::kInt))}; }));
  }
  TXS_ASSIGN_OR_RETURN(const auto results, python::Emit(call.target(), "to_int32", input, dtype));
  return Stack{results[0]};
}

// CPU takes a float to uint8 by way of an integer, so that it wraps. XLA stops at 0 and 255.
bool MustWrap(const Call& call, const at::Tensor& source, at::ScalarType dtype) {
  return dtype == at::kByte && source.is_xla() && source.is_floating_point() &&
         !IsExport(call.target());
}

StatusOr<Stack> RunOnIntegers(const Call& call, const at::Tensor& source) {
  TXS_RETURN(Catching([&] {
    Stack args = call.args().vec();
    for (c10::IValue& arg : args) {
      if (arg.isTensor() && arg.toTensor().is_same(source)) arg = source.to(at::kInt);
    }
    return call.RunStockOrThrow(args);
  }));
}

StatusOr<Stack> to_copy(const Call& call, const at::Tensor& input, std::optional<int64_t> dtype,
                        const c10::IValue& /*layout*/, std::optional<at::Device> device) {
  if (!input.is_xla()) TXS_RETURN(Upload(call, input, device));
  if (!device || device->is_xla()) {
    const auto target = dtype ? static_cast<at::ScalarType>(*dtype) : input.scalar_type();
    const bool converts_longs = (input.scalar_type() == at::kLong) != (target == at::kLong);
    if (converts_longs && NarrowsLongs() && (!device || *device == input.device()) &&
        !IsDynamic(input)) {
      TXS_RETURN(ConvertNarrowLongs(call, input, target));
    }
    if (MustWrap(call, input, target)) TXS_RETURN(RunOnIntegers(call, input));
    if (device && device->has_index() && *device != input.device()) TXS_RETURN(Read(call, {input}));
    TXS_RETURN(call.RunStock());
  }
  TXS_ASSIGN_OR_RETURN(const at::Tensor on_host, Catching([&] {
                         if (LosesItsImaginaryPart(input)) return FetchAsPairs(input);
                         const TensorFacts* const facts = FindFacts(input);
                         return facts != nullptr && facts->is_rearranged ? AnswerOnHost(input)
                                                                         : at::Tensor();
                       }));
  if (!on_host.defined()) TXS_RETURN(Read(call, {input}));
  Stack args = call.args().vec();
  args[0] = on_host;
  TXS_RETURN(call.RunOther("aten::_to_copy", args));
}

StatusOr<Stack> copy_from(const Call& call, const at::Tensor& source, const at::Tensor& target) {
  if (target.is_xla() && MustWrap(call, source, target.scalar_type())) {
    TXS_RETURN(RunOnIntegers(call, source));
  }
  // A copy between two xla devices goes by way of the host.
  const bool leaves_its_device = source.is_xla() && source.device() != target.device();
  if (!leaves_its_device) TXS_RETURN(call.RunStock());
  if (LosesItsImaginaryPart(source) && target.is_cpu() && source.sizes() == target.sizes()) {
    TXS_RETURN(Catching([&] { return Stack{target.copy_(FetchAsPairs(source))}; }));
  }
  TXS_RETURN(Read(call, {source}));
}

StatusOr<Stack> copy_(const Call& call, const at::Tensor& target, const at::Tensor& source) {
  // Between the host and a device, stock gives `target` the shape of `source`.
  const bool broadcasts = source.is_xla() != target.is_xla() && !IsDynamic(source) &&
                          !IsDynamic(target) && source.sizes() != target.sizes() &&
                          at::is_expandable_to(source.sizes(), target.sizes());
  if (!broadcasts) TXS_RETURN(copy_from(call, source, target));
  TXS_RETURN(Catching([&] {
    const at::Tensor moved = source.to(target.device(), target.scalar_type());
    return target.is_xla() ? call.RunStockOrThrow({target, moved, false})
                           : Stack{target.copy_(moved)};
  }));
}

const Export kFunctions = {TXS_METHOD(to_copy), TXS_METHOD(copy_from), TXS_METHOD(copy_)};

}  // namespace
}  // namespace txs
