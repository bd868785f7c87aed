// Python code that runs ops of its own from inside a kernel: corrections, and checked().
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/ThreadLocalPythonObjects.h>
#include <ATen/record_function.h>
#include <torch/csrc/PyInterpreter.h>

#include <atomic>

#include "base/arguments.h"
#include "base/tensors.h"
#include "dispatch/host.h"
#include "dispatch/kernel.h"
#include "dispatch/verdict.h"
#include "python/python.h"
#include "record/repeat.h"
#include "record/tally.h"

namespace torch::jit {
// Its header takes half a minute to compile.
TORCH_PYTHON_API pybind11::object toPyObject(c10::IValue value);
TORCH_PYTHON_API c10::IValue toIValue(pybind11::handle object, const c10::TypePtr& type,
                                      std::optional<int32_t> size);
}  // namespace torch::jit

namespace txs {
namespace {

namespace functional = at::functionalization::impl;
using torch::jit::Stack;

std::atomic<int> observers = 0;

// Below functionalization, views and in-place ops do not work on xla tensors. For as long as this
// lives they do, on the tensors that it has wrapped. Autocast and the profiler stay out.
class AboveFunctionalization {
 public:
  explicit AboveFunctionalization(bool with_autograd = false)
      : keys_(outer_.included_,
              outer_.excluded_.remove(c10::DispatchKey::Functionalize) | c10::default_excluded_set |
                  (with_autograd ? c10::DispatchKeySet() : c10::autograd_dispatch_keyset)) {}

  py::tuple Arguments(const Call& call) const {
    const auto& parameters = call.schema().arguments();
    py::tuple converted(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const c10::IValue& arg = call.args()[i];
      converted[i] = arg.isInt() && IsDtype(parameters[i])
                         ? py::cast(arg.toScalarType())
                         : torch::jit::toPyObject(
                               MapTensors(arg, [&](const at::Tensor& t) { return Wrap(t); }));
    }
    return converted;
  }

  // `changed` has new arguments, by their names in the schema.
  std::vector<at::Tensor> RunStock(const Call& call, const py::dict& changed) const {
    Stack args = call.args().vec();
    for (const auto [name, value] : changed) {
      const int position = call.schema().argumentIndexWithName(name.cast<std::string>()).value();
      const c10::TypePtr& type = call.schema().arguments()[position].real_type();
      args[position] = MapTensors(torch::jit::toIValue(value, type, std::nullopt),
                                  [&](const at::Tensor& t) { return Unwrap(t); });
    }
    const Stack stack = [&] {
      const c10::impl::ForceDispatchKeyGuard below(outer_);
      const py::gil_scoped_release no_gil;  // Stock's kernel may wait for the device.
      return call.RunStockOrThrow(args);
    }();
    std::vector<at::Tensor> results;
    for (const c10::IValue& result : stack) results.push_back(Wrap(result.toTensor()));
    return results;
  }

  std::vector<at::Tensor> Wrap(std::vector<at::Tensor> tensors) const {
    for (at::Tensor& tensor : tensors) tensor = Wrap(tensor);
    return tensors;
  }

  c10::IValue Result(py::handle result) const {
    if (result.is_none()) return at::Tensor();
    if (py::isinstance<py::list>(result)) {
      c10::List<at::Tensor> tensors;
      for (const py::handle element : result) tensors.push_back(Result(element).toTensor());
      return tensors;
    }
    return Unwrap(result.cast<at::Tensor>());
  }

 private:
  at::Tensor Unwrap(const at::Tensor& tensor) const {
    if (!was_below_ || !functional::isFunctionalTensor(tensor)) return tensor;
    functional::sync(tensor);
    return functional::from_functional_tensor(tensor);
  }

  at::Tensor Wrap(const at::Tensor& tensor) const {
    const bool bare = was_below_ && tensor.is_xla() && !functional::isFunctionalTensor(tensor);
    return bare ? functional::to_functional_tensor(tensor) : tensor;
  }

