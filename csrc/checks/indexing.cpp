// Ops that read or write at indices.
#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "checks/tensors.h"
#include "dispatch/functions.h"

namespace txs {
namespace {

Status embedding(const at::Tensor& weight, const at::Tensor& indices) {
  TXS_RETURN_IF_ERROR(CheckRank("weight", weight, 2));
  TXS_REQUIRE(c10::isIntegralType(indices.scalar_type(), false),
              "expected `input` to hold integer indices, got ", Describe(indices), ".");
  return OkStatus();
}

bool IsMask(const at::Tensor& index) {
  return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

at::IntArrayRef WithoutLeadingOnes(at::IntArrayRef sizes) {
  while (!sizes.empty() && sizes[0] == 1) sizes = sizes.slice(1);
  return sizes;
}

Status CheckIndices(const at::Tensor& input, const c10::IValue& indices) {
  const auto sizes = UpperBounds(input);
  size_t dim = 0;
  for (const c10::IValue& entry : indices.toListRef()) {
    const bool is_tensor = entry.isTensor() && entry.toTensor().defined();
    TXS_REQUIRE_AS(kIndexError,
                   !is_tensor || c10::isIntegralType(entry.toTensor().scalar_type(), true),
                   "expected each index to have an integer or boolean dtype, got ",
                   Describe(entry.toTensor()), ".");
    const bool is_mask = is_tensor && IsMask(entry.toTensor());
    const size_t spanned = is_mask ? entry.toTensor().dim() : 1;
    TXS_REQUIRE_AS(kIndexError, dim + spanned <= sizes.size(), "expected indices for at most the ",
                   sizes.size(), " dimensions of ", Describe(input), ".");
    TXS_REQUIRE_AS(
        kIndexError,
        !is_mask ||
            at::IntArrayRef(sizes).slice(dim, spanned).equals(UpperBounds(entry.toTensor())),
        "expected the mask ", Describe(entry.toTensor()), " to match ", Describe(input),
        " from dimension ", dim, ".");
    dim += spanned;
  }
  return OkStatus();
}

Status put(const at::Tensor& input, const at::Tensor& index, const at::Tensor& source) {
  TXS_REQUIRE_AS(kIndexError, index.numel() == source.numel(), "expected `source` ",
                 Describe(source), " to have as many elements as `index` ", Describe(index), ".");
  TXS_RETURN(CheckDtype("source", source, input.scalar_type()));
}

// A mask's count is in its values, so only the dimensions after it can be checked.
Status index_put(const at::Tensor& input, const c10::IValue& indices, const at::Tensor& values) {
  TXS_RETURN_IF_ERROR(CheckIndices(input, indices));
  const auto list = indices.toListRef();
  if (list.size() != 1 || !list[0].isTensor()) return OkStatus();
  const at::Tensor& index = list[0].toTensor();
  if (!index.defined()) return OkStatus();
  const bool is_mask = IsMask(index);
  const int64_t indexed = is_mask ? index.dim() : 1;

  const auto sizes = UpperBounds(input), given = UpperBounds(values);
  at::DimVector target = is_mask ? at::DimVector{1} : UpperBounds(index);
  target.append(sizes.begin() + indexed, sizes.end());
  if (is_mask && given.size() >= target.size()) target[0] = given[given.size() - target.size()];
  TXS_REQUIRE(at::is_expandable_to(WithoutLeadingOnes(given), target), "expected `values` ",
              Describe(values), " to broadcast to the elements that `indices` ", Describe(index),
              " select from `input` ", Describe(input), ".");
  return OkStatus();
}

Status index_fill(const at::Tensor& /*input*/, int64_t /*dim*/, const at::Tensor& index) {
  TXS_REQUIRE_AS(kIndexError, index.scalar_type() == at::kLong,
                 "expected `index` to have dtype s64, got ", Describe(index), ".");
  return OkStatus();
}

Status slice_scatter(const at::Tensor& input, const at::Tensor& src, int64_t dim,
                     std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  TXS_REQUIRE_AS(kIndexError, input.dim() > 0,
                 "expected `input` to have at least 1 dimension, got ", Describe(input), ".");
  TXS_RETURN_IF_ERROR(CheckDimInRange("dim", dim, input));
  TXS_REQUIRE(step > 0, "expected `step` to be positive, got ", step, ".");
  at::DimVector slice = UpperBounds(input);
  int64_t& size = slice[dim < 0 ? dim + input.dim() : dim];
  const auto place = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const int64_t length = place(end.value_or(size)) - place(start.value_or(0));
  size = length <= 0 ? 0 : (length - 1) / step + 1;
  TXS_RETURN(CheckShape("src", src, slice));
}

Status scatter(const at::Tensor& input, int64_t dim, const at::Tensor& index,
               const c10::IValue& source) {
  TXS_RETURN_IF_ERROR(CheckDimInRange("dim", dim, input));
  if (IsEmpty(index) || input.dim() == 0 || index.dim() == 0) return OkStatus();
  TXS_RETURN_IF_ERROR(CheckRank("index", index, input.dim()));
  const auto counts = UpperBounds(index), sizes = UpperBounds(input);
  for (int64_t d = 0; d < input.dim(); ++d) {
    TXS_REQUIRE(counts[d] <= sizes[d] || d == dim || d == dim + input.dim(), "expected `index` ",
                Describe(index), " to be no larger than `input` ", Describe(input),
                " outside dimension ", dim, ".");
  }
  if (!source.isTensor() || source.toTensor().dim() == 0) return OkStatus();
  const at::Tensor& src = source.toTensor();
  TXS_REQUIRE_AS(kIndexError, src.dim() >= input.dim(), "expected `src` to have the ", input.dim(),
                 " dimensions of `input` ", Describe(input), ", got ", Describe(src), ".");
  TXS_RETURN_IF_ERROR(CheckRank("src", src, input.dim()));
  const auto available = UpperBounds(src);
  TXS_REQUIRE(std::equal(counts.begin(), counts.end(), available.begin(), std::less_equal()),
              "expected `index` ", Describe(index), " to be no larger than `src` ", Describe(src),
              ".");
  return OkStatus();
}

const Export kFunctions = {
    Check<embedding>("embedding"),   Check<CheckIndices>("indices"),
    Check<index_fill>("index_fill"), Check<put>("put"),
    Check<index_put>("index_put"),   Check<slice_scatter>("slice_scatter"),
    Check<scatter>("scatter"),
};

}  // namespace
}  // namespace txs
