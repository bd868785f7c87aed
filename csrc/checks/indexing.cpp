// Ops that read or write at indices.
#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status embedding(const at::Tensor& weight, const at::Tensor& indices) {
  TXS_RETURN_IF_ERROR(CheckRank("weight", weight, 2));
  TXS_REQUIRE(c10::isIntegralType(indices.scalar_type(), false),
              "expected `input` to hold integer indices, got ", Describe(indices), ".");
  TXS_REQUIRE(weight.size(0) > 0 || IsEmpty(indices), "expected `weight` to have rows, got ",
              Describe(weight), ".");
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
  TXS_REQUIRE_AS(kIndexError, !IsEmpty(input) || IsEmpty(index),
                 "expected no `index` into the empty `input` ", Describe(input), ", got ",
                 Describe(index), ".");
  TXS_REQUIRE_AS(kIndexError, index.numel() == source.numel(), "expected `source` ",
                 Describe(source), " to have as many elements as `index` ", Describe(index), ".");
  TXS_RETURN(CheckDtype("source", source, input.scalar_type()));
}

// The shape of the elements that `indices` select. A mask's count is in its values, and is -1 here.
StatusOr<at::DimVector> SelectedShape(const at::Tensor& input, const c10::IValue& indices) {
  at::DimVector indexed, whole;
  std::optional<size_t> place;  // Of `indexed` among the dimensions that are kept `whole`.
  bool has_mask = false;
  int64_t dim = 0;
  for (const c10::IValue& entry : indices.toListRef()) {
    if (!entry.isTensor() || !entry.toTensor().defined()) {
      whole.push_back(input.size(dim++));
      continue;
    }
    const at::Tensor& index = entry.toTensor();
    // Indices that do not stand together put their dimensions first.
    place = !place || *place == whole.size() ? whole.size() : 0;
    has_mask = has_mask || IsMask(index);
    dim += IsMask(index) ? index.dim() : 1;
    if (IsMask(index)) continue;
    const auto merged = Catching([&] { return at::infer_size_dimvector(indexed, index.sizes()); });
    TXS_REQUIRE_AS(kIndexError, merged.ok(), "expected the indices to broadcast together, got ",
                   Describe(index), " after the shape ", at::IntArrayRef(indexed), ".");
    indexed = *merged;
  }
  if (has_mask && indexed.empty()) indexed.push_back(1);
  if (has_mask && indexed.back() == 1) indexed.back() = -1;
  whole.append(input.sizes().begin() + dim, input.sizes().end());
  whole.insert(whole.begin() + place.value_or(0), indexed.begin(), indexed.end());
  return whole;
}

Status index_put(const at::Tensor& input, const c10::IValue& indices, const at::Tensor& values) {
  TXS_RETURN_IF_ERROR(CheckIndices(input, indices));
  TXS_RETURN_IF_ERROR(CheckDtype("values", values, input.scalar_type()));
  TXS_ASSIGN_OR_RETURN(const at::DimVector selected, SelectedShape(input, indices));
  const at::IntArrayRef given = WithoutLeadingOnes(values.sizes());
  const auto fits = [](int64_t size, int64_t room) {
    return size == 1 || size == room || room < 0;
  };
  TXS_REQUIRE(given.size() <= selected.size() &&
                  std::equal(given.rbegin(), given.rend(), selected.rbegin(), fits),
              "expected `values` ", Describe(values), " to broadcast to the shape ",
              at::IntArrayRef(selected), " that `indices` select from `input` ", Describe(input),
              ".");
  return OkStatus();
}

Status long_index(const at::Tensor& /*input*/, int64_t /*dim*/, const at::Tensor& index) {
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
    TXS_CHECK(embedding),          TXS_CHECK(long_index),    TXS_CHECK(put),
    TXS_CHECK(index_put),          TXS_CHECK(slice_scatter), TXS_CHECK(scatter),
    Check<CheckIndices>("indices")};

}  // namespace
}  // namespace txs
