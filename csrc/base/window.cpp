#include "base/window.h"

#include <algorithm>
#include <limits>

#include "base/arguments.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Holds any product of two arguments, so the window arithmetic cannot overflow.
using Wide = __int128;

at::DimVector RepeatIfSingleElement(at::IntArrayRef list, int64_t spatial_rank) {
  return list.size() == 1 ? at::DimVector(spatial_rank, list[0]) : at::DimVector(list);
}

Status CheckPoolRank(int64_t spatial_rank, const at::Tensor& input, Builtin builtin) {
  if (input.dim() == spatial_rank + 1 || input.dim() == spatial_rank + 2) return OkStatus();
  return Status(builtin,
                StrCat("expected `input` to have ", spatial_rank + 1, " or ", spatial_rank + 2,
                       " dimensions, got ", Describe(input), "."),
                Frame::Here());
}

Status CheckNonEmptyFrom(int64_t first_dim, const at::Tensor& input, at::IntArrayRef shape) {
  for (size_t dim = first_dim; dim < shape.size(); ++dim) {
    TXS_REQUIRE(shape[dim] > 0, "expected non-batch dimension ", dim,
                " of `input` to be non-empty, got ", Describe(input), ".");
  }
  return OkStatus();
}

Status CheckFitsInt32(const char* name, at::IntArrayRef list) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  for (const int64_t value : list) {
    TXS_REQUIRE(value <= kLimit, "expected `", name, "` to be at most ", kLimit, ", got ", list,
                ".");
  }
  return OkStatus();
}

Status CheckPadding(const PoolGeometry& geometry) {
  const at::IntArrayRef padding = geometry.padding, kernel = geometry.kernel;
  for (size_t i = 0; i < padding.size(); ++i) {
    TXS_REQUIRE(padding[i] >= 0, "expected `padding` to be non-negative, got ", padding, ".");
    TXS_REQUIRE(padding[i] <= kernel[i] / 2, "expected `padding` ", padding,
                " to be at most half of `kernel_size` ", kernel, ".");
  }
  return OkStatus();
}

int64_t CountWindows(const PoolGeometry& geometry, int64_t axis, bool ceil_mode) {
  const Wide size = geometry.input_size()[axis], stride = geometry.stride[axis];
  const Wide padding = geometry.padding[axis];
  const Wide extent = Wide{geometry.dilation[axis]} * (geometry.kernel[axis] - 1) + 1;
  const Wide room = size + 2 * padding - extent + (ceil_mode ? stride - 1 : 0);
  Wide count = (room >= 0 ? room : room - stride + 1) / stride + 1;
  // The last window must start before the trailing padding.
  if (ceil_mode && (count - 1) * stride >= size + padding) --count;
  return static_cast<int64_t>(std::max<Wide>(count, std::numeric_limits<int64_t>::min()));
}

Status CheckOutputIsLargeEnough(Pool pool, const at::Tensor& input, const PoolGeometry& geometry) {
  const at::IntArrayRef kernel = geometry.kernel, dilation = geometry.dilation;
  for (const int64_t size : geometry.output_size()) {
    TXS_REQUIRE(size > 0, "expected an output size of at least 1, but `input` ", Describe(input),
                " with `kernel_size` ", kernel, ", `stride` ", at::IntArrayRef(geometry.stride),
                geometry.dilated() ? StrCat(", `dilation` ", dilation) : "", " and `padding` ",
                at::IntArrayRef(geometry.padding), " gives ", geometry.output_size(), ".");
  }
  if (pool != Pool::kAvg || geometry.spatial_rank != 3) return OkStatus();
  for (size_t i = 0; i < kernel.size(); ++i) {
    TXS_REQUIRE(geometry.input_size()[i] >= kernel[i], "expected `input` ", Describe(input),
                " to be at least as large as `kernel_size` ", kernel, " before padding.");
  }
  return OkStatus();
}

}  // namespace

WindowArgs::WindowArgs(const Call& call) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    const std::string_view name = call.schema().arguments()[i].name();
    const c10::IValue& arg = call.args()[i];
    if (name == "kernel_size") kernel_size = ToInts(arg);
    if (name == "stride") stride = ToInts(arg);
    if (name == "padding") padding = ToInts(arg);
    if (name == "dilation") dilation = ToInts(arg);
    if (name == "ceil_mode") ceil_mode = arg.toBool();
    if (name == "count_include_pad") count_include_pad = arg.toBool();
    if (name == "divisor_override") divisor_override = arg.toOptional<int64_t>();
  }
}

bool PoolGeometry::empty() const {
  return std::count(output_shape.begin(), output_shape.end(), 0) > 0;
}

bool PoolGeometry::dilated() const {
  return std::any_of(dilation.begin(), dilation.end(), [](int64_t step) { return step != 1; });
}

bool PoolGeometry::kernel_exceeds_input() const {
  constexpr int64_t kMostExcess = 1024;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t excess = kernel[i] - input_size()[i];
    if (excess > 2 * padding[i] || excess > kMostExcess) return true;
  }
  return false;
}

Status CheckPoolNdInputHasSize(int64_t spatial_rank, const char* name, at::IntArrayRef list) {
  TXS_REQUIRE(static_cast<int64_t>(list.size()) == spatial_rank, "expected argument ", name, " ",
              list, " (size: ", list.size(), ") to have size of ", spatial_rank, ".");
  return OkStatus();
}

Status CheckPoolNdInputIsPositive(const char* name, at::IntArrayRef list) {
  for (const int64_t value : list) {
    TXS_REQUIRE(value > 0, "expected `", name, "` to be positive, got ", list, ".");
  }
  return OkStatus();
}

