// Produces a method's result with one of our lowerings.
#pragma once

#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/function.h>

#include "base/arguments.h"
#include "base/functions.h"
#include "base/python.h"
#include "base/tensors.h"
#include "base/window.h"

namespace txs {

// Whether to pool with the channels last, which spares two transposes beside a convolution.
inline StatusOr<bool> PoolsChannelsLast(const Call& call, const PoolGeometry& geometry) {
  constexpr int64_t kFewestChannels = 8, kFewestElements = 1 << 16;
  const at::Tensor& input = call.args()[call.traits().is_backward ? 1 : 0].toTensor();
  const bool may_gain = call.target() == Target::kCpu && input.is_xla() &&
                        input.dim() == geometry.spatial_rank + 2 &&
                        geometry.input_shape[1] >= kFewestChannels &&
                        c10::multiply_integers(geometry.input_shape) >= kFewestElements;
  if (!may_gain) return false;
  TXS_RETURN(python::HasChannelsLast(input));
}

// The values have the dtype of the first operand; a second result is the indices.
template <typename Result = at::Tensor>
StatusOr<Result> Lower(const Call& call, std::string_view lowering, const PoolGeometry& geometry,
                       at::TensorList operands) {
  constexpr bool kHasIndices = std::is_same_v<Result, TensorPair>;
  c10::SmallVector<at::ScalarType, 2> dtypes = {operands[0].scalar_type()};
  if (kHasIndices) dtypes.push_back(at::kLong);
  TXS_ASSIGN_OR_RETURN(const bool channels_last, PoolsChannelsLast(call, geometry));
  const std::string name = std::string(channels_last ? "channels_last_" : "").append(lowering);
  TXS_ASSIGN_OR_RETURN(auto results,
                       python::Emit(call.target(), name, operands, dtypes, &geometry));
  call.Count();
  if constexpr (kHasIndices) {
    return TensorPair(std::move(results[0]), std::move(results[1]));
  } else {
    return std::move(results[0]);
  }
}

// The same, for a call that stock sends to the CPU. It still goes there if the graph is to be cut.
template <typename Result = at::Tensor>
StatusOr<Result> LowerFallback(const Call& call, std::string_view lowering,
                               const PoolGeometry& geometry, at::TensorList operands) {
  const at::ScalarType dtype = operands[0].scalar_type();
  TXS_RETURN_IF_ERROR(CheckFitsInMemory(call.target(), dtype, geometry.output_shape));
  // CPU has no kernel for most other dtypes, and nothing to compute for an empty result.
  if (!at::isFloatingType(dtype) || geometry.empty()) {
    TXS_RETURN(Lower<Result>(call, lowering, geometry, operands));
  }
  const auto lower = [&]() -> StatusOr<torch::jit::Stack> {
    TXS_ASSIGN_OR_RETURN(Result result, Lower<Result>(call, lowering, geometry, operands));
    return boxing::Box(std::move(result));
  };
  const auto& shape = call.traits().is_backward ? geometry.input_shape : geometry.output_shape;
  TXS_ASSIGN_OR_RETURN(torch::jit::Stack results, call.LowerOrCut(shape, lower));
  return ResultOf<Result>(std::move(results));
}

// Our lowerings are built for fixed sizes.
inline bool OnlyStockCanLower(const Call& call, const at::Tensor& input) {
  return IsDynamic(input) || call.target() == Target::kDynamicExport;
}

// An export takes the maxima from stock if it can. Our indices stay only if the program uses them.
inline StatusOr<TensorPair> LowerWithIndices(const Call& call, std::string_view lowering,
                                             const PoolGeometry& geometry, const at::Tensor& input,
                                             bool stock_has_values, bool stock_falls_back) {
  if (stock_falls_back) TXS_RETURN(LowerFallback<TensorPair>(call, lowering, geometry, input));
  TXS_ASSIGN_OR_RETURN(TensorPair results, Lower<TensorPair>(call, lowering, geometry, input));
  if (stock_has_values && IsExport(call.target())) {
    TXS_ASSIGN_OR_RETURN(std::get<0>(results), call.Stock());
  }
  return results;
}

// Whether a backward's indices are those of its forward, and so lie in their own windows. A
// program that calls the op itself may pass any. torch.compile hides the caller: an accelerator
// then assumes autograd, as stock always does.
inline bool HasOwnIndices(const Call& call, std::string_view autograd_node) {
  const auto node = torch::autograd::get_current_node();
  if (node != nullptr && node->name() == autograd_node) return true;
  return IsAccelerator(call.target()) && python::IsCompiling();
}

// Whether stock's sums in this dtype are as exact as CPU's, which widens the narrow ones.
inline bool SumsExactly(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kDouble || c10::isComplexType(dtype);
}

inline bool IsNarrowFloat(at::ScalarType dtype) {
  return dtype == at::kBFloat16 || dtype == at::kHalf;
}

// Runs stock's averaging on `args`, in f32 if their dtype is narrower.
inline StatusOr<at::Tensor> StockAverage(const Call& call, torch::jit::Stack args) {
  const at::ScalarType dtype = args[0].toTensor().scalar_type();
  return Catching([&] {
    if (!IsNarrowFloat(dtype)) return call.RunStockOrThrow(args)[0].toTensor();
    for (c10::IValue& arg : args) {
      arg = MapTensors(arg, [](const at::Tensor& tensor) { return tensor.to(at::kFloat); });
    }
    return call.RunStockOrThrow(args)[0].toTensor().to(dtype);
  });
}

}  // namespace txs
