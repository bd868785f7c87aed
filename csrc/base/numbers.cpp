#include "base/numbers.h"

#include <ATen/EmptyTensor.h>

#include "base/history.h"
#include "base/python.h"
#include "base/tensors.h"

namespace txs {

bool TakesNumbers(const Call& call, const at::Tensor& tensor) {
  if (IsExport(call.target()) || !tensor.is_xla() || IsDynamic(tensor) || IsEmpty(tensor)) {
    return false;
  }
  const at::IntArrayRef sizes = tensor.sizes();
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size >= 1 << 30; })) {
    return false;
  }
  const at::ScalarType dtype = tensor.scalar_type();
  return !c10::isFloat8Type(dtype) && !c10::isBarebonesUnsignedType(dtype);
}

StatusOr<bool> HasChanged(const at::Tensor& tensor, at::IntArrayRef options,
                          at::IntArrayRef value) {
  CacheKey call;
  call.Add(tensor.device().index()).Add(static_cast<int64_t>(tensor.scalar_type()));
  call.Add(tensor.sizes()).Add(options);
  return Catching([&] {
    // The partitioner would gather a sharded tensor for an offset that it does not know.
    // Stock holds an int4 under the dtype int8, and its builder has no such type.
    return history::HasChanged(call, CacheKey().Add(value)) && !IsSet("XLA_USE_SPMD") &&
           (tensor.scalar_type() != at::kChar || python::XlaType(tensor) != "s4");
  });
}

at::Tensor Offsets(at::IntArrayRef offsets) {
  const at::Tensor result = at::detail::empty_cpu(static_cast<int64_t>(offsets.size()), at::kInt);
  std::copy(offsets.begin(), offsets.end(), result.mutable_data_ptr<int32_t>());
  return result;
}

}  // namespace txs
