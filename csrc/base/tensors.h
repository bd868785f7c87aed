// Rules on tensors that many ops share. `name` is the argument's name as the user knows it.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "base/format.h"
#include "base/target.h"
#include "status/macros.h"

namespace txs {

// Whether a size is only bounded, as after nonzero() with XLA_EXPERIMENTAL set.
bool IsDynamic(const at::Tensor& tensor);

bool IsEmpty(const at::Tensor& tensor);

// The sizes, with the bound standing for each dynamic one.
at::DimVector UpperBounds(const at::Tensor& tensor);

// A double cannot overflow, as an integer could.
double BytesOf(at::ScalarType dtype, at::IntArrayRef sizes);

Status CheckOnXla(std::string_view name, const at::Tensor& tensor);
Status CheckDimInRange(std::string_view name, int64_t dim, const at::Tensor& tensor);
Status CheckRank(std::string_view name, const at::Tensor& tensor, int64_t rank);
// Complex dtypes count as floating-point.
Status CheckFloating(Builtin builtin, std::string_view name, const at::Tensor& tensor);
Status CheckShape(std::string_view name, const at::Tensor& tensor, at::IntArrayRef sizes);
Status CheckDtype(std::string_view name, const at::Tensor& tensor, at::ScalarType dtype);

// For operands that stock hands to XLA as they are, so that a mismatch fails at the sync. Only the
// CPU compiler is known to refuse a mix of floating-point types, so accelerators may try one.
Status CheckSameType(std::string_view name, const at::Tensor& tensor, std::string_view other_name,
                     const at::Tensor& other);
// The same, where XLA objects to a mix of floating-point types alone.
Status CheckSamePrecision(std::string_view name, const at::Tensor& tensor,
                          std::string_view other_name, const at::Tensor& other);

// Checks that a tensor of this description can exist: no negative size, and no overflow.
Status CheckAllocatable(std::string_view name, at::ScalarType dtype, at::IntArrayRef sizes);
// Stock allocates a fallback's result on the host, and so refuses an absurd size at the call. In a
// graph, it would fail the sync and take the other tensors with it.
Status CheckFitsInMemory(Target target, at::ScalarType dtype, at::IntArrayRef sizes);

}  // namespace txs
