// Shows each call to the thread's recorder, in torch_xla_status/_debug/observing.
#include <ATen/ThreadLocalPythonObjects.h>
#include <torch/csrc/PyInterpreter.h>

#include <atomic>

#include "base/format.h"
#include "base/live_tensors.h"
#include "dispatch/python.h"
#include "dispatch/kernel.h"
#include "python/above_functionalization.h"
#include "observe/op_filter.h"

namespace txs {
namespace {

std::atomic<int> observers = 0;

// PyTorch's thread-local store, unlike Python's, follows backward() onto autograd's threads.
using Store = at::impl::ThreadLocalPythonObjects;
const std::string kObserverKey = "torch_xla_status.observer";

struct Observation : c10::SafePyObject {
  Observation(py::object observer, std::shared_ptr<Tally> tally)
      : SafePyObject(observer.release().ptr(), getPyInterpreter()), tally(std::move(tally)) {}
  const std::shared_ptr<Tally> tally;
};

const Observation* Current() {
  if (!Store::contains(kObserverKey)) return nullptr;
  return static_cast<const Observation*>(Store::get(kObserverKey).get());
}

py::handle Observer() { return Current() ? Current()->ptr(getPyInterpreter()) : nullptr; }

// Most ops are only noted. For the others, the observer returns a function of the whole call.
void ShowArguments(py::handle show, const Call& call, const std::vector<at::Tensor>& outputs) {
  if (show.is_none()) return;
  const AboveFunctionalization above;
  show(above.Wrap(outputs), above.Arguments(call));
}

std::vector<at::Tensor> InnerTensors(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors = XlaTensorsAmong(values);
  for (at::Tensor& tensor : tensors) tensor = Inner(tensor);
  return tensors;
}

}  // namespace

namespace host {

bool IsObserving() { return observers.load(std::memory_order_relaxed) > 0; }

Status Announce(const Call& call) {
  if (!Observer() || Current()->tally->detail == Detail::kNone) return OkStatus();
  return Attempt([&] {
    const InPython python;
    ShowArguments(Observer().attr("announce")(FullName(call.schema())), call, {});
  });
}

StatusOr<std::string> Label(const Call& call) {
  if (!Observer() || !Current()->tally->labels || Current()->tally->is_paused) return std::string();
  return Catching([&] {
    const InPython python;
    return Observer().attr("label")(FullName(call.schema())).cast<std::string>();
  });
}

Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results) {
  const std::vector<at::Tensor> outputs = InnerTensors(results);
  if (!Observer() || Current()->tally->is_paused || outputs.empty()) return OkStatus();
  return Attempt([&] {
    const std::shared_ptr<Tally> tally = Current()->tally;
    if (tally->trace.is_on && tally->trace.Add(call)) {
      const InPython python;
      Observer().attr("note_new_path")();
    }
    if (tally->detail == Detail::kNone) return;
    const double bytes = BytesOfLargest(outputs);
    if (!tally->Add(call, bytes)) return;
    const std::vector<at::Tensor> inputs = InnerTensors(call.args());
    const InPython python;
    const py::object show =
        Observer().attr("observe")(FullName(call.schema()), outputs, inputs, Repeat(call), bytes);
    if (show.is_none()) tally->NoteAsPlain();
    ShowArguments(show, call, outputs);
  });
}

}  // namespace host

void BindRecord(py::module_& module) {
  py::class_<Repeat>(module, "Repeat")
      .def_property_readonly("name", [](const Repeat& self) { return FullName(self.schema()); })
      .def_property_readonly("is_random", &Repeat::IsRandom)
      .def_property_readonly("inputs", &Repeat::Inputs)
      .def_property_readonly("options",
                             [](const Repeat& self) {
                               py::dict options;
                               for (auto& [name, value] : self.Options())
                                 options[py::str(name)] = torch::jit::toPyObject(std::move(value));
                               return options;
                             })
      .def("__call__", &Repeat::operator(), py::call_guard<py::gil_scoped_release>());

  py::class_<TracedCall>(module, "TracedCall")
      .def_readonly("path", &TracedCall::path)
      .def_readonly("repeat", &TracedCall::repeat);
  py::class_<Calls>(module, "Calls")
      .def_readonly("signature", &Calls::signature)
      .def_readonly("list", &Calls::list)
      .def_readonly("uploads", &Calls::uploads)
      .def("__len__", [](const Calls& self) { return self.list.size(); });
  py::class_<Trace>(module, "Trace")
      .def("switch", &Trace::Switch)
      .def_readonly("path", &Trace::path)
      .def("take", &Trace::Take)
      .def("forget_paths", &Trace::ForgetPaths);

  py::native_enum<Detail>(module, "Detail", "enum.IntEnum")
      .value("NONE", Detail::kNone)
      .value("BRIEF", Detail::kBrief)
      .value("FULL", Detail::kFull)
      .finalize();
  py::class_<Tally, std::shared_ptr<Tally>>(module, "Tally")
      .def(py::init<>())
      .def_readonly("trace", &Tally::trace)
      .def_readwrite("detail", &Tally::detail)
      .def_readwrite("labels", &Tally::labels)
      .def_readwrite("is_paused", &Tally::is_paused)
      .def_readwrite("length", &Tally::length)
      .def("confirm", &Tally::Confirm)
      .def("clear", &Tally::Clear);

  module.def("observed_depth", ObservedDepth);
  module.def("observed_call", ObservedCall);
  module.def("get_observer", []() -> py::object {
    return Observer() ? py::reinterpret_borrow<py::object>(Observer()) : py::none();
  });
  module.def("set_observer", [](py::object observer, std::shared_ptr<Tally> tally) {
    if (!Observer()) ++observers;
    Store::set(kObserverKey, std::make_shared<Observation>(observer, tally));
  });
  module.def("remove_observer", [] {
    if (Observer()) --observers;
    Store::set(kObserverKey, nullptr);
  });
}

}  // namespace txs