  const at::DisableRecordFunctionGuard no_profiler_;
  const c10::impl::LocalDispatchKeySet outer_ = c10::impl::tls_local_dispatch_key_set();
  const bool was_below_ = outer_.excluded_.has(c10::DispatchKey::Functionalize);
  const c10::impl::ForceDispatchKeyGuard keys_;
};

std::string FullName(const c10::FunctionSchema& schema) {
  return c10::toString(schema.operator_name());
}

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

at::Tensor Inner(const at::Tensor& tensor) {
  return functional::isFunctionalTensor(tensor) ? functional::from_functional_tensor(tensor)
                                                : tensor;
}

// Most ops are only noted. For the others, the observer returns a function of the whole call.
void ShowArguments(py::handle show, const Call& call, const std::vector<at::Tensor>& outputs) {
  if (show.is_none()) return;
  const AboveFunctionalization above;
  show(above.Wrap(outputs), above.Arguments(call));
}

std::vector<at::Tensor> XlaTensorsIn(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  ForEachTensor(values, [&](const at::Tensor& tensor) {
    if (tensor.is_xla()) tensors.push_back(Inner(tensor));
  });
  return tensors;
}

// Calls a method of the op's record, which returns None to decline.
StatusOr<std::optional<Stack>> CallRecord(const char* method, const Call& call,
                                          const Verdict& verdict, bool with_autograd) {
  return Catching([&]() -> std::optional<Stack> {
    const InPython python;
    const py::object function = Hook("record_of")(FullName(call.schema())).attr(method);
    const AboveFunctionalization above(with_autograd);
    const auto stock = [&](const py::dict& changed) {
      return py::cast(above.RunStock(call, changed));
    };
    const py::object result = function(Callback{stock}, verdict.dtype, above.Arguments(call));
    if (result.is_none()) return std::nullopt;
    if (!py::isinstance<py::tuple>(result)) return Stack{above.Result(result)};
    Stack results;
    for (const py::handle element : result) results.push_back(above.Result(element));
    return results;
  });
}

}  // namespace

namespace host {

StatusOr<std::optional<Stack>> Correct(const Call& call, const Verdict& verdict, bool at_entry) {
  return CallRecord("correct", call, verdict, at_entry);
}

StatusOr<std::optional<Stack>> Lower(const Call& call, const Verdict& verdict) {
  return CallRecord("lower", call, verdict, /*with_autograd=*/false);
}

bool IsObserving() { return observers.load(std::memory_order_relaxed) > 0; }

Status Announce(const Call& call) {
  if (!Observer() || !Current()->tally->is_on) return OkStatus();
  auto announced = Catching([&] {
    const InPython python;
    ShowArguments(Observer().attr("announce")(FullName(call.schema())), call, {});
    return true;
  });
  return std::move(announced).status();
}

Status Observe(const Call& call, c10::ArrayRef<c10::IValue> results, bool at_entry) {
  const std::vector<at::Tensor> outputs = XlaTensorsIn(results);
  if (!Observer() || Current()->tally->is_paused || outputs.empty()) return OkStatus();
  auto observed = Catching([&] {
    const std::shared_ptr<Tally> tally = Current()->tally;
    if (tally->trace.is_on && tally->trace.Add(call)) {
      const InPython python;
      Observer().attr("note_new_path")();
    }
    if (!tally->is_on) return true;
    double bytes = 0;  // It cannot overflow, as an integer could.
    for (const at::Tensor& output : outputs) {
      double size = output.element_size();
      for (const int64_t length : UpperBounds(output)) size *= length;
      bytes = std::max(bytes, size);
    }
    // Some of stock's autograd kernels, such as einsum's, add to the graph with no op below.
    const auto is_seen = [&](const at::Tensor& t) { return tally->PositionOf(t).has_value(); };
    if (at_entry && std::all_of(outputs.begin(), outputs.end(), is_seen)) return true;
    const std::vector<at::Tensor> inputs = XlaTensorsIn(call.args());
    if (!tally->Add(call, outputs, inputs, bytes)) return true;
    const InPython python;
    const py::object show =
        Observer().attr("observe")(FullName(call.schema()), outputs, inputs, Repeat(call), bytes);
    if (show.is_none()) tally->NoteAsPlain();
    ShowArguments(show, call, outputs);
    return true;
  });
  return std::move(observed).status();
}

}  // namespace host

void BindCallbacks(py::module_& module) {
  py::class_<Callback>(module, "_Callback")
      .def("__call__", [](const Callback& callback, const py::kwargs& kwargs) {
        return callback.function(kwargs);
      });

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
      .def("__len__", [](const Calls& self) { return self.list.size(); });
  py::class_<Trace>(module, "Trace")
      .def_readwrite("is_on", &Trace::is_on)
      .def_readonly("path", &Trace::path)
      .def("take", &Trace::Take)
      .def("forget_paths", &Trace::ForgetPaths);

  py::class_<Tally, std::shared_ptr<Tally>>(module, "Tally")
      .def(py::init<>())
      .def_readonly("trace", &Tally::trace)
      .def_readwrite("is_on", &Tally::is_on)
      .def_readwrite("is_brief", &Tally::is_brief)
      .def_readwrite("is_paused", &Tally::is_paused)
      .def_readonly("wiring", &Tally::wiring)
      .def_readonly("length", &Tally::length)
      .def("connect", &Tally::Connect)
      .def("confirm", &Tally::Confirm)
      .def("live", &Tally::Live)
      .def("position_of", &Tally::PositionOf)
      .def("restart_wiring", &Tally::RestartWiring)
      .def("clear", &Tally::Clear);

  module.def("observed_depth", ObservedDepth);
  module.def("observed_call", ObservedCall);
  module.def("get_observer", []() -> py::object {
    return Observer() ? py::reinterpret_borrow<py::object>(Observer()) : py::none();
  });
  module.def("set_observer", [](py::object observer) {
    observers += !observer.is_none() - bool(Observer());
    if (observer.is_none()) return Store::set(kObserverKey, nullptr);
    const auto tally = observer.attr("trail").attr("tally").cast<std::shared_ptr<Tally>>();
    Store::set(kObserverKey, std::make_shared<Observation>(observer, tally));
  });
}

}  // namespace txs
