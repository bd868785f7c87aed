#include <ATen/ops/view_copy.h>
#include <c10/util/accumulate.h>

#include "base/functions.h"
#include "base/tensors.h"
#include "tensor_methods/lower.h"

namespace txs {
namespace {

StatusOr<PoolGeometry> CheckUnpool(int64_t spatial_rank, const at::Tensor& input,
                                   const at::Tensor& indices, at::IntArrayRef output_size) {
  TXS_RETURN_IF_ERROR(CheckOnXla("input", input));
  TXS_ASSIGN_OR_RETURN(PoolGeometry geometry,
                       CheckResizedPoolInputs(spatial_rank, input, output_size, 1));
  TXS_RETURN_IF_ERROR(CheckIndices(indices, geometry.input_shape));
  TXS_RETURN_IF_ERROR(CheckPoolDtype(Pool::kMax, input));
  return geometry;
}

// F.max_unpool1d appends a dimension in Python, so its errors are worded again without it.
Status max_unpool1d(const at::Tensor& input, const at::Tensor& indices,
                    at::IntArrayRef output_size) {
  TXS_ASSIGN_OR_RETURN(const TensorPair written, Catching([&] {
                         return TensorPair(input.squeeze(-1), indices.squeeze(-1));
                       }));
  TXS_RETURN(CheckUnpool(1, std::get<0>(written), std::get<1>(written),
                         output_size.slice(0, output_size.size() - 1))
                 .status());
}

// An accelerator's scatter has no order, so values that CPU overwrites become zeros, and all are
// added. Stock's scatter then picks the form that suits the device, as in its own unpooling.
StatusOr<at::Tensor> UnpoolByAdding(const Call& call, const PoolGeometry& geometry,
                                    const at::Tensor& input, const at::Tensor& indices) {
  TXS_ASSIGN_OR_RETURN(const TensorPair writes,
                       Lower<TensorPair>(call, "last_writes", geometry, {input, indices}));
  TXS_RETURN(Catching([&] {
    const auto& [values, positions] = writes;
    at::DimVector planes(values.sizes());
    planes.back() = c10::multiply_integers(geometry.output_size());
    const at::Tensor sums = values.new_zeros(planes).scatter_add(-1, positions, values);
    return at::view_copy(sums, geometry.output_shape);
  }));
}

StatusOr<at::Tensor> max_unpool_nd(const Call& call, int64_t spatial_rank, const at::Tensor& input,
                                   const at::Tensor& indices, at::IntArrayRef output_size) {
  auto checked = CheckUnpool(spatial_rank, input, indices, output_size);
  if (!checked.ok() && python::CallingFunctional() == "max_unpool1d") {
    TXS_RETURN_IF_ERROR(max_unpool1d(input, indices, output_size));
  }
  TXS_ASSIGN_OR_RETURN(const PoolGeometry geometry, std::move(checked));
  const bool stock_accepts = input.dim() == spatial_rank + 2 && !geometry.empty();
  if (OnlyStockCanLower(call, input) || (IsExport(call.target()) && stock_accepts))
    TXS_RETURN(call.Stock());
  if (IsAccelerator(call.target()) && !geometry.empty() && input.numel() > 0)
    TXS_RETURN(UnpoolByAdding(call, geometry, input, indices));
  TXS_RETURN(Lower(call, "max_unpool", geometry, {input, indices}));
}

StatusOr<at::Tensor> max_unpool2d(const Call& call, const at::Tensor& input,
                                  const at::Tensor& indices, at::IntArrayRef output_size) {
  TXS_RETURN(max_unpool_nd(call, 2, input, indices, output_size));
}

StatusOr<at::Tensor> max_unpool3d(const Call& call, const at::Tensor& input,
                                  const at::Tensor& indices, at::IntArrayRef output_size,
                                  at::IntArrayRef stride, at::IntArrayRef padding) {
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(3, "stride", stride));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(3, "padding", padding));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputIsPositive("stride", stride));
  TXS_RETURN(max_unpool_nd(call, 3, input, indices, output_size));
}

const Export kFunctions = {TXS_METHOD(max_unpool2d), TXS_METHOD(max_unpool3d)};

}  // namespace
}  // namespace txs
