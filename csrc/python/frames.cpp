// Hides the extension's Python frames from Dynamo, the warnings module and PT_XLA_DEBUG.
#include <c10/util/ScopeExit.h>

#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

py::handle set_eval_frame, warnings, quiet_filter;
thread_local bool is_quiet = false;

struct MatchesQuietThreads {};

}  // namespace

InPython::InPython() : dynamo_callback_(set_eval_frame(py::none())) {}

InPython::~InPython() {
  if (!dynamo_callback_.is_none()) set_eval_frame(dynamo_callback_);
}

bool python::IsAlive() { return Py_IsInitialized(); }

// warnings.catch_warnings() would silence other threads too, and make every warning show again.
void python::RunWithoutWarnings(const std::function<void()>& function) {
  const InPython gil;
  const py::list filters = warnings.attr("filters");
  filters.attr("insert")(0, quiet_filter);
  const auto restore = c10::make_scope_exit([&, was_quiet = std::exchange(is_quiet, true)] {
    is_quiet = was_quiet;
    if (filters.contains(quiet_filter)) filters.attr("remove")(quiet_filter);
  });
  function();
}

py::object RunGenerator(py::handle generator) {
  const char* method = "send";
  for (py::object value = py::none();;) {
    // pybind11 would throw the StopIteration, which costs each run a few microseconds.
    const auto next = py::reinterpret_steal<py::object>(
        PyObject_CallMethod(generator.ptr(), method, "(O)", value.ptr()));
    if (!next) {
      py::error_already_set end;
      if (!end.matches(PyExc_StopIteration)) throw end;
      return end.value().attr("value");
    }
    try {
      value = next();
      method = "send";
    } catch (const py::error_already_set& error) {
      value = error.value();
      if (error.trace()) PyException_SetTraceback(value.ptr(), error.trace().ptr());
      method = "throw";
    }
  }
}

void BindFrames(py::module_& module) {
  module.def("run_generator", RunGenerator);
  const py::object eval_frame = py::module_::import("torch._C._dynamo.eval_frame");
  set_eval_frame = py::object(eval_frame.attr("set_eval_frame")).release();
  warnings = py::module_::import("warnings").release();
  py::class_<MatchesQuietThreads>(module, "_MatchesQuietThreads")
      .def("match", [](const MatchesQuietThreads&, py::handle) { return is_quiet; });
  quiet_filter =
      py::make_tuple("ignore", MatchesQuietThreads(), py::handle(PyExc_Warning), py::none(), 0)
          .release();

  // Wraps the patch of a builtin, so that it is a builtin too. The patch may be a generator.
  module.def("as_builtin", [](const std::string& name, py::object ours, py::object stock) {
    const auto call = [ours, stock](const py::args& args, const py::kwargs& kwargs) {
      if (!python::IsAlive()) return stock(*args, **kwargs);
      const InPython gil;
      const py::object result = ours(*args, **kwargs);
      return PyGen_Check(result.ptr()) ? RunGenerator(result) : result;
    };
    py::options options;
    options.disable_function_signatures();  // Stock's doc has the real one.
    const std::string doc = py::str(stock.attr("__doc__"));
    return py::cpp_function(call, py::name(name.c_str()), py::doc(doc.c_str()));
  });
}

}  // namespace txs
