#include "dispatch/interpose.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/lazy/core/metrics.h>
#include <torch/library.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_set>

#include "checks/tensors.h"
#include "dispatch/host.h"
#include "dispatch/inference_views.h"
#include "dispatch/quiet.h"
#include "dispatch/registry.h"
#include "guard/guard.h"
#include "guard/oracle.h"

namespace txs {

std::vector<Registration>& Registry() {
  static std::vector<Registration> registry;
  return registry;
}

namespace {

using c10::DispatchKey;
using torch::jit::Stack;

bool IsFunctionalizedView(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  return !schema.is_mutable() && !schema.arguments().empty() &&
         schema.arguments()[0].alias_info() != nullptr &&
         op.hasKernelForDispatchKey(DispatchKey::Functionalize) &&
         !op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
}

// One op at one dispatch key. Sites are never destroyed, so a call may outlive Withdraw().
struct Site {
  Site(Registration registration, c10::OperatorHandle op, DispatchKey key)
      : registration(registration),
        op(op),
        key(key),
        stock(op.getComputedKernelForDispatchKey(key)),
        makes_view(key != DispatchKey::AutogradXLA && IsFunctionalizedView(op)) {}

  Registration registration;
  c10::OperatorHandle op;
  DispatchKey key;
  c10::SafeKernelFunction stock;
  bool makes_view;
  size_t kernels_hash = 0;
  std::once_flag counter_made;
  std::optional<torch::lazy::Counter> counter;
};

std::string BaseName(const c10::FunctionSchema& schema) {
  return schema.name().substr(schema.name().find("::") + 2);
}

// Notes whether `tensor` is on xla. Returns false if a tracer has made its sizes symbolic.
bool Survey(const at::Tensor& tensor, bool& on_xla) {
  on_xla = on_xla || tensor.key_set().has_backend(c10::BackendComponent::XLABit);
  return !tensor.key_set().has(DispatchKey::Python) || !IsDynamic(tensor);
}

// Whether the call is for the xla device and has no symbolic arguments, which only a tracer passes.
bool IsOurs(const Site& site, c10::ArrayRef<c10::IValue> args) {
  bool on_xla = site.key != DispatchKey::Functionalize;  // That key serves every device.
  for (const c10::IValue& arg : args) {
    if (arg.isTensor()) {
      if (!Survey(arg.toTensor(), on_xla)) return false;
    } else if (arg.isList()) {
      for (const c10::IValue& element : arg.toListRef()) {
        if (element.isSymInt()) return false;
        if (element.isTensor() && !Survey(element.toTensor(), on_xla)) return false;
      }
    } else if (arg.isSymInt()) {
      return false;
    }
  }
  return on_xla;
}

bool HasDynamicShape(const Call& call) {
  bool dynamic = false;
  for (const c10::IValue& arg : call.args()) {
    ForEachTensor(arg, [&](const at::Tensor& tensor) { dynamic = dynamic || IsDynamic(tensor); });
  }
  return dynamic;
}

class DispatchedCall final : public Call {
 public:
  DispatchedCall(Site& site, c10::DispatchKeySet keys, c10::ArrayRef<c10::IValue> args)
      : site_(site), keys_(keys), args_(args) {}

  const c10::OperatorHandle& op() const override { return site_.op; }
  const c10::FunctionSchema& schema() const override { return site_.op.schema(); }
  c10::ArrayRef<c10::IValue> args() const override { return args_; }

  Stack RunStockOrThrow(c10::ArrayRef<c10::IValue> args) const override {
    Stack stack = args.vec();
    site_.stock.callBoxed(site_.op, keys_, &stack);
    return stack;
  }

