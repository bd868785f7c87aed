// Ops that read a tensor's elements under another shape.
#include <ATen/FunctionalTensorWrapper.h>
#include <c10/util/accumulate.h>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status view(const at::Tensor& input, at::IntArrayRef size) {
  const int64_t count = c10::multiply_integers(UpperBounds(input));
  int64_t known = 1, inferred = 0;
  bool overflows = false;
  for (const int64_t length : size) {
    TXS_REQUIRE(length >= -1, "expected `size` to have no element below -1, got ", size, ".");
    inferred += length == -1;
    if (length != -1) overflows |= __builtin_mul_overflow(known, length, &known);
  }
  TXS_REQUIRE(inferred <= 1, "expected at most one -1 in `size`, got ", size, ".");
  TXS_REQUIRE(!overflows && (inferred ? known > 0 && count % known == 0 : known == count),
              "expected `size` ", size, " to fit the ", count, " elements of `input` ",
              Describe(input), ".");
  return OkStatus();
}

Status CheckStridedWithin(int64_t elements, at::IntArrayRef size, at::IntArrayRef stride,
                          int64_t offset) {
  TXS_REQUIRE(size.size() == stride.size(), "expected `size` ", size, " and `stride` ", stride,
              " to have the same length.");
  TXS_REQUIRE(offset >= 0, "expected `storage_offset` to be non-negative, got ", offset, ".");
  __int128 last = offset;
  for (size_t i = 0; i < size.size(); ++i) {
    TXS_REQUIRE(size[i] >= 0 && stride[i] >= 0, "expected `size` ", size, " and `stride` ", stride,
                " to be non-negative.");
    last = std::min<__int128>(last + __int128{size[i] - 1} * stride[i], INT64_MAX);
  }
  TXS_REQUIRE(last < elements || std::count(size.begin(), size.end(), 0) > 0, "expected `size` ",
              size, ", `stride` ", stride, " and `storage_offset` ", offset, " to stay within the ",
              elements, " elements of the storage.");
  return OkStatus();
}

// It may reach anywhere in the tensor that `input` is a view of, which only the wrapper knows.
Status as_strided(const at::Tensor& input, at::IntArrayRef size, at::IntArrayRef stride,
                  std::optional<int64_t> offset) {
  const bool knows_storage =
      at::functionalization::impl::isFunctionalTensor(input) && !IsDynamic(input);
  const int64_t elements =
      knows_storage ? std::max<int64_t>(
                          input.unsafeGetTensorImpl()->unsafe_storage().nbytes() / input.itemsize(),
                          input.numel())
                    : INT64_MAX;
  TXS_RETURN(CheckStridedWithin(elements, size, stride, offset.value_or(0)));
}

Status as_strided_scatter(const at::Tensor& input, const at::Tensor& src, at::IntArrayRef size,
                          at::IntArrayRef stride, std::optional<int64_t> offset) {
  TXS_RETURN_IF_ERROR(CheckStridedWithin(c10::multiply_integers(UpperBounds(input)), size, stride,
                                         offset.value_or(0)));
  TXS_RETURN(CheckShape("src", src, size));
}

Status resize(const at::Tensor& input, at::IntArrayRef size) {
  TXS_RETURN(CheckAllocatable("the result", input.scalar_type(), size));
}

// The memory format is the op's last parameter.
Status memory_format(const Call& call, const at::Tensor& input) {
  if (call.args().back().isNone()) return OkStatus();
  const at::MemoryFormat format = call.args().back().toMemoryFormat();
  const int64_t rank = format == at::MemoryFormat::ChannelsLast     ? 4
                       : format == at::MemoryFormat::ChannelsLast3d ? 5
                                                                    : input.dim();
  TXS_REQUIRE(input.dim() == rank, "expected `input` to have ", rank,
              " dimensions for a channels-last `memory_format`, got ", Describe(input), ".");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(resize), TXS_CHECK(memory_format), TXS_CHECK(view),
                           TXS_CHECK(as_strided), TXS_CHECK(as_strided_scatter)};

}  // namespace
}  // namespace txs
