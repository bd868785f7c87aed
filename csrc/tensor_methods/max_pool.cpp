#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool3d_with_indices.h>
#include <c10/core/GradMode.h>

#include "base/functions.h"
#include "base/tensors.h"
#include "tensor_methods/lower.h"

namespace txs {
namespace {

// Whether autograd, a transform or a tracer has to see the ops that are run on `input`.
bool IsObserved(const at::Tensor& input) {
  constexpr c10::DispatchKeySet kObservers({c10::DispatchKey::Python,
                                            c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
                                            c10::DispatchKey::FuncTorchDynamicLayerBackMode});
  const c10::DispatchKeySet keys =
      input.key_set() | c10::impl::tls_local_dispatch_key_set().included_;
  return keys.has_any(kObservers) || (c10::GradMode::is_enabled() && input.requires_grad()) ||
         input._fw_grad(/*level=*/0).defined();
}

bool StockHasWindow(const PoolGeometry& geometry) {
  return !geometry.dilated() && !geometry.empty() && !geometry.kernel_exceeds_input();
}

// XLA's search has no dilation, and takes ties in another order in padded windows of 2.
bool CanSearchAgain(const PoolGeometry& geometry) {
  for (int64_t i = 0; i < geometry.spatial_rank; ++i) {
    if (geometry.kernel[i] == 2 && geometry.padding[i] == 1) return false;
  }
  return !geometry.dilated();
}

template <int64_t kRank>
StatusOr<TensorPair> max_pool_with_indices(const Call& call, const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kMax, kRank, input, WindowArgs(call)));
  if (OnlyStockCanLower(call, input)) TXS_RETURN(call.Stock<TensorPair>());
  TXS_RETURN(LowerWithIndices(call, "max_pool_with_indices", geometry, input,
                              StockHasWindow(geometry), /*stock_falls_back=*/geometry.dilated()));
}

template <int64_t kRank>
StatusOr<at::Tensor> max_pool_nd(const Call& call, const at::Tensor& input) {
  const WindowArgs args(call);
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kMax, kRank, input, args));
  // Stock's max_pool3d reaches into the tensor, which fails on the fake ones of torch.compile.
  const bool is_traced = input.key_set().has(c10::DispatchKey::Python);
  // On an accelerator, its backward misroutes NaN and has no derivative. A traced one is an op,
  // which we meet, and saves no indices.
  const bool needs_backward = IsAccelerator(call.target()) && IsObserved(input) && !is_traced;
  const bool prefers_stock = !IsCpu(call.target()) && StockHasWindow(geometry) && !needs_backward &&
                             !(is_traced && kRank == 3);
  if (OnlyStockCanLower(call, input) || prefers_stock) TXS_RETURN(call.Stock());
  if (!IsObserved(input) && !geometry.dilated())
    TXS_RETURN(Lower(call, "max_pool", geometry, input));
  // This op has PyTorch's own derivatives, of every order, and a CPU kernel to fall back on.
  const auto pool = kRank == 2 ? at::max_pool2d_with_indices : at::max_pool3d_with_indices;
  TXS_RETURN(Catching([&] {
    return std::get<0>(
        pool(input, args.kernel_size, args.stride, args.padding, args.dilation, args.ceil_mode));
  }));
}

template <int64_t kRank>
StatusOr<at::Tensor> max_pool_nd_backward(const Call& call, const at::Tensor& grad_output,
                                          const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kMax, kRank, input, WindowArgs(call)));
  const at::Tensor& indices = call.args().back().toTensor();
  TXS_RETURN_IF_ERROR(CheckGradOutput(grad_output, input, geometry));
  TXS_RETURN_IF_ERROR(CheckIndices(indices, geometry.output_shape));
  if (OnlyStockCanLower(call, grad_output)) TXS_RETURN(call.Stock());
  const bool has_own = HasOwnIndices(call, StrCat("MaxPool", kRank, "DWithIndicesBackward0"));
  if (has_own && IsAccelerator(call.target()) && CanSearchAgain(geometry)) {
    TXS_RETURN(Lower(call, "searching_max_pool_backward", geometry, {grad_output, input}));
  }
  const char* lowering = has_own ? "max_pool_backward" : "scattering_max_pool_backward";
  const auto lower = geometry.dilated() ? LowerFallback<> : Lower<>;
  TXS_RETURN(lower(call, lowering, geometry, {grad_output, indices}));
}

// PyTorch rewrites the 1-D ops as 2-D ones, whose errors would show another name and shape.
Status max_pool1d_with_indices(const Call& call, const at::Tensor& input) {
  TXS_RETURN(FillAndCheckPoolNdInputs(Pool::kMax, 1, input, WindowArgs(call)).status());
}

StatusOr<at::Tensor> max_pool1d(const Call& call, const at::Tensor& input) {
  const WindowArgs args(call);
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kMax, 1, input, args));
  // A lone window has no use for its stride, which may be too large for the 2-D op.
  const int64_t stride_2d = geometry.output_size()[0] == 1
                                ? std::min<int64_t>(geometry.stride[0], INT32_MAX)
                                : geometry.stride[0];
  // PyTorch's own rewrite computes the indices too. Autocast has no rule for the 1-D op.
  TXS_RETURN(Catching([&] {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastXLA);
    return at::max_pool2d(input.unsqueeze(-2), {1, geometry.kernel[0]}, {1, stride_2d},
                          {0, geometry.padding[0]}, {1, geometry.dilation[0]}, args.ceil_mode)
        .squeeze(-2);
  }));
}

// The backward op of stock's own autograd function, which takes no indices.
StatusOr<at::Tensor> xla_max_pool2d_backward(const Call& call, const at::Tensor& grad_output,
                                             const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                       FillAndCheckPoolNdInputs(Pool::kMax, 2, input, WindowArgs(call)));
  TXS_RETURN_IF_ERROR(CheckGradOutput(grad_output, input, geometry));
  if (OnlyStockCanLower(call, input) || !IsAccelerator(call.target())) TXS_RETURN(call.Stock());
  TXS_RETURN(Lower(call, "searching_max_pool_backward", geometry, {grad_output, input}));
}

const Export kFunctions = {
    TXS_METHOD(max_pool1d),
    Method<max_pool_nd<2>>("max_pool2d"),
    Method<max_pool_nd<3>>("max_pool3d"),
    TXS_CHECK(max_pool1d_with_indices),
    Method<max_pool_with_indices<2>>("max_pool2d_with_indices"),
    Method<max_pool_with_indices<3>>("max_pool3d_with_indices"),
    Method<max_pool_nd_backward<2>>("max_pool2d_backward"),
    Method<max_pool_nd_backward<3>>("max_pool3d_backward"),
    TXS_METHOD(xla_max_pool2d_backward),
};

}  // namespace
}  // namespace txs
