// Each check of checks/collectives.h, as a function that takes the op's name first, and raises.
#include "checks/collectives.h"
#include "dispatch/devices.h"
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

template <typename... Args>
auto Raising(Status (*check)(Args...)) {
  return [check](const std::string& op, Args... args) {
    if (Status status = check(args...); !status.ok()) {
      python::Raise(op, std::move(status), /*is_dispatched=*/false);
    }
  };
}

}  // namespace

void BindCollectives(py::module_& module) {
  module.def("check_operands", Raising(check_operands));
  module.def("check_reduction", Raising(check_reduction));
  module.def("check_groups", Raising(check_groups));
  module.def("check_pairs", Raising(check_pairs));
  module.def("check_rank", Raising(check_rank));
  module.def("check_count", Raising(check_count));
  module.def("check_dim", Raising(check_dim));
  module.def("check_output", Raising(check_output));
  module.def("check_spmd", Raising(check_spmd));
  module.def("check_minibatch", Raising(check_minibatch));
  module.def("check_device", Raising(CheckDeviceExists));
}

}  // namespace txs
