// Lets torch_xla_status/_ops write the table of ops.
#include "dispatch/table.h"
#include "python/python.h"

namespace txs {

void BindTable(py::module_& module) {
  py::enum_<Layer>(module, "Layer")
      .value("BACKEND", Layer::kBackend)
      .value("ENTRY", Layer::kEntry)
      .value("FUNCTIONAL", Layer::kFunctional)
      .value("NONE", Layer::kNone);
  py::enum_<Guard>(module, "Guard")
      .value("ON", Guard::kOn)
      .value("OFF", Guard::kOff)
      .value("AFTER_STOCK", Guard::kAfterStock);

  py::class_<Function>(module, "Function").def_readonly("name", &Function::name);
  py::module_ checks = module.def_submodule("checks"), methods = module.def_submodule("methods");
  for (const Function& function : Functions()) {
    (function.method ? methods : checks).add_object(function.name, py::cast(function));
  }

  module.def("add_record", [](const std::string& name, Layer layer, std::vector<Function> checks,
                              std::optional<Function> method, Guard guard, bool has_corrections,
                              bool has_lowering, const std::string& updates_with, bool autocasts) {
    const Status status = AddRecord({name, layer, checks, method, guard, has_corrections,
                                     has_lowering, updates_with, autocasts});
    if (status.ok()) return;
    if (status.cause()) std::rethrow_exception(status.cause());
    throw py::value_error(StrCat("record of ", name, ": ", status.message()));
  });
  module.def("completed_table", [] {
    CompleteTable();
    std::vector<std::pair<std::string, Layer>> table;
    for (const Record& record : Table()) table.emplace_back(record.name, record.layer);
    return table;
  });
}

}  // namespace txs
