// Finds the op at which a step begins, and stores tensors' values from before it. See Note [Undoing
// a step].
#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include "base/arguments.h"
#include "base/live_tensors.h"
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

thread_local bool has_used_the_device = false, awaits_a_step = true;
thread_local uint64_t autograd_nodes = 0;  // How many this thread had made at its last op.
thread_local bool is_recorded = false;     // Whether autograd has recorded that op.
// The last thread to make an op outside a backward pass. A later thread may get its address, so a
// thread also says when it makes its first.
std::atomic<const void*> last_thread = nullptr;
thread_local bool has_made_an_op = false;

bool IsInBackward() { return torch::autograd::get_current_node() != nullptr; }

}  // namespace

void python::NoteUseOfDevice() {
  if (!std::exchange(has_used_the_device, true) && IsAlive()) CallPython("note_use_of_device");
}

void python::BeforeOp(c10::ArrayRef<c10::IValue> args) {
  NoteUseOfDevice();
  if ((last_thread != &has_made_an_op || !has_made_an_op) && !IsInBackward() && IsAlive()) {
    last_thread = &has_made_an_op;
    has_made_an_op = true;
    CallPython("note_change_of_thread");
  }
  // Autograd makes an op's node before the op comes here.
  const uint64_t now = at::sequence_number::peek();
  is_recorded = std::exchange(autograd_nodes, now) != now && at::GradMode::is_enabled();
  if (!is_recorded || !awaits_a_step || !IsAlive()) return;
  const std::vector<at::Tensor> operands = XlaTensorsAmong(args);
  if (operands.empty() || !IsTracked(operands[0])) return;
  awaits_a_step = false;
  CallPython("begin_step", operands[0].device());
}

bool python::IsInTraining() { return is_recorded || IsInBackward(); }

void BindSteps(py::module_& module) {
  module.def("watch_for_next_step", [] { awaits_a_step = true; });
  module.def("value_before_step", [](const at::Tensor& tensor) {
    return FindFacts(tensor) != nullptr ? FindFacts(tensor)->value_before_step : at::Tensor();
  });
  module.def("set_value_before_step",
             [](const at::Tensor& tensor, const at::Tensor& value_before_step) {
               if (const auto facts = MakeFacts(tensor))
                 facts->value_before_step = value_before_step;
             });
  module.def("forget_values_before_step", [](c10::DeviceIndex device) {
    for (const at::Tensor& tensor : LiveTensors(device, 0)) {
      if (TensorFacts* const facts = FindFacts(tensor)) facts->value_before_step.reset();
    }
  });
}

}  // namespace txs
