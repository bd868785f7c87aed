// What the files of the pybind11 module share.
#pragma once

#include <pybind11/native_enum.h>
#include <torch/csrc/utils/pybind.h>

#include "graph/graph.h"

namespace txs {

namespace py = pybind11;

// Returns an attribute of torch_xla_status/_install/callbacks.py, the Python side of each python.h.
py::object Callback(const char* name);

// Decodes text that may hold a user's bytes, which need not be UTF-8.
py::str Decode(const std::string& text);

// Returns the Python exception that a C++ one would become.
py::object AsPython(const std::exception_ptr& exception);

// Returns a token from which Graph finds these tensors' nodes. See Note [Reaching a tensor's node].
torch::lazy::Value TokenOver(const py::list& tensors);

// Holds the GIL, and keeps Dynamo from compiling the Python that runs meanwhile as if it were the
// user's.
class InPython {
 public:
  InPython();
  ~InPython();

 private:
  py::gil_scoped_acquire gil_;
  py::object dynamo_callback_;
};

// Calls a callback. The caller need not hold the GIL.
template <typename Result = void, typename... Args>
Result CallPython(const char* name, const Args&... args) {
  const InPython gil;
  return Callback(name)(args...).template cast<Result>();
}

// Note [No frames above stock]
// PT_XLA_DEBUG names the cause of a run from the innermost Python frame:
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/debug_util.cpp#L327
// So no Python of ours may be on the stack while stock runs a graph. Our wrappers are generators,
// which yield stock's function in place of calling it. This calls each function that `generator`
// yields, sends it the result or throws it the exception, and returns what it returns.
py::object RunGenerator(py::handle generator);

// A C++ function that Python can call. A py::cpp_function would leak each time that one is made.
struct NativeFunction {
  std::function<py::object(const py::args&)> function;
};

void BindInterrupts(py::module_& module);
void BindSteps(py::module_& module);
void BindFrames(py::module_& module);
void BindTable(py::module_& module);
void BindCustomCalls(py::module_& module);
void BindCollectives(py::module_& module);
void BindObserver(py::module_& module);
void BindHistory(py::module_& module);
void BindTargets(py::module_& module);
void BindTensors(py::module_& module);
void BindExecution(py::module_& module);
void BindGraphs(py::module_& module);
void BindAliases(py::module_& module);
void BindEmitter(py::module_& module);

}  // namespace txs
