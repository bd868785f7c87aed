#include <algorithm>

#include "base/functions.h"
#include "base/tensors.h"
#include "tensor_methods/lower.h"

namespace txs {
namespace {

StatusOr<PoolGeometry> CheckAdaptivePool(Pool pool, int64_t spatial_rank, const at::Tensor& input,
                                         at::IntArrayRef output_size) {
  // These are CPU's rules: the 1-D and 2-D averages accept an empty channel dimension.
  const int64_t first_nonempty_dim = pool == Pool::kAvg && spatial_rank < 3 ? -spatial_rank : 1;
  TXS_ASSIGN_OR_RETURN(
      PoolGeometry geometry,
      CheckResizedPoolInputs(spatial_rank, input, output_size, first_nonempty_dim));
  if (pool == Pool::kMax) {
    TXS_RETURN_IF_ERROR(CheckAllocatable("the indices", at::kLong, geometry.output_shape));
  }
  TXS_RETURN_IF_ERROR(CheckPoolDtype(pool, input));
  return geometry;
}

StatusOr<PoolGeometry> CheckAdaptivePoolBackward(Pool pool, int64_t spatial_rank,
                                                 const at::Tensor& grad_output,
                                                 const at::Tensor& input) {
  const at::DimVector shape = UpperBounds(grad_output);
  TXS_REQUIRE(grad_output.dim() == input.dim() && grad_output.dim() > spatial_rank,
              "expected `grad_output` and `input` to both have ", spatial_rank + 1, " or ",
              spatial_rank + 2, " dimensions, got ", Describe(grad_output), " and ",
              Describe(input), ".");
  TXS_REQUIRE(std::count(shape.begin() + 1, shape.end(), 0) == 0,
              "expected the non-batch dimensions of `grad_output` to be non-empty, got ",
              Describe(grad_output), ".");
  const at::IntArrayRef output_size = at::IntArrayRef(shape).slice(shape.size() - spatial_rank);
  TXS_ASSIGN_OR_RETURN(PoolGeometry geometry,
                       CheckAdaptivePool(pool, spatial_rank, input, output_size));
  TXS_RETURN_IF_ERROR(CheckGradOutput(grad_output, input, geometry));
  return geometry;
}

// Stock lowers only the sizes that divide the input, and sends the rest to the CPU.
bool SizesDivide(const PoolGeometry& geometry) {
  if (geometry.empty()) return false;
  for (int64_t i = 0; i < geometry.spatial_rank; ++i) {
    if (geometry.input_size()[i] % geometry.output_size()[i] != 0) return false;
  }
  return true;
}

bool StockAveragesRight(const Call& call, const at::Tensor& input, const PoolGeometry& geometry) {
  const at::ScalarType dtype = input.scalar_type();
  return SizesDivide(geometry) &&
         (SumsExactly(dtype) || (IsNarrowFloat(dtype) && !IsCpu(call.target())));
}

// The op that the user calls. It becomes mean() if every output size is 1, with mean()'s rules.
template <int64_t kRank>
Status adaptive_avg_pool(const at::Tensor& input, at::IntArrayRef output_size) {
  const bool is_mean = output_size.equals(at::DimVector(kRank, 1));
  if (!is_mean || (kRank == 1 && input.dim() != 2 && input.dim() != 3)) {
    TXS_RETURN(CheckAdaptivePool(Pool::kAvg, kRank, input, output_size).status());
  }
  TXS_REQUIRE_AS(kIndexError, input.dim() >= kRank, "expected `input` to have at least ", kRank,
                 " dimensions, got ", Describe(input), ".");
  TXS_REQUIRE(input.is_floating_point() || input.is_complex(),
              "expected `input` to have a floating-point or complex dtype when `output_size` is ",
              output_size, ", got ", Describe(input), ".");
  return OkStatus();
}

Status adaptive_max_pool1d(const at::Tensor& input, at::IntArrayRef output_size) {
  TXS_RETURN(CheckAdaptivePool(Pool::kMax, 1, input, output_size).status());
}

template <int64_t kRank>
StatusOr<at::Tensor> adaptive_avg_pool_nd(const Call& call, const at::Tensor& input,
                                          at::IntArrayRef output_size) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       CheckAdaptivePool(Pool::kAvg, kRank, input, output_size));
  if (OnlyStockCanLower(call, input) || StockAveragesRight(call, input, geometry)) {
    TXS_RETURN(StockAverage(call, call.args().vec()));
  }
  const auto lower = SizesDivide(geometry) ? Lower<> : LowerFallback<>;
  TXS_RETURN(lower(call, "adaptive_avg_pool", geometry, input));
}

