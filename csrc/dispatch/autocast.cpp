#include "dispatch/autocast.h"

#include "base/arguments.h"

namespace at::autocast {
// Its header includes every op of ATen, which is slow to compile.
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
TORCH_API Tensor cached_cast(at::ScalarType to_type, const Tensor& arg,
                             c10::DeviceType device_type);
}  // namespace at::autocast

namespace txs {

void Autocast(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  const at::ScalarType dtype = at::autocast::get_autocast_dtype(at::kXLA);
  for (auto arg = stack.end() - op.schema().arguments().size(); arg != stack.end(); ++arg) {
    *arg = MapTensors(*arg, [&](const at::Tensor& tensor) {
      return at::autocast::cached_cast(dtype, tensor, at::kXLA);
    });
  }
  // Autocast stays on for the ops that this one is made of, as on stock.
  op.redispatchBoxed(keys.remove(c10::DispatchKey::AutocastXLA), &stack);
}

}  // namespace txs
