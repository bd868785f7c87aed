#include "base/functions.h"
#include "base/tensors.h"
#include "base/window.h"

namespace txs {
namespace {

int64_t At(at::IntArrayRef list, size_t axis) { return list[list.size() == 1 ? 0 : axis]; }

Status CheckKernelFits(const at::Tensor& input, const at::Tensor& weight, at::IntArrayRef padding,
                       at::IntArrayRef dilation) {
  const auto size = UpperBounds(input), kernel = UpperBounds(weight);
  for (size_t axis = 0; axis + 2 < size.size(); ++axis) {
    const __int128 extent = __int128{At(dilation, axis)} * (kernel[axis + 2] - 1) + 1;
    TXS_REQUIRE(extent <= size[axis + 2] + 2 * __int128{At(padding, axis)}, "expected `input` ",
                Describe(input), " with `padding` ", padding,
                " to be at least as large as the kernel of `weight` ", Describe(weight),
                " with `dilation` ", dilation, ".");
  }
  return OkStatus();
}

Status CheckTransposedOutput(const at::Tensor& input, const at::Tensor& weight,
                             at::IntArrayRef stride, at::IntArrayRef padding,
                             at::IntArrayRef dilation, at::IntArrayRef output_padding) {
  const size_t rank = weight.dim() - 2;
  if (output_padding.size() != 1) {
    TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(rank, "output_padding", output_padding));
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extra = At(output_padding, axis);
    TXS_REQUIRE(0 <= extra && extra < std::max(At(stride, axis), At(dilation, axis)),
                "expected `output_padding` ", output_padding,
                " to be non-negative, and smaller than `stride` ", stride, " or `dilation` ",
                dilation, ".");
    const __int128 size = __int128{input.size(axis + 2) - 1} * At(stride, axis) +
                          __int128{At(dilation, axis)} * (weight.size(axis + 2) - 1) + extra + 1 -
                          2 * __int128{At(padding, axis)};
    TXS_REQUIRE(0 < size && size <= INT64_MAX, "expected `input` ", Describe(input), ", `weight` ",
                Describe(weight), " and `padding` ", padding,
                " to give an output that has a size.");
  }
  return OkStatus();
}

Status convolution(const at::Tensor& input, const at::Tensor& weight,
                   std::optional<at::Tensor> bias, at::IntArrayRef stride, at::IntArrayRef padding,
                   at::IntArrayRef dilation, bool transposed, at::IntArrayRef output_padding,
                   int64_t groups) {
  TXS_RETURN_IF_ERROR(CheckOnXla("input", input));
  TXS_RETURN_IF_ERROR(CheckOnXla("weight", weight));
  TXS_REQUIRE(weight.dim() >= 3 && input.dim() == weight.dim(), "expected `input` ",
              Describe(input), " and `weight` ", Describe(weight),
              " to have the same number of dimensions, at least 3.");
  TXS_REQUIRE(groups > 0, "expected `groups` to be positive, got ", groups, ".");
  const size_t rank = weight.dim() - 2;
  for (const auto& [name, list] :
       {std::pair{"stride", stride}, {"padding", padding}, {"dilation", dilation}}) {
    if (list.size() != 1) TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(rank, name, list));
  }
  TXS_RETURN_IF_ERROR(CheckPoolNdInputIsPositive("stride", stride));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputIsPositive("dilation", dilation));

  TXS_REQUIRE(*std::min_element(padding.begin(), padding.end()) >= 0,
              "expected `padding` to be non-negative, got ", padding, ".");
  // CPU makes an empty result of an empty batch, and of no channels.
  const bool is_void = input.size(0) == 0 || input.size(1) == 0;
  TXS_REQUIRE(is_void || (!IsEmpty(input) && !IsEmpty(weight)),
              "expected the non-batch dimensions of `input` and `weight` to be non-empty, got ",
              Describe(input), " and ", Describe(weight), ".");

  const auto kernel = UpperBounds(weight);
  TXS_REQUIRE(kernel[0] % groups == 0 && kernel[0] >= groups, "expected size 0 of `weight` ",
              Describe(weight), " to be a positive multiple of `groups` ", groups, ".");
  // `groups` is at most kernel[0], so this product is at most the weight's size.
  const int64_t grouped = kernel[1] * groups;
  const int64_t in_channels = transposed ? kernel[0] : grouped;
  TXS_REQUIRE(UpperBounds(input)[1] == in_channels, "expected `input` to have ", in_channels,
              " channels for `weight` ", Describe(weight), " and `groups` ", groups, ", got ",
              Describe(input), ".");
  if (bias && bias->defined()) {
    TXS_RETURN_IF_ERROR(CheckOnXla("bias", *bias));
    TXS_RETURN_IF_ERROR(CheckShape("bias", *bias, {transposed ? grouped : kernel[0]}));
  }
  if (!input.is_floating_point() && !input.is_complex() && weight.is_floating_point()) {
    // CPU has a kernel for no integers but int64.
    return Status(
        input.scalar_type() == at::kLong ? Builtin::kRuntimeError : Builtin::kNotImplementedError,
        StrCat("expected `input` to have the dtype of `weight` ", Describe(weight), ", got ",
               Describe(input), "."),
        Frame::Here());
  }
  if (!transposed) TXS_RETURN(CheckKernelFits(input, weight, padding, dilation));
  TXS_RETURN(CheckTransposedOutput(input, weight, stride, padding, dilation, output_padding));
}

const Export kFunctions = {TXS_CHECK(convolution)};

}  // namespace
}  // namespace txs
