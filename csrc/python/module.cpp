#include "dispatch/sites.h"
#include "python/bindings.h"

namespace txs {

namespace {
py::handle host_module;
}

py::object Hook(const char* name) { return host_module.attr(name); }

py::str Decode(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

}  // namespace txs

PYBIND11_MODULE(_C, module) {
  module.def("interpose", [](pybind11::module_ host, const std::set<std::string>& skipped) {
    txs::host_module = host.release();
    txs::Interpose(skipped);
  });
  module.def("withdraw", txs::Withdraw);
  module.def("watch_other_ops", txs::WatchOtherOps);
  pybind11::class_<txs::Callback>(module, "_Callback")
      .def("__call__", [](const txs::Callback& self, const pybind11::args& args) {
        return self.function(args);
      });
  txs::BindCustomCalls(module);
  txs::BindUnseen(module);
  txs::BindInterrupts(module);
  txs::BindSteps(module);
  txs::BindTable(module);
  txs::BindRecord(module);
  txs::BindTargets(module);
  txs::BindEmitter(module);
  txs::BindCuts(module);
  txs::BindAliases(module);
  txs::BindGraphs(module);
}
