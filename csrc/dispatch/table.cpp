#include "dispatch/table.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <unordered_set>

namespace txs {
namespace {

using c10::DispatchKey;

auto& records = *new std::deque<Record>;
auto& names = *new std::unordered_set<std::string>;
bool is_complete = false;

bool IsComposite(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
}

bool IsFunctionalized(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::Functionalize) && !IsComposite(op);
}

Status CheckFits(const Function& function, const c10::FunctionSchema& schema) {
  const std::vector<c10::TypePtr> types = function.parameters();
  const auto& parameters = schema.arguments();
  TXS_REQUIRE(types.size() <= parameters.size(), "`", function.name, "` takes ", types.size(),
              " arguments, but the op has ", parameters.size(), ".");
  for (size_t i = 0; i < types.size(); ++i) {
    TXS_REQUIRE(parameters[i].type()->isSubtypeOf(*types[i]), "`", function.name, "` takes `",
                parameters[i].name(), "` as ", types[i]->str(), ", but the op has ",
                parameters[i].type()->str(), ".");
  }
  const size_t results = schema.returns().size();
  TXS_REQUIRE(function.results.value_or(results) == results, "`", function.name, "` gives ",
              *function.results, " of the op's ", results, " results.");
  return OkStatus();
}

}  // namespace

std::vector<Function>& Functions() {
  static auto& functions = *new std::vector<Function>;
  return functions;
}

Status AddRecord(Record record) {
  TXS_ASSIGN_OR_RETURN(const c10::OperatorHandle op, Catching([&] { return FindOp(record.name); }));
  for (const Function& check : record.checks) {
    TXS_REQUIRE(check.check != nullptr, "`", check.name, "` is a method, not a check.");
    TXS_RETURN_IF_ERROR(CheckFits(check, op.schema()));
  }
  for (const std::optional<Function>& method : {record.method, record.when_changing}) {
    if (!method) continue;
    TXS_REQUIRE(method->method != nullptr, "`", method->name, "` is a check, not a method.");
    TXS_RETURN_IF_ERROR(CheckFits(*method, op.schema()));
  }
  // An XLA kernel would take the place of the decomposition, and with it of the derivative.
  TXS_REQUIRE(record.layer != Layer::kBackend || !IsComposite(op) ||
                  op.hasKernelForDispatchKey(DispatchKey::XLA),
              "a composite op never reaches the backend; use Layer.ENTRY.");
  const bool may_correct = record.layer == Layer::kBackend || record.layer == Layer::kEntry;
  TXS_REQUIRE(!(record.has_corrections || record.has_lowering) || (may_correct && !record.method),
              "corrections run only at the backend or the entry, on an op without a method.");
  TXS_REQUIRE(names.count(record.name) == 0, "the op has a record already.");
  TXS_REQUIRE(!is_complete, "the table is in use; add the record in torch_xla_status/_ops.");
  names.insert(record.name);
  records.push_back(std::move(record));
  return OkStatus();
}

void CompleteTable() {
  if (std::exchange(is_complete, true)) return;
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.getNamespace() != "aten" || names.count(c10::toString(name)) > 0) continue;
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (op && op->hasKernelForDispatchKey(DispatchKey::XLA)) {
      records.push_back({c10::toString(name), Layer::kBackend});
    } else if (op &&
               (IsFunctionalizedView(*op) || IsViewInPlace(*op) || IsFunctionalizedOut(*op))) {
      records.push_back({c10::toString(name), Layer::kNone});
    }
  }
}

const std::deque<Record>& Table() { return records; }

c10::OperatorHandle FindOp(const std::string& name) {
  const c10::OperatorName parsed = torch::jit::parseName(name);
  return c10::Dispatcher::singleton().findSchemaOrThrow(parsed.name.c_str(),
                                                        parsed.overload_name.c_str());
}

bool IsFunctionalizedView(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  return !schema.is_mutable() && !schema.arguments().empty() &&
         schema.arguments()[0].alias_info() != nullptr && IsFunctionalized(op);
}

bool IsViewInPlace(const c10::OperatorHandle& op) {
  static const std::unordered_set<std::string> ops = {"aten::t_", "aten::transpose_",
                                                      "aten::squeeze_", "aten::unsqueeze_"};
  return ops.count(op.schema().name()) > 0 && IsFunctionalized(op);
}

bool IsFunctionalizedOut(const c10::OperatorHandle& op) {
  const auto& parameters = op.schema().arguments();
  return !parameters.empty() && parameters.back().is_out() && IsFunctionalized(op) &&
         !op.hasTag(at::Tag::generated);
}

}  // namespace txs
