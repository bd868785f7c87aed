// What the files of the pybind11 module share.
#pragma once

#include <pybind11/native_enum.h>
#include <torch/csrc/utils/pybind.h>

#include "graph/graph.h"

namespace txs {

namespace py = pybind11;

// An attribute of torch_xla_status._install.host, the Python side of each host.h.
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

// Calls a hook from anywhere.
template <typename Result = void, typename... Args>
Result CallPython(const char* name, const Args&... args) {
  const InPython gil;
  return Callback(name)(args...).template cast<Result>();
}

// Calls each function that the generator yields, sends it the result or the exception, and returns
// what it returns. No frame of the generator's is on the stack meanwhile: PT_XLA_DEBUG tells the
// cause of a run by the top frames.
py::object RunGenerator(py::handle generator);

// A function that Python may call. Each py::cpp_function that is made leaks a little.
struct NativeFunction {
  std::function<py::object(const py::args&)> function;
};

void BindInterrupts(py::module_& module);
void BindSteps(py::module_& module);
void BindFrames(py::module_& module);
void BindTable(py::module_& module);
void BindCustomCalls(py::module_& module);
void BindObserver(py::module_& module);
void BindCuts(py::module_& module);
void BindTargets(py::module_& module);
void BindTensors(py::module_& module);
void BindExecution(py::module_& module);
void BindGraphs(py::module_& module);
void BindAliases(py::module_& module);
void BindEmitter(py::module_& module);

}  // namespace txs
