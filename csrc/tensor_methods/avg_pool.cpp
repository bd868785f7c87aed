#include <algorithm>

#include "checks/tensors.h"
#include "dispatch/registry.h"
#include "tensor_methods/lower.h"

namespace txs {
namespace {

// Beyond this many elements a window, summing one dimension at a time beats stock on CPU.
constexpr int64_t kLargestStockWindow = 16;

bool StockIsRight(const at::Tensor& input, const PoolGeometry& geometry) {
  return SumsExactly(input.scalar_type()) && geometry.divisor_override == 0 && !geometry.empty() &&
         !geometry.kernel_exceeds_input();
}

bool StockIsFastest(const PoolGeometry& geometry) {
  int64_t window = 1;
  for (const int64_t size : geometry.kernel) window *= std::min(size, kLargestStockWindow + 1);
  return window <= kLargestStockWindow;
}

StatusOr<at::Tensor> avg_pool_nd(const Call& call, int64_t spatial_rank, const at::Tensor& input,
                                 const WindowArgs& args) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kAvg, spatial_rank, input, args));
  if (IsDynamic(input) ||
      (StockIsRight(input, geometry) && (StockIsFastest(geometry) || host::OnAccelerator()))) {
    TXS_RETURN(call.Stock());
  }
  TXS_RETURN(Lower(call, "avg_pool", geometry, input));
}

StatusOr<at::Tensor> avg_pool_nd_backward(const Call& call, int64_t spatial_rank,
                                          const at::Tensor& grad_output, const at::Tensor& input,
                                          const WindowArgs& args) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kAvg, spatial_rank, input, args));
  TXS_RETURN_IF_ERROR(CheckGradOutput(grad_output, input, geometry));
  const bool stock_falls_back = args.ceil_mode && args.count_include_pad;
  const bool stock_is_fastest =
      StockIsFastest(geometry) && geometry.stride == at::DimVector(spatial_rank, 1);
  if (IsDynamic(grad_output) || (StockIsRight(input, geometry) && !stock_falls_back &&
                                 (stock_is_fastest || host::OnAccelerator()))) {
    TXS_RETURN(call.Stock());
  }
  TXS_RETURN(Lower(call, "avg_pool_backward", geometry, grad_output));
}

// PyTorch rewrites it as avg_pool2d, whose errors would show another name and shape.
Status avg_pool1d(const at::Tensor& input, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                  at::IntArrayRef padding, bool ceil_mode) {
  TXS_RETURN(
      FillAndCheckPoolNdInputs(Pool::kAvg, 1, input, {kernel_size, stride, padding, {}, ceil_mode})
          .status());
}

StatusOr<at::Tensor> avg_pool2d(const Call& call, const at::Tensor& input,
                                at::IntArrayRef kernel_size, at::IntArrayRef stride,
                                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                                std::optional<int64_t> divisor) {
  TXS_RETURN(avg_pool_nd(
      call, 2, input, {kernel_size, stride, padding, {}, ceil_mode, count_include_pad, divisor}));
}

StatusOr<at::Tensor> avg_pool3d(const Call& call, const at::Tensor& input,
                                at::IntArrayRef kernel_size, at::IntArrayRef stride,
                                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                                std::optional<int64_t> divisor) {
  TXS_RETURN(avg_pool_nd(
      call, 3, input, {kernel_size, stride, padding, {}, ceil_mode, count_include_pad, divisor}));
}

template <int64_t kRank>
StatusOr<at::Tensor> avg_pool_backward(const Call& call, const at::Tensor& grad_output,
                                       const at::Tensor& input, at::IntArrayRef kernel_size,
                                       at::IntArrayRef stride, at::IntArrayRef padding,
                                       bool ceil_mode, bool count_include_pad,
                                       std::optional<int64_t> divisor) {
  TXS_RETURN(avg_pool_nd_backward(
      call, kRank, grad_output, input,
      {kernel_size, stride, padding, {}, ceil_mode, count_include_pad, divisor}));
}

const Register kOps = {
    Check<avg_pool1d>("aten::avg_pool1d", Layer::kEntry),
    Method<avg_pool2d>("aten::avg_pool2d"),
    Method<avg_pool3d>("aten::avg_pool3d"),
    Method<avg_pool_backward<2>>("aten::avg_pool2d_backward"),
    Method<avg_pool_backward<3>>("aten::avg_pool3d_backward"),
};

}  // namespace
}  // namespace txs
