// Delays Ctrl-C until a function has returned. Python handles signals as it enters any Python
// function, so an `__exit__` that must run cannot begin in Python.
#include <c10/util/ScopeExit.h>

#include <csignal>
#include <tuple>

#include "base/call.h"
#include "python/bindings.h"

namespace txs {
namespace {

py::object CallUninterrupted(py::handle function, const py::args& args) {
  static const py::handle signals = py::module_::import("_signal").release();
  const py::object handler = signals.attr("getsignal")(SIGINT);
  const py::dict arrived;
  if (!PyCallable_Check(handler.ptr())) return function(*args);
  struct sigaction native;  // A library's handler, which Python knows nothing of, may be in place.
  sigaction(SIGINT, nullptr, &native);
  for (bool is_put_off = false; !is_put_off;) {
    try {
      signals.attr("signal")(SIGINT, arrived.attr("__setitem__"));
      is_put_off = true;
    } catch (const py::error_already_set& error) {
      if (error.matches(PyExc_ValueError)) return function(*args);  // This thread gets no signals.
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      arrived[py::int_(SIGINT)] = true;  // It was waiting already.
    }
  }
  const auto restore = c10::make_scope_exit([&] {
    signals.attr("signal")(SIGINT, handler);
    sigaction(SIGINT, &native, nullptr);
    if (arrived.empty()) return;
    // An event loop has heard of this signal already, through its wakeup descriptor.
    const py::object wakeup = signals.attr("set_wakeup_fd")(-1);
    PyErr_SetInterrupt();
    // It fails only if the program has closed that descriptor.
    std::ignore = Attempt([&] { signals.attr("set_wakeup_fd")(wakeup); });
  });
  return function(*args);
}

}  // namespace

void BindInterrupts(py::module_& module) {
  module.def("uninterruptible", [](py::object method) {
    const py::cpp_function call(
        [method](const py::args& args) { return CallUninterrupted(method, args); });
    return py::reinterpret_steal<py::object>(PyInstanceMethod_New(call.ptr()));
  });
}

}  // namespace txs
