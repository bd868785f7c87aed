#include <algorithm>

#include "base/functions.h"
#include "base/tensors.h"
#include "tensor_methods/lower.h"

namespace txs {
namespace {

// Beyond this many elements a window, summing one dimension at a time beats stock on CPU.
constexpr int64_t kLargestStockWindow = 16;

bool StockIsRight(const PoolGeometry& geometry) {
  return geometry.divisor_override == 0 && !geometry.empty() && !geometry.kernel_exceeds_input();
}

bool HasSmallWindow(const PoolGeometry& geometry) {
  int64_t window = 1;
  for (const int64_t size : geometry.kernel) window *= std::min(size, kLargestStockWindow + 1);
  return window <= kLargestStockWindow;
}

bool PrefersStock(const Call& call, at::ScalarType dtype, bool is_fastest_on_cpu) {
  if (!IsCpu(call.target())) return SumsExactly(dtype) || IsNarrowFloat(dtype);
  return SumsExactly(dtype) && is_fastest_on_cpu;
}

// Stock ignores `divisor_override`, so its average over whole windows is scaled instead.
StatusOr<at::Tensor> ScaledStockAverage(const Call& call, const PoolGeometry& geometry,
                                        bool ceil_mode) {
  torch::jit::Stack args = call.args().vec();
  if (geometry.divisor_override == 0) TXS_RETURN(StockAverage(call, args));
  TXS_REQUIRE_AS(kNotImplementedError, !ceil_mode,
                 "expected no `divisor_override` with `ceil_mode` on a dynamic shape.");
  args.end()[-2] = /*count_include_pad=*/true;
  args.back() = std::nullopt;
  TXS_ASSIGN_OR_RETURN(const at::Tensor average, StockAverage(call, args));
  double scale = 1.0 / geometry.divisor_override;
  for (const int64_t size : geometry.kernel) scale *= size;
  TXS_RETURN(Catching([&] { return average.mul(scale); }));
}

StatusOr<at::Tensor> avg_pool_nd(const Call& call, int64_t spatial_rank, const at::Tensor& input) {
  const WindowArgs args(call);
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kAvg, spatial_rank, input, args));
  if (OnlyStockCanLower(call, input))
    TXS_RETURN(ScaledStockAverage(call, geometry, args.ceil_mode));
  TXS_ASSIGN_OR_RETURN(const bool channels_last, PoolsChannelsLast(call, geometry));
  const bool is_fastest = HasSmallWindow(geometry) && !channels_last;
  if (StockIsRight(geometry) && PrefersStock(call, input.scalar_type(), is_fastest)) {
    TXS_RETURN(StockAverage(call, call.args().vec()));
  }
  TXS_RETURN(Lower(call, "avg_pool", geometry, input));
}

template <int64_t kRank>
StatusOr<at::Tensor> avg_pool_nd_backward(const Call& call, const at::Tensor& grad_output,
                                          const at::Tensor& input) {
  const WindowArgs args(call);
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kAvg, kRank, input, args));
  TXS_RETURN_IF_ERROR(CheckGradOutput(grad_output, input, geometry));
  if (OnlyStockCanLower(call, grad_output)) {
    TXS_RETURN(ScaledStockAverage(call, geometry, args.ceil_mode));
  }
  const bool stock_falls_back = (args.ceil_mode && args.count_include_pad) || args.divisor_override;
  if (StockIsRight(geometry) && !stock_falls_back &&
      PrefersStock(call, input.scalar_type(), /*is_fastest_on_cpu=*/false)) {
    TXS_RETURN(StockAverage(call, call.args().vec()));
  }
  const auto lower = stock_falls_back ? LowerFallback<> : Lower<>;
  TXS_RETURN(lower(call, "avg_pool_backward", geometry, grad_output));
}

// PyTorch rewrites it as avg_pool2d, whose errors would show another name and shape.
Status avg_pool1d(const Call& call, const at::Tensor& input) {
  TXS_RETURN(FillAndCheckPoolNdInputs(Pool::kAvg, 1, input, WindowArgs(call)).status());
}

StatusOr<at::Tensor> avg_pool2d(const Call& call, const at::Tensor& input) {
  TXS_RETURN(avg_pool_nd(call, 2, input));
}

StatusOr<at::Tensor> avg_pool3d(const Call& call, const at::Tensor& input) {
  TXS_RETURN(avg_pool_nd(call, 3, input));
}

const Export kFunctions = {
    TXS_CHECK(avg_pool1d),
    TXS_METHOD(avg_pool2d),
    TXS_METHOD(avg_pool3d),
    Method<avg_pool_nd_backward<2>>("avg_pool2d_backward"),
    Method<avg_pool_nd_backward<3>>("avg_pool3d_backward"),
};

}  // namespace
}  // namespace txs
