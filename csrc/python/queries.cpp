// The functions of base/python.h and dispatch/python.h that only call their Python callback.
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {

std::string python::XlaType(const at::Tensor& tensor) {
  const InPython gil;
  return Callback("xla_shape")(tensor, "")["type"].cast<std::string>();
}

std::vector<int64_t> python::Bounds(const at::Tensor& tensor) {
  const InPython gil;
  return Callback("xla_shape")(tensor, "")["sizes"].cast<std::vector<int64_t>>();
}

bool python::IsInScan() { return CallPython<bool>("is_in_scan"); }

StatusOr<bool> python::HasChannelsLast(const at::Tensor& tensor) {
  return Catching([&] { return CallPython<bool>("has_channels_last", tensor); });
}

StatusOr<bool> python::MayCut(const std::vector<at::Tensor>& operands) {
  return Catching([&] { return CallPython<bool>("may_cut", operands); });
}

StatusOr<bool> python::AreComputed(const std::vector<at::Tensor>& operands) {
  return Catching([&] { return CallPython<bool>("are_computed", operands); });
}

bool python::IsCheapToFetch(const std::vector<at::Tensor>& tensors) {
  return CallPython<bool>("is_cheap_to_fetch", tensors);
}

bool python::MayUseHistory() { return CallPython<bool>("may_use_history"); }

Status python::BeforeNewWork(at::Device device, int64_t bytes) {
  return Attempt([&] { CallPython("before_new_work", device, bytes); });
}

StatusOr<int64_t> python::DeviceCount() {
  return Catching([&] { return CallPython<int64_t>("device_count"); });
}

StatusOr<bool> python::ReadsData(const at::Tensor& tensor) {
  return Catching([&] { return CallPython<bool>("reads_data", tensor); });
}

bool python::IsCompiling() { return CallPython<bool>("is_compiling"); }

StatusOr<std::vector<at::Tensor>> python::EagerOperands(std::vector<at::Tensor> operands) {
  if (operands.empty() || !IsAlive()) return operands;
  return Catching([&] { return CallPython<std::vector<at::Tensor>>("eager_operands", operands); });
}

bool python::ChecksValues() { return CallPython<bool>("are_checked"); }

std::string python::CallingFunctional() { return CallPython<std::string>("calling_functional"); }

}  // namespace txs
