#include "dispatch/interpose.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/lazy/core/metrics.h>
#include <torch/library.h>

#include <algorithm>
#include <deque>
#include <map>

#include "checks/tensors.h"
#include "tensor_methods/host.h"
#include "tensor_methods/registry.h"

namespace txs {

std::vector<Registration>& Registry() {
  static std::vector<Registration> registry;
  return registry;
}

namespace {

using c10::DispatchKey;
using torch::jit::Stack;

// One op at one dispatch key. Sites are never destroyed, so a call may outlive Withdraw().
struct Site {
  Site(Registration registration, c10::OperatorHandle op, DispatchKey key)
      : registration(registration),
        op(op),
        key(key),
        stock(op.getComputedKernelForDispatchKey(key)) {}

  Registration registration;
  c10::OperatorHandle op;
  DispatchKey key;
  c10::SafeKernelFunction stock;
  std::once_flag counter_made;
  std::optional<torch::lazy::Counter> counter;
};

std::string BaseName(const c10::FunctionSchema& schema) {
  return schema.name().substr(schema.name().find("::") + 2);
}

// Whether the call is for the xla device and has no symbolic arguments, which only a tracer passes.
bool IsOurs(const Site& site, c10::ArrayRef<c10::IValue> args) {
  bool on_xla = site.key != DispatchKey::Functionalize;  // That key serves every device.
  for (const c10::IValue& arg : args) {
    if (arg.isTensor()) {
      const at::Tensor& tensor = arg.toTensor();
      if (tensor.key_set().has(DispatchKey::Python) && IsDynamic(tensor)) return false;
      on_xla = on_xla ||
               (tensor.defined() && tensor.key_set().has_backend(c10::BackendComponent::XLABit));
    } else if (arg.isList()) {
      for (const c10::IValue& element : arg.toListRef()) {
        if (element.isSymInt()) return false;
      }
    } else if (arg.isSymInt()) {
      return false;
    }
  }
  return on_xla;
}

class DispatchedCall final : public Call {
 public:
  DispatchedCall(Site& site, c10::DispatchKeySet keys, c10::ArrayRef<c10::IValue> args)
      : site_(site), keys_(keys), args_(args) {}

  const c10::FunctionSchema& schema() const override { return site_.op.schema(); }
  c10::ArrayRef<c10::IValue> args() const override { return args_; }

  Stack RunStockOrThrow() const override {
    Stack stack = args_.vec();
    site_.stock.callBoxed(site_.op, keys_, &stack);
    return stack;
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

StatusOr<Stack> Run(const Registration& registration, const Call& call) {
  if (registration.method != nullptr) return registration.method(call);
  if (Status status = registration.check(call); !status.ok()) return status;
  return call.RunStock();
}

// The boundary: the only place where an op's status becomes an exception.
class Kernel final : public c10::OperatorKernel {
 public:
  explicit Kernel(Site& site) : site_(site) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    Site& site = site_;
    const size_t arity = op.schema().arguments().size();
    const auto args = torch::jit::last(*stack, arity);
    if (!IsOurs(site, args)) return site.stock.callBoxed(op, keys, stack);

    StatusOr<Stack> results = Run(site.registration, DispatchedCall(site, keys, args));
    if (!results.ok()) host::Raise(BaseName(op.schema()), std::move(results).status());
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
    case Layer::kOut:
      return {DispatchKey::Functionalize, DispatchKey::XLA};
    default:
      return {DispatchKey::XLA};
  }
}

// Stock's kernels are taken once, before any of ours changes what the dispatcher computes.
std::deque<Site>* FindSites() {
  auto* sites = new std::deque<Site>;
  for (const Registration& registration : Registry()) {
    const c10::OperatorName name = torch::jit::parseName(registration.op);
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(),
                                                                   name.overload_name.c_str());
    for (const DispatchKey key : KeysOf(registration.layer)) {
      sites->emplace_back(registration, op, key);
    }
  }
  return sites;
}

// PyTorch warns when a kernel is overridden, which is the very thing that was asked for.
class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

// Destroying a library restores the kernels behind it. At exit there is no need to.
auto& libraries = *new std::map<std::pair<std::string, DispatchKey>, torch::Library>;

}  // namespace

void Interpose() {
  if (!libraries.empty()) return;
  static std::deque<Site>& sites = *FindSites();
  IgnoreWarnings handler;
  const c10::WarningUtils::WarningHandlerGuard quiet(&handler);
  for (Site& site : sites) {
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

}  // namespace txs