  StatusOr<Stack> RunOnCpu() const override {
    return Catching([&] {
      // The kernel of an op that has none for XLA is the fallback, which serves any op.
      static const auto& fallback =
          *new c10::SafeKernelFunction(c10::Dispatcher::singleton()
                                           .findSchemaOrThrow("aten::median", "")
                                           .getComputedKernelForDispatchKey(DispatchKey::XLA));
      Stack stack = args_.vec();
      fallback.callBoxed(site_.op, keys_, &stack);
      return stack;
    });
  }

  StatusOr<Stack> RunOther(const std::string& op, c10::ArrayRef<c10::IValue> args) const override {
    return Catching([&] {
      Stack stack = args.vec();
      c10::Dispatcher::singleton().findSchemaOrThrow(op.c_str(), "").callBoxed(stack);
      return stack;
    });
  }

  void Count() const override {
    std::call_once(site_.counter_made,
                   [&] { site_.counter.emplace("xla::" + BaseName(schema())); });
    site_.counter->AddValue(1);
  }

 private:
  Site& site_;
  c10::DispatchKeySet keys_;
  c10::ArrayRef<c10::IValue> args_;
};

// Counts the XLA kernels that this thread is inside, so that checked() sees only the outermost.
thread_local int depth = 0;

// The boundary: the only place where an op's status becomes an exception.
class Kernel final : public c10::OperatorKernel {
 public:
  explicit Kernel(Site& site) : site_(site) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    Site& site = site_;
    const size_t arity = op.schema().arguments().size();
    const DispatchedCall call(site, keys, torch::jit::last(*stack, arity));
    if (!IsOurs(site, call.args())) return site.stock.callBoxed(op, keys, stack);

    const Registration& registration = site.registration;
    const NormalViewScope scope(site.makes_view ? &call.args()[0].toTensor() : nullptr);
    if (registration.check != nullptr) {
      Status status = registration.check(call);
      // A bound says nothing of whether two sizes agree.
      if (!status.ok() && !HasDynamicShape(call))
        host::Raise(BaseName(op.schema()), std::move(status));
    }
    const bool is_backend = registration.layer == Layer::kBackend;
    const bool observed = is_backend && depth == 0 && host::IsObserving();
    if (registration.method == nullptr && !observed && (!is_backend || IsKnownToSuitStock(call))) {
      return site.stock.callBoxed(op, keys, stack);
    }

    depth += observed;
    const auto leave = c10::make_scope_exit([&] { depth -= observed; });
    StatusOr<Stack> results = registration.method ? registration.method(call) : RunGuarded(call);
    Status status = !results.ok() ? std::move(results).status()
                    : observed    ? host::Observe(call, *results)
                                  : OkStatus();
    if (!status.ok()) host::Raise(BaseName(op.schema()), std::move(status));
    torch::jit::drop(*stack, arity);
    for (c10::IValue& result : *std::move(results)) stack->push_back(std::move(result));
  }

