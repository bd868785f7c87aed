// The rules of pooling, and the geometry that valid arguments describe.
#pragma once

#include "base/call.h"

namespace txs {

enum class Pool { kAvg, kMax };

// The window arguments as the user passed them.
struct WindowArgs {
  explicit WindowArgs(const Call& call);

  at::DimVector kernel_size, stride, padding;
  at::DimVector dilation = {1};  // Max pooling only.
  bool ceil_mode = false;
  bool count_include_pad = true;                           // Average pooling only.
  std::optional<int64_t> divisor_override = std::nullopt;  // Average pooling only.
};

// Everything that a lowering depends on, besides its operands' types.
struct PoolGeometry {
  int64_t spatial_rank = 0;
  // Whole shapes, with batch and channels.
  at::DimVector input_shape, output_shape;
  // One element for each spatial dimension. Adaptive pooling and unpooling leave them empty.
  at::DimVector kernel, stride, padding, dilation;
  bool count_include_pad = true;
  int64_t divisor_override = 0;  // 0 for none.

  at::IntArrayRef input_size() const { return Spatial(input_shape); }
  at::IntArrayRef output_size() const { return Spatial(output_shape); }
  bool empty() const;
  bool dilated() const;
  // Whether ceil_mode admitted a window that is larger than the padded input, or a window is
  // nearly all padding, which stock would allocate.
  bool kernel_exceeds_input() const;

 private:
  at::IntArrayRef Spatial(at::IntArrayRef shape) const {
    return shape.slice(shape.size() - spatial_rank);
  }
};

StatusOr<PoolGeometry> FillAndCheckPoolNdInputs(Pool pool, int64_t spatial_rank,
                                                const at::Tensor& input, const WindowArgs& args);

// For adaptive pooling and unpooling, which are told their output size. Dimensions of `input`
// from `first_nonempty_dim` on must not be empty; a negative one counts from the end.
StatusOr<PoolGeometry> CheckResizedPoolInputs(int64_t spatial_rank, const at::Tensor& input,
                                              at::IntArrayRef output_size,
                                              int64_t first_nonempty_dim);

Status CheckPoolNdInputHasSize(int64_t spatial_rank, const char* name, at::IntArrayRef list);
Status CheckPoolNdInputIsPositive(const char* name, at::IntArrayRef list);
Status CheckPoolDtype(Pool pool, const at::Tensor& input);
Status CheckGradOutput(const at::Tensor& grad_output, const at::Tensor& input,
                       const PoolGeometry& geometry);
Status CheckIndices(const at::Tensor& indices, at::IntArrayRef shape);

}  // namespace txs
