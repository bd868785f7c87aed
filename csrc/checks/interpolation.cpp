#include "base/functions.h"
#include "base/tensors.h"
#include "base/window.h"

namespace txs {
namespace {

Status upsample2d(const at::Tensor& input, at::IntArrayRef output_size) {
  TXS_RETURN_IF_ERROR(CheckRank("input", input, 4));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(2, "output_size", output_size));
  const auto sizes = UpperBounds(input);
  TXS_REQUIRE(sizes[1] > 0 && sizes[2] > 0 && sizes[3] > 0,
              "expected the non-batch dimensions of `input` to be non-empty, got ", Describe(input),
              ".");
  TXS_RETURN_IF_ERROR(CheckPoolNdInputIsPositive("output_size", output_size));
  TXS_RETURN(CheckAllocatable("the output", input.scalar_type(),
                              {sizes[0], sizes[1], output_size[0], output_size[1]}));
}

const Export kFunctions = {TXS_CHECK(upsample2d)};

}  // namespace
}  // namespace txs
