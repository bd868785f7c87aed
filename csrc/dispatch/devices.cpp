#include "dispatch/devices.h"

#include <atomic>

#include "base/arguments.h"
#include "base/tensors.h"
#include "dispatch/python.h"

namespace txs {

Status CheckDeviceExists(at::Device device) {
  static std::atomic<int64_t> known = 1;
  if (!device.is_xla() || device.index() < known) return OkStatus();
  TXS_ASSIGN_OR_RETURN(const int64_t count, python::DeviceCount());
  known = count;
  TXS_REQUIRE_AS(kIndexError, device.index() < count, "expected a device index in range [0, ",
                 count - 1, "], got ", device, ".");
  return OkStatus();
}

Status CheckDevicesOfArguments(c10::ArrayRef<c10::IValue> args, bool may_mix) {
  for (const c10::IValue& arg : args) {
    if (arg.isDevice()) TXS_RETURN_IF_ERROR(CheckDeviceExists(arg.toDevice()));
  }
  std::optional<at::Device> first;
  std::vector<at::Tensor> others;
  ForEachTensor(args, [&](const at::Tensor& tensor) {
    if (may_mix || !tensor.is_xla()) return;
    if (!first) first = tensor.device();
    if (tensor.device() != *first) others.push_back(tensor);
  });
  for (const at::Tensor& other : others) {
    // A tensor that is made of constants alone can join any device's graph.
    TXS_ASSIGN_OR_RETURN(const bool reads_data, python::ReadsData(other));
    TXS_REQUIRE(!reads_data, "expected all tensors to be on one device, got one on ", *first,
                " and ", Describe(other), " on ", other.device(), ".");
  }
  return OkStatus();
}

}  // namespace txs
