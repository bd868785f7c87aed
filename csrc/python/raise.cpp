// Note [From Status to exception]
// A check or a method reports a mistake by returning a Status (status/status.h). That holds a
// message, a code, the exception type that CPU raises, and a trace. TXS_REQUIRE makes one.
// TXS_RETURN and its kin pass it up, and each adds its own function, file and line to the trace.
//
// The Status comes up to RunKernel (dispatch/kernel.cpp), or for a custom call to its binding. That
// calls Raise, below, which has Python build a StatusError (`error_from_status` in
// _install/callbacks.py) and throws it as a Python exception, so that its class survives the way
// through PyTorch's dispatcher.
//
// A Status can also carry a `cause`: an exception that Catching() has caught. The pipeline rewords
// many of those into a plain Status. If the cause is still there, as KeyboardInterrupt is, Raise
// rethrows it, though it makes a StatusError of the device's lack of memory.
#include <c10/util/Backtrace.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/cpp_stacktraces.h>

#include "base/call.h"
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs::python {
namespace {

py::handle BuiltinClass(Builtin builtin) {
  switch (builtin) {
    case Builtin::kIndexError:
      return PyExc_IndexError;
    case Builtin::kValueError:
      return PyExc_ValueError;
    case Builtin::kTypeError:
      return PyExc_TypeError;
    case Builtin::kNotImplementedError:
      return PyExc_NotImplementedError;
    case Builtin::kLinAlgError:
      return py::module_::import("torch._C").attr("_LinAlgError").ptr();
    default:
      return PyExc_RuntimeError;
  }
}

// Unlike an exception's own restore(), this works more than once.
void Restore(PyObject* type, PyObject* value, PyObject* traceback) {
  PyErr_Restore(Py_XNewRef(type), Py_XNewRef(value), Py_XNewRef(traceback));
}

py::error_already_set Translated(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (py::error_already_set& raised) {
    Restore(raised.type().ptr(), raised.value().ptr(), raised.trace().ptr());
  } catch (python_error& raised) {
    Restore(raised.type, raised.value, raised.traceback);
  } catch (...) {
    torch::translate_exception_to_python(exception);
  }
  py::error_already_set raised;
  if (raised.trace()) PyException_SetTraceback(raised.value().ptr(), raised.trace().ptr());
  return raised;
}

[[noreturn]] void Rethrow(const std::string& op, const std::exception_ptr& cause) {
  if (IsAlive()) {
    const InPython gil;
    Callback("raise_if_out_of_memory")(Decode(op), Translated(cause).value());
  }
  std::rethrow_exception(cause);
}

}  // namespace

void PersistPythonError() {
  try {
    throw;
  } catch (python_error& raised) {
    raised.persist();
  } catch (...) {  // Any other exception needs nothing from Python.
  }
}

Exception DescribeException(const std::exception_ptr& exception) {
  const InPython gil;
  const py::error_already_set raised = Translated(exception);
  const auto [text, sentence, is_user_readable, is_about_meta_tensors, rethrow_unchanged] =
      Callback("classify")(raised.value())
          .cast<std::tuple<std::string, std::string, bool, bool, bool>>();
  Builtin builtin = Builtin::kRuntimeError;
  for (const Builtin other : {Builtin::kIndexError, Builtin::kValueError, Builtin::kTypeError,
                              Builtin::kNotImplementedError, Builtin::kLinAlgError}) {
    if (raised.matches(BuiltinClass(other))) builtin = other;
  }
  return {builtin, text, sentence, is_user_readable, is_about_meta_tensors, rethrow_unchanged};
}

bool IsWithdrawnKernel(const char* error) {
  if (!IsAlive()) return false;
  const InPython gil;
  return Callback("is_withdrawn_kernel")(Decode(error)).cast<bool>();
}

void Raise(const std::string& op, Status status, bool is_dispatched) {
  if (status.cause()) Rethrow(op, status.cause());
  const std::string cpp_stack = torch::get_cpp_stacktraces_enabled() ? c10::get_backtrace() : "";

  // A c10::Error would reach Python as a plain RuntimeError. This way keeps the class.
  const InPython gil;
  py::list trace;
  for (const Frame& frame : status.trace()) {
    trace.append(py::make_tuple(frame.function, frame.file, frame.line));
  }
  const py::object error = Callback("error_from_status")(
      BuiltinClass(status.builtin()), static_cast<int>(status.code()), Decode(op), is_dispatched,
      Decode(status.message()), trace, Decode(cpp_stack), status.verbatim());
  py::set_error(py::type::handle_of(error), error);
  throw py::error_already_set();
}

}  // namespace txs::python

pybind11::object txs::AsPython(const std::exception_ptr& exception) {
  return python::Translated(exception).value();
}