 private:
  Site& site_;
};

std::vector<DispatchKey> KeysOf(Layer layer) {
  switch (layer) {
    case Layer::kEntry:  // inference_mode skips autograd, and functionalization can be off.
      return {DispatchKey::AutogradXLA, DispatchKey::Functionalize, DispatchKey::XLA};
    case Layer::kFunctional:
      return {DispatchKey::Functionalize, DispatchKey::XLA};
    default:
      return {DispatchKey::XLA};
  }
}

// Plumbing that has no meaning on other devices, and views that reach beyond their input.
bool CanBeGuarded(const c10::OperatorHandle& op) {
  static const std::set<std::string> unguarded = {"_propagate_xla_data",
                                                  "copy",

                                                  "set_",
                                                  "resize_",
                                                  "lift",
                                                  "lift_fresh",
                                                  "alias",
                                                  "alias_copy",
                                                  "detach_copy",
                                                  "as_strided",
                                                  "as_strided_",
                                                  "as_strided_copy",
                                                  "convolution_overrideable",
                                                  "convolution_backward_overrideable"};
  return op.hasKernelForDispatchKey(DispatchKey::XLA) &&
         unguarded.count(BaseName(op.schema())) == 0;
}

bool IsFunctionalizedOutOverload(const c10::OperatorHandle& op) {
  const auto& parameters = op.schema().arguments();
  return !parameters.empty() && parameters.back().is_out() &&
         op.hasKernelForDispatchKey(DispatchKey::Functionalize) &&
         !op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasTag(at::Tag::generated);
}

constexpr Registration kViewOnly = {nullptr, Layer::kFunctional, nullptr, nullptr};

// Stock's kernels are taken before any of ours changes what the dispatcher computes.
std::deque<Site>* FindSites() {
  auto& dispatcher = c10::Dispatcher::singleton();
  auto* sites = new std::deque<Site>;
  std::unordered_set<c10::OperatorName> registered;
  for (const Registration& registration : Registry()) {
    const c10::OperatorName name = torch::jit::parseName(registration.op);
    const auto op = dispatcher.findSchemaOrThrow(name.name.c_str(), name.overload_name.c_str());
    for (const DispatchKey key : KeysOf(registration.layer))
      sites->emplace_back(registration, op, key);
    registered.insert(name);
  }
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.getNamespace() != "aten" || registered.count(name) > 0) continue;
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (op && CanBeGuarded(*op)) {
      sites->emplace_back(Guard(nullptr), *op, DispatchKey::XLA);
    }
    if (op && IsFunctionalizedView(*op)) {
      sites->emplace_back(kViewOnly, *op, DispatchKey::Functionalize);
    }
    if (op && IsFunctionalizedView(*op) && !CanBeGuarded(*op) &&
        op->hasKernelForDispatchKey(DispatchKey::XLA)) {
      sites->emplace_back(kViewOnly, *op, DispatchKey::XLA);
    }
    if (op && IsFunctionalizedOutOverload(*op)) {
      sites->emplace_back(Registration{nullptr, Layer::kFunctional, nullptr, CheckOutArguments},
                          *op, DispatchKey::Functionalize);
    }
  }
  return sites;
}

std::deque<Site>& Sites() {
  static std::deque<Site>& sites = *FindSites();
  return sites;
}

// Someone may have registered a kernel since. Each taking leaves a token in the dispatcher for
// good, so it is done only when the op's kernels have changed.
void RetakeIfChanged(Site& site) {
  const size_t hash = std::hash<std::string>()(site.op.dumpState());
  if (std::exchange(site.kernels_hash, hash) != hash) {
    site.stock = site.op.getComputedKernelForDispatchKey(site.key);
  }
}

// Destroying a library restores the kernels behind it. At exit there is no need to.
auto& libraries = *new std::map<std::pair<std::string, DispatchKey>, torch::Library>;

}  // namespace

void Interpose() {
  if (!libraries.empty()) return;
  static bool is_first = true;
  if (!std::exchange(is_first, false)) {
    for (Site& site : Sites()) RetakeIfChanged(site);
  }
  const Quiet quiet;  // PyTorch warns when a kernel is overridden.
  for (Site& site : Sites()) {
    const c10::OperatorName& name = site.op.operator_name();
    const std::string space(*name.getNamespace());
    torch::Library& library = libraries
                                  .try_emplace({space, site.key}, torch::Library::IMPL, space,
                                               site.key, __FILE__, __LINE__)
                                  .first->second;
    library.impl(c10::toString(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(site)));
  }
}

void Withdraw() { libraries.clear(); }

std::vector<std::pair<std::string, std::string>> DescribeRegistry() {
  std::vector<std::pair<std::string, std::string>> described;
  for (const Site& site : Sites()) {
    const auto& [op, layer, method, check] = site.registration;
    const char* how = method                     ? "method"
                      : op && check              ? "check"
                      : check                    ? "out"
                      : layer == Layer::kBackend ? "guard"
                                                 : "view";
    described.emplace_back(c10::toString(site.op.operator_name()), how);
  }
  return described;
}

}  // namespace txs
