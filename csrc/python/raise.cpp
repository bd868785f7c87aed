// Errors on their way to Python.
#include <c10/util/Backtrace.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/cpp_stacktraces.h>

#include "dispatch/call.h"
#include "dispatch/host.h"
#include "python/python.h"

namespace txs::host {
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
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

std::string CallingFunctional() {
  const py::gil_scoped_acquire gil;
  return Hook("calling_functional")().cast<std::string>();
}

Exception DescribeException(const std::exception_ptr& exception) {
  const py::gil_scoped_acquire gil;
  try {
    std::rethrow_exception(exception);
  } catch (py::error_already_set& raised) {
    PyErr_SetObject(raised.type().ptr(), raised.value().ptr());  // restore() works only once.
  } catch (python_error& raised) {
    raised.restore();
  } catch (...) {
    torch::translate_exception_to_python(exception);
  }
  const py::error_already_set raised;
  const auto [text, sentence, is_clear, is_final] =
      Hook("describe_exception")(raised.value())
          .cast<std::tuple<std::string, std::string, bool, bool>>();
  for (const Builtin builtin : {Builtin::kIndexError, Builtin::kValueError, Builtin::kTypeError,
                                Builtin::kNotImplementedError}) {
    if (raised.matches(BuiltinClass(builtin))) return {builtin, text, sentence, is_clear, is_final};
  }
  return {Builtin::kRuntimeError, text, sentence, is_clear, is_final};
}

Status Read(at::TensorList tensors, const std::function<void()>& copy) {
  return Catching([&] {
           const py::gil_scoped_acquire gil;
           Hook("read")(tensors.vec(),
                        py::cpp_function(copy, py::call_guard<py::gil_scoped_release>()));
           return true;
         })
      .status();
}

void Raise(const std::string& op, Status status) {
  if (status.cause()) std::rethrow_exception(status.cause());
  const std::string cpp_stack = torch::get_cpp_stacktraces_enabled() ? c10::get_backtrace() : "";

  // A c10::Error would reach Python as a plain RuntimeError. This way keeps the class.
  const py::gil_scoped_acquire gil;
  py::list trace;
  for (const Frame& frame : status.trace()) {
    trace.append(py::make_tuple(frame.function, frame.file, frame.line));
  }
  const py::object error = Hook("error_from_status")(
      BuiltinClass(status.builtin()), static_cast<int>(status.code()), Decode(op),
      Decode(status.message()), trace, Decode(cpp_stack), status.verbatim());
  py::set_error(py::type::handle_of(error), error);
  throw py::error_already_set();
}

}  // namespace txs::host
