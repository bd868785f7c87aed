// Binds base/history.h.
#include "base/history.h"
#include "python/bindings.h"

namespace txs {

void BindHistory(py::module_& module) {
  module.def("has_changed", [](const std::string& call, const std::string& value) {
    return history::HasChanged(CacheKey().Add(call), CacheKey().Add(value));
  });
  module.def("change_count", history::ChangeCount);
  module.def("forget_history", history::Forget);
}

}  // namespace txs
