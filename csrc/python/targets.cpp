// What is known of the device, and of who compiles for it.
#include <atomic>

#include "base/format.h"
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

thread_local std::optional<Target> exporting;

// torch_xla reads such a variable as "true" or a number.
bool IsSet(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr && (value == std::string_view("true") || std::atoi(value) != 0);
}

}  // namespace

Target python::Hardware() {
  // Python cannot be its initializer, whose lock could deadlock with the GIL.
  static std::atomic<Target> known = Target();
  if (known == Target()) known = CallPython<Target>("hardware");
  return known;
}

Target python::CurrentTarget() {
  if (exporting) return *exporting;
  const Target hardware = Hardware();
  // use_spmd() sets the variable, and may do so once the device is in use.
  return hardware == Target::kCpu && IsSet("XLA_USE_SPMD") ? Target::kSpmdCpus : hardware;
}

std::string python::XlaType(const at::Tensor& tensor) {
  const InPython gil;
  return Callback("xla_shape")(tensor, "")["type"].cast<std::string>();
}

std::vector<int64_t> python::Bounds(const at::Tensor& tensor) {
  const InPython gil;
  return Callback("xla_shape")(tensor, "")["sizes"].cast<std::vector<int64_t>>();
}

bool python::NarrowsLongs() {
  static const bool narrows = IsSet("XLA_USE_32BIT_LONG");  // torch_xla reads it once too.
  return narrows;
}

bool python::Functionalizes() {
  static const bool is_off = IsSet("XLA_DISABLE_FUNCTIONALIZATION");
  return !is_off;
}

void BindTargets(py::module_& module) {
  py::native_enum<Target>(module, "Target", "enum.IntEnum")
      .value("CPU", Target::kCpu)
      .value("SPMD_CPUS", Target::kSpmdCpus)
      .value("TPU", Target::kTpu)
      .value("NEURON", Target::kNeuron)
      .value("OTHER_ACCELERATOR", Target::kOtherAccelerator)
      .value("EXPORT", Target::kExport)
      .value("DYNAMIC_EXPORT", Target::kDynamicExport)
      .finalize();
  module.def("describe", [](const at::Tensor& tensor) { return Describe(tensor); });
  module.def("current_target", python::CurrentTarget);
  module.def("current_export", [] { return exporting; });
  module.def("set_export", [](std::optional<Target> target) { exporting = target; });
}

}  // namespace txs
