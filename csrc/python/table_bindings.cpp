// Lets `record()` in torch_xla_status/_ops add to the table of dispatch/table.h.
#include "dispatch/table.h"
#include "python/bindings.h"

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

  module.def("add_record", [](const py::object& record) {
    const auto name = record.attr("op").attr("name")().cast<std::string>();
    const py::object functional = record.attr("updates_with");
    const Status status = AddRecord(
        {name, record.attr("layer").cast<Layer>(),
         record.attr("checks").cast<std::vector<Function>>(),
         record.attr("method").cast<std::optional<Function>>(), record.attr("guard").cast<Guard>(),
         py::bool_(record.attr("corrections")), py::bool_(record.attr("lowering")),
         functional.is_none() ? "" : functional.attr("name")().cast<std::string>(),
         py::bool_(record.attr("autocasts")),
         record.attr("when_changing").cast<std::optional<Function>>()});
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