template <int64_t kRank>
StatusOr<at::Tensor> adaptive_avg_pool_nd_backward(const Call& call, const at::Tensor& grad_output,
                                                   const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       CheckAdaptivePoolBackward(Pool::kAvg, kRank, grad_output, input));
  if (OnlyStockCanLower(call, grad_output) ||
      (!IsCpu(call.target()) && StockAveragesRight(call, input, geometry))) {
    TXS_RETURN(StockAverage(call, call.args().vec()));
  }
  const auto lower = SizesDivide(geometry) ? Lower<> : LowerFallback<>;
  TXS_RETURN(lower(call, "adaptive_avg_pool_backward", geometry, grad_output));
}

template <int64_t kRank>
StatusOr<TensorPair> adaptive_max_pool_nd(const Call& call, const at::Tensor& input,
                                          at::IntArrayRef output_size) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       CheckAdaptivePool(Pool::kMax, kRank, input, output_size));
  if (OnlyStockCanLower(call, input)) TXS_RETURN(call.Stock<TensorPair>());
  const bool stock_has_values = kRank == 2 && SizesDivide(geometry);
  TXS_RETURN(LowerWithIndices(call, "adaptive_max_pool", geometry, input, stock_has_values,
                              /*stock_falls_back=*/!stock_has_values));
}

template <int64_t kRank>
StatusOr<at::Tensor> adaptive_max_pool_nd_backward(const Call& call, const at::Tensor& grad_output,
                                                   const at::Tensor& input,
                                                   const at::Tensor& indices) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       CheckAdaptivePoolBackward(Pool::kMax, kRank, grad_output, input));
  TXS_RETURN_IF_ERROR(CheckIndices(indices, geometry.output_shape));
  if (OnlyStockCanLower(call, grad_output)) TXS_RETURN(call.Stock());
  const auto lower = kRank == 2 && SizesDivide(geometry) ? Lower<> : LowerFallback<>;
  if (!HasOwnIndices(call, StrCat("AdaptiveMaxPool", kRank, "DBackward0"))) {
    TXS_RETURN(lower(call, "scattering_max_pool_backward", geometry, {grad_output, indices}));
  }
  if (IsAccelerator(call.target()) && SizesDivide(geometry)) {
    TXS_RETURN(lower(call, "searching_max_pool_backward", geometry, {grad_output, input}));
  }
  TXS_RETURN(lower(call, "adaptive_max_pool_backward", geometry, {grad_output, indices}));
}

const Export kFunctions = {
    Check<adaptive_avg_pool<1>>("adaptive_avg_pool1d"),
    Check<adaptive_avg_pool<2>>("adaptive_avg_pool2d"),
    Check<adaptive_avg_pool<3>>("adaptive_avg_pool3d"),
    Method<adaptive_avg_pool_nd<2>>("adaptive_avg_pool2d"),
    Method<adaptive_avg_pool_nd<3>>("adaptive_avg_pool3d"),
    Method<adaptive_avg_pool_nd_backward<2>>("adaptive_avg_pool2d_backward"),
    Method<adaptive_avg_pool_nd_backward<3>>("adaptive_avg_pool3d_backward"),
    TXS_CHECK(adaptive_max_pool1d),
    Method<adaptive_max_pool_nd<2>>("adaptive_max_pool2d"),
    Method<adaptive_max_pool_nd<3>>("adaptive_max_pool3d"),
    Method<adaptive_max_pool_nd_backward<2>>("adaptive_max_pool2d_backward"),
    Method<adaptive_max_pool_nd_backward<3>>("adaptive_max_pool3d_backward"),
};

}  // namespace
}  // namespace txs
