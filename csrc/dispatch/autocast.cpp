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

void AutocastBatchNorm(Slot& slot, c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  const auto argument = [&](const char* name) -> c10::IValue& {
    return torch::jit::peek(stack, *slot.schema.argumentIndexWithName(name),
                            slot.schema.arguments().size());
  };
  std::vector<std::pair<at::Tensor, at::Tensor>> copies;
  for (const char* name : {"running_mean", "running_var"}) {
    argument(name) = MapTensors(argument(name), [&](const at::Tensor& statistic) {
      const bool is_copied = statistic.is_xla() && argument("training").toBool() &&
                             at::isReducedFloatingType(statistic.scalar_type());
      return is_copied ? copies.emplace_back(statistic, statistic.to(at::kFloat)).second
                       : statistic;
    });
  }
  slot.RunStock(keys, stack);
  // As on CPU, the update leaves their versions alone.
  for (const auto& [statistic, copy] : copies) statistic.variable_data().copy_(copy);
}

}  // namespace txs
