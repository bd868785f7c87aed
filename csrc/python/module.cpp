// The pybind11 module `_C`. torch_xla_status/_C.pyi lists what it offers.
#include "dispatch/slots.h"
#include "python/bindings.h"

namespace txs {

namespace {
py::handle callbacks;
}

py::object Callback(const char* name) { return callbacks.attr(name); }

py::str Decode(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

}  // namespace txs

PYBIND11_MODULE(_C, module) {
  module.def("install_kernels",
             [](pybind11::module_ module_of_callbacks, const std::set<std::string>& skipped) {
               txs::callbacks = module_of_callbacks.release();
               txs::InstallKernels(skipped);
             });
  module.def("uninstall_kernels", txs::UninstallKernels);
  module.def("observe_other_ops", txs::ObserveOtherOps);
  pybind11::class_<txs::NativeFunction>(module, "_NativeFunction")
      .def("__call__", [](const txs::NativeFunction& self, const pybind11::args& args) {
        return self.function(args);
      });
  txs::BindCustomCalls(module);
  txs::BindCollectives(module);
  txs::BindFrames(module);
  txs::BindInterrupts(module);
  txs::BindSteps(module);
  txs::BindTable(module);
  txs::BindObserver(module);
  txs::BindTargets(module);
  txs::BindEmitter(module);
  txs::BindHistory(module);
  txs::BindAliases(module);
  txs::BindTensors(module);
  txs::BindExecution(module);
  txs::BindGraphs(module);
}
