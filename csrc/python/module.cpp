#include "dispatch/interpose.h"
#include "python/python.h"

namespace txs {

py::object Hook(const char* name) {
  return py::module_::import("torch_xla_status._runtime.host").attr(name);
}

py::str Decode(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

}  // namespace txs

PYBIND11_MODULE(_C, module) {
  module.def("interpose", txs::Interpose);
  module.def("withdraw", txs::Withdraw);
  txs::BindCustomCalls(module);
  module.def("registry", txs::DescribeRegistry);
  txs::BindCallbacks(module);
  txs::BindLowerings(module);
}