StatusOr<PoolGeometry> FillAndCheckPoolNdInputs(Pool pool, int64_t spatial_rank,
                                                const at::Tensor& input, const WindowArgs& args) {
  PoolGeometry geometry;
  geometry.spatial_rank = spatial_rank;
  geometry.kernel = RepeatIfSingleElement(args.kernel_size, spatial_rank);
  geometry.stride =
      args.stride.empty() ? geometry.kernel : RepeatIfSingleElement(args.stride, spatial_rank);
  geometry.padding = RepeatIfSingleElement(args.padding, spatial_rank);
  geometry.dilation = RepeatIfSingleElement(args.dilation, spatial_rank);
  geometry.count_include_pad = args.count_include_pad;
  geometry.divisor_override = args.divisor_override.value_or(0);

  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(spatial_rank, "kernel_size", geometry.kernel));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(spatial_rank, "stride", geometry.stride));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(spatial_rank, "padding", geometry.padding));
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(spatial_rank, "dilation", geometry.dilation));
  TXS_REQUIRE(args.divisor_override != 0, "expected `divisor_override` to be non-zero, got 0.");

  // CPU's avg_pool2d reads a missing dimension before it checks the rank.
  const bool reads_first = pool == Pool::kAvg && spatial_rank == 2 && input.dim() < 3;
  TXS_RETURN_IF_ERROR(CheckPoolRank(spatial_rank, input,
                                    reads_first ? Builtin::kIndexError : Builtin::kRuntimeError));
  geometry.input_shape = UpperBounds(input);
  const int64_t first_spatial_dim = geometry.input_shape.size() - spatial_rank;
  TXS_RETURN_IF_ERROR(CheckNonEmptyFrom(first_spatial_dim - 1, input, geometry.input_shape));

  // These are the pools whose CPU kernels take 32-bit arguments.
  const bool narrow = spatial_rank == 3 || (spatial_rank == 2 && pool == Pool::kMax);
  for (const auto& [name, list] : {std::pair{"kernel_size", &geometry.kernel},
                                   {"stride", &geometry.stride},
                                   {"dilation", &geometry.dilation}}) {
    TXS_RETURN_IF_ERROR(CheckPoolNdInputIsPositive(name, *list));
    if (narrow) TXS_RETURN_IF_ERROR(CheckFitsInt32(name, *list));
  }
  TXS_RETURN_IF_ERROR(CheckPadding(geometry));

  geometry.output_shape = geometry.input_shape;
  for (int64_t axis = 0; axis < spatial_rank; ++axis) {
    geometry.output_shape[first_spatial_dim + axis] = CountWindows(geometry, axis, args.ceil_mode);
  }
  TXS_RETURN_IF_ERROR(CheckOutputIsLargeEnough(pool, input, geometry));
  TXS_RETURN_IF_ERROR(CheckPoolDtype(pool, input));
  return geometry;
}

StatusOr<PoolGeometry> CheckResizedPoolInputs(int64_t spatial_rank, const at::Tensor& input,
                                              at::IntArrayRef output_size,
                                              int64_t first_nonempty_dim) {
  TXS_RETURN_IF_ERROR(CheckPoolNdInputHasSize(spatial_rank, "output_size", output_size));
  for (const int64_t size : output_size) {
    TXS_REQUIRE(size >= 0, "expected `output_size` to be non-negative, got ", output_size, ".");
  }
  TXS_RETURN_IF_ERROR(CheckPoolRank(spatial_rank, input, Builtin::kRuntimeError));

  PoolGeometry geometry;
  geometry.spatial_rank = spatial_rank;
  geometry.output_shape = geometry.input_shape = UpperBounds(input);
  if (first_nonempty_dim < 0) first_nonempty_dim += input.dim();
  TXS_RETURN_IF_ERROR(CheckNonEmptyFrom(first_nonempty_dim, input, geometry.input_shape));
  std::copy(output_size.begin(), output_size.end(), geometry.output_shape.end() - spatial_rank);
  TXS_RETURN_IF_ERROR(CheckAllocatable("the output", input.scalar_type(), geometry.output_shape));
  return geometry;
}

Status CheckPoolDtype(Pool pool, const at::Tensor& input) {
  if (pool == Pool::kMax) {
    TXS_REQUIRE_AS(kNotImplementedError, !input.is_complex(),
                   "expected `input` to have a real dtype, got ", Describe(input), ".");
  } else {
    TXS_REQUIRE_AS(kNotImplementedError, input.scalar_type() != at::kBool,
                   "expected `input` to have a numeric dtype, got ", Describe(input), ".");
  }
  return OkStatus();
}

Status CheckGradOutput(const at::Tensor& grad_output, const at::Tensor& input,
                       const PoolGeometry& geometry) {
  TXS_RETURN_IF_ERROR(CheckOnXla("grad_output", grad_output));
  TXS_RETURN_IF_ERROR(CheckOnXla("input", input));
  // CPU reads the channel dimension before it checks the rank.
  TXS_REQUIRE_AS(kIndexError, grad_output.dim() >= input.dim() - geometry.spatial_rank,
                 "expected `grad_output` to have ", input.dim(), " dimensions, got ",
                 Describe(grad_output), ".");
  TXS_RETURN_IF_ERROR(CheckShape("grad_output", grad_output, geometry.output_shape));
  TXS_RETURN(CheckDtype("grad_output", grad_output, input.scalar_type()));
}

Status CheckIndices(const at::Tensor& indices, at::IntArrayRef shape) {
  TXS_RETURN_IF_ERROR(CheckOnXla("indices", indices));
  TXS_RETURN_IF_ERROR(CheckDtype("indices", indices, at::kLong));
  TXS_RETURN(CheckShape("indices", indices, shape));
}

}  // namespace txs
