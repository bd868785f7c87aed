// Calls the corrections and lowerings of torch_xla_status/_ops.
#include "base/format.h"
#include "dispatch/python.h"
#include "python/above_functionalization.h"

namespace txs::python {
namespace {

// Calls a method of the op's record, which returns None to decline.
StatusOr<std::optional<Stack>> CallRecord(const char* method, const Call& call,
                                          const Verdict& verdict, bool with_autograd) {
  return Catching([&]() -> std::optional<Stack> {
    const InPython gil;
    const py::object record = Callback("record_of")(FullName(call.schema()));
    const AboveFunctionalization above(call, with_autograd);
    const auto stock = [&](const py::args& changed) {
      return py::cast(above.RunStock(call, changed[0]));
    };
    const py::object result = record.attr(method)(
        record.attr("op_of")(above.Arguments(call), call.target(), verdict.dtype, above.was_below(),
                             NativeFunction{stock}));
    if (result.is_none()) return std::nullopt;
    if (!py::isinstance<py::tuple>(result)) return Stack{above.Result(result)};
    Stack results;
    for (const py::handle element : result) results.push_back(above.Result(element));
    return results;
  });
}

}  // namespace

StatusOr<std::optional<Stack>> Correct(const Call& call, const Verdict& verdict, bool at_entry) {
  return CallRecord("correct", call, verdict, at_entry);
}

StatusOr<std::optional<Stack>> Lower(const Call& call, const Verdict& verdict) {
  return CallRecord("lower", call, verdict, /*with_autograd=*/false);
}

}  // namespace txs::python
