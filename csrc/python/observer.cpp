// Shows each call to the thread's Observer, in torch_xla_status/_debug/observing/observer.py.
#include <ATen/ThreadLocalPythonObjects.h>
#include <torch/csrc/PyInterpreter.h>

#include <atomic>

#include "base/format.h"
#include "base/live_tensors.h"
#include "dispatch/observation.h"
#include "dispatch/python.h"
#include "observe/op_filter.h"
#include "python/above_functionalization.h"

namespace txs {
namespace {

std::atomic<int> observers = 0;

// PyTorch's thread-local store, unlike Python's, follows backward() onto autograd's threads.
using Store = at::impl::ThreadLocalPythonObjects;
const std::string kObserverKey = "torch_xla_status.observer";

struct Observation : c10::SafePyObject {
  Observation(py::object observer, std::shared_ptr<OpFilter> op_filter)
      : SafePyObject(observer.release().ptr(), getPyInterpreter()),
        op_filter(std::move(op_filter)) {}
  const std::shared_ptr<OpFilter> op_filter;
};

const Observation* Current() {
  if (!Store::contains(kObserverKey)) return nullptr;
  return static_cast<const Observation*>(Store::get(kObserverKey).get());
}

py::handle Observer() { return Current() ? Current()->ptr(getPyInterpreter()) : nullptr; }

// Converting a call's arguments to Python is slow, so the observer asks for them by returning a
// function. For most ops it returns None.
void ShowArguments(py::handle show, const Call& call, const std::vector<at::Tensor>& outputs) {
  if (show.is_none()) return;
  const AboveFunctionalization above(call);
  show(above.Wrap(outputs), above.Arguments(call));
}

std::vector<at::Tensor> InnerTensors(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors = XlaTensorsAmong(values);
  for (at::Tensor& tensor : tensors) tensor = Inner(tensor);
  return tensors;
}

}  // namespace

namespace python {

bool IsObserving() { return observers.load(std::memory_order_relaxed) > 0; }

bool IsToolsOwn() { return IsObserving() && Current() && Current()->op_filter->is_paused; }

Status Announce(const Call& call) {
  if (!Observer() || Current()->op_filter->detail == Detail::kNone) return OkStatus();
  return Attempt([&] {
    const InPython gil;
    ShowArguments(Observer().attr("announce")(FullName(call.schema())), call, {});
  });
}

StatusOr<std::string> Label(const Call& call) {
  if (!Observer() || !Current()->op_filter->labels || Current()->op_filter->is_paused)
    return std::string();
  return Catching([&] {
    const InPython gil;
    return Observer().attr("label")(FullName(call.schema())).cast<std::string>();
  });
}

Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results) {
  const std::vector<at::Tensor> outputs = InnerTensors(results);
  if (!Observer() || Current()->op_filter->is_paused || outputs.empty()) return OkStatus();
  return Attempt([&] {
    const std::shared_ptr<OpFilter> op_filter = Current()->op_filter;
    if (op_filter->call_log.is_on && op_filter->call_log.Add(call)) {
      const InPython gil;
      Observer().attr("note_new_call_sequence")();
    }
    if (op_filter->detail == Detail::kNone) return;
    const double bytes = BytesOfLargest(outputs);
    if (!op_filter->Add(call, bytes)) return;
    const std::vector<at::Tensor> inputs = InnerTensors(call.args());
    const InPython gil;
    const py::object show =
        Observer().attr("observe")(FullName(call.schema()), outputs, inputs, Replay(call), bytes);
    if (show.is_none()) op_filter->MarkLastAsSkippable();
    ShowArguments(show, call, outputs);
  });
}

}  // namespace python

void BindObserver(py::module_& module) {
  py::class_<Replay>(module, "Replay")
      .def_property_readonly("name", [](const Replay& self) { return FullName(self.schema()); })
      .def_property_readonly("is_random", &Replay::IsRandom)
      .def_property_readonly("inputs", &Replay::Inputs)
      .def_property_readonly("options",
                             [](const Replay& self) {
                               py::dict options;
                               for (auto& [name, value] : self.Options())
                                 options[py::str(name)] = torch::jit::toPyObject(std::move(value));
                               return options;
                             })
      .def("__call__", &Replay::operator(), py::call_guard<py::gil_scoped_release>());

  py::class_<LoggedCall>(module, "LoggedCall")
      .def_readonly("path", &LoggedCall::path)
      .def_readonly("replay", &LoggedCall::replay);
  py::class_<Calls>(module, "Calls")
      .def_readonly("signature", &Calls::signature)
      .def_readonly("list", &Calls::list)
      .def_readonly("uploads", &Calls::uploads)
      .def("__len__", [](const Calls& self) { return self.list.size(); });
  py::class_<CallLog>(module, "CallLog")
      .def("switch", &CallLog::Switch)
      .def_readonly("path", &CallLog::path)
      .def("take", &CallLog::Take)
      .def("forget_paths", &CallLog::ForgetPaths);

  py::native_enum<Detail>(module, "Detail", "enum.IntEnum")
      .value("NONE", Detail::kNone)
      .value("BRIEF", Detail::kBrief)
      .value("FULL", Detail::kFull)
      .finalize();
  py::class_<OpFilter, std::shared_ptr<OpFilter>>(module, "OpFilter")
      .def(py::init<>())
      .def_readonly("call_log", &OpFilter::call_log)
      .def_readwrite("detail", &OpFilter::detail)
      .def_readwrite("labels", &OpFilter::labels)
      .def_readwrite("is_paused", &OpFilter::is_paused)
      .def_readwrite("length", &OpFilter::length)
      .def("mark_as_run", &OpFilter::MarkAsRun)
      .def("clear", &OpFilter::Clear);

  module.def("is_observing", python::IsObserving);
  module.def("observed_depth", ObservedDepth);
  module.def("observed_call", ObservedCall);
  module.def("get_observer", []() -> py::object {
    return Observer() ? py::reinterpret_borrow<py::object>(Observer()) : py::none();
  });
  module.def("set_observer", [](py::object observer, std::shared_ptr<OpFilter> op_filter) {
    if (!Observer()) ++observers;
    Store::set(kObserverKey, std::make_shared<Observation>(observer, op_filter));
  });
  module.def("remove_observer", [] {
    if (Observer()) --observers;
    Store::set(kObserverKey, nullptr);
  });
}

}  // namespace txs
