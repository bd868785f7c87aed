// Works out a call's target: the compiler that will get its graph. See base/target.h.
#include <atomic>

#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

thread_local std::optional<Target> exporting;

}  // namespace

Target python::Hardware() {
  // A static's initializer must not call Python: its lock could deadlock with the GIL.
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
  module.def("current_target", python::CurrentTarget);
  module.def("current_export", [] { return exporting; });
  module.def("set_export", [](std::optional<Target> target) { exporting = target; });
}

}  // namespace txs
