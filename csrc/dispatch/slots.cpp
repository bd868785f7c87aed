#include "dispatch/slots.h"

#include <unordered_set>

#include "base/exact_values.h"
#include "base/guards.h"
#include "dispatch/kernel.h"
#include "dispatch/meta.h"
#include "dispatch/python.h"

namespace txs {
namespace {

using c10::DispatchKey;

// Never destroyed: at exit there is no need to restore stock.
auto& slots = *new std::deque<Slot>;
auto& meta_router = *new std::optional<torch::Library>;
auto& mutex = *new std::mutex;

std::vector<DispatchKey> KeysOf(Layer layer) {
  switch (layer) {
    case Layer::kEntry:  // inference_mode skips autograd, and functionalization can be off.
      return {DispatchKey::AutogradXLA, DispatchKey::Functionalize, DispatchKey::XLA};
    case Layer::kFunctional:
      return {DispatchKey::Functionalize, DispatchKey::XLA};
    case Layer::kBackend:
      return {DispatchKey::XLA};
    default:
      return {};
  }
}

// Whether a call on xla tensors ends in this op's own kernel or in the CPU fallback.
bool EndsAtTheBackend(const c10::OperatorHandle& op) {
  const auto has = [&](DispatchKey key) { return op.hasKernelForDispatchKey(key); };
  return has(DispatchKey::XLA) ||
         (has(DispatchKey::CPU) && !has(DispatchKey::CompositeImplicitAutograd) &&
          !has(DispatchKey::CompositeExplicitAutograd) &&
          !has(DispatchKey::CompositeExplicitAutogradNonFunctional));
}

void AddSlots(const Record& record) {
  const c10::OperatorHandle op = FindOp(record.name);
  for (const DispatchKey key : KeysOf(record.layer)) {
    slots.emplace_back(record, op, key, Slot::Purpose::kRecord);
  }
  if (record.autocasts || record.name == "aten::batch_norm")
    slots.emplace_back(record, op, DispatchKey::AutocastXLA, Slot::Purpose::kAutocast);
  if (record.layer == Layer::kEntry || record.layer == Layer::kFunctional) return;
  if (!record.updates_with.empty()) {
    slots.emplace_back(record, op, DispatchKey::Functionalize, Slot::Purpose::kUpdate);
  } else if (IsFunctionalizedOut(op)) {
    slots.emplace_back(record, op, DispatchKey::Functionalize, Slot::Purpose::kOut);
  } else if (IsViewInPlace(op)) {
    slots.emplace_back(record, op, DispatchKey::Functionalize, Slot::Purpose::kViewInPlace);
  } else if (IsFunctionalizedView(op)) {
    slots.emplace_back(record, op, DispatchKey::Functionalize, Slot::Purpose::kView);
    if (record.layer == Layer::kNone && op.hasKernelForDispatchKey(DispatchKey::XLA)) {
      slots.emplace_back(record, op, DispatchKey::XLA, Slot::Purpose::kView);
    }
  }
}

// Adds a slot at the XLA key of each chosen op that has none. Tools see only ATen's ops.
void AddOtherSlots(const std::function<bool(const c10::OperatorHandle&)>& is_chosen) {
  static auto& records = *new std::deque<Record>;
  std::unordered_set<c10::OperatorHandle> met;
  for (const Slot& slot : slots) {
    if (slot.key == DispatchKey::XLA) met.insert(slot.op);
  }
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || met.count(*op) || !is_chosen(*op)) continue;
    records.push_back({c10::toString(name), Layer::kNone});
    const auto purpose =
        name.getNamespace() == "aten" ? Slot::Purpose::kObserve : Slot::Purpose::kTrack;
    slots.emplace_back(records.back(), *op, DispatchKey::XLA, purpose).only_observes = true;
  }
}

bool IsInstalled(const Slot& slot) { return !slot.only_observes || slot.is_terminal_kernel; }

// All of stock's kernels are looked up first, since installing ours changes what a lookup returns.
void Reinstall(const std::function<bool(const Slot&)>& is_chosen) {
  const NoWarningsGuard no_warnings;  // PyTorch warns when a kernel is overridden.
  for (const auto step : {&Slot::Uninstall, &Slot::LookUpStockKernel, &Slot::Install}) {
    for (Slot& slot : slots) {
      if (is_chosen(slot)) (slot.*step)();
    }
  }
}

class BoxedKernel final : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(Slot& slot) : slot_(slot) {}

  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    Intercept(slot_, keys, *stack);
  }

 private:
  Slot& slot_;
};

}  // namespace

Slot::Slot(const Record& record, c10::OperatorHandle op, DispatchKey key, Purpose purpose)
    : record(record),
      op(op),
      key(key),
      purpose(purpose),
      makes_view(key != DispatchKey::AutogradXLA && IsFunctionalizedView(op)),
      is_view_in_place(key == DispatchKey::Functionalize && IsViewInPlace(op)),
      traits{op.hasTag(at::Tag::pointwise) && !op.schema().hasAnyAliasInfo(),
             op.schema().name().find("backward") != std::string::npos,
             op.hasKernelForDispatchKey(DispatchKey::XLA),
             EndsAtTheBackend(op) && !op.hasKernelForDispatchKey(DispatchKey::XLA)},
      schema(op.schema()),
      updates_with(purpose == Purpose::kUpdate ? std::optional(FindOp(record.updates_with))
                                               : std::nullopt),
      is_terminal_kernel(key == DispatchKey::XLA && EndsAtTheBackend(op)),
      // Batch norm's schema does not say that it writes its running statistics.
      changes_state(schema.is_mutable() || schema.argumentIndexWithName("running_mean") ||
                    op.hasTag(at::Tag::nondeterministic_seeded)),
      provenance(ProvenanceOf(op)),
      order(DimOrderOf(op)),
      is_repeated_on_host(IsRepeatedOnHost(op)),
      has_stock_autograd_kernel(key == DispatchKey::AutogradXLA &&
                                op.hasKernelForDispatchKey(key)) {}

void Slot::CallStock(c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  try {
    return stock_.load()->callBoxed(op, keys, &stack);
  } catch (const c10::Error& error) {
    if (!python::IsWithdrawnKernel(error.what_without_backtrace())) throw;
  }
  // The kernel that we kept was another library's, which has since been unregistered. Look again.
  {
    const std::lock_guard lock(mutex);
    Reinstall([&](const Slot& slot) { return meta_router && slot.op == op && IsInstalled(slot); });
  }
  stock_.load()->callBoxed(op, keys, &stack);
}

void Slot::RunStock(c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  CallStock(keys, stack);
  if (has_stock_autograd_kernel)
    TrackWithGradients(torch::jit::last(stack, schema.returns().size()));
}

void Slot::Count() {
  std::call_once(counter_made_, [&] {
    const std::string& name = op.schema().name();
    counter_.emplace("xla" + name.substr(name.find("::")));
  });
  counter_->AddValue(1);
}

// Each kernel lookup leaks a token in the dispatcher, so it is repeated only when the op's kernels
// have changed. The old kernel is leaked too, since another thread may be inside it.
void Slot::LookUpStockKernel() {
  if (stock_ != nullptr) {  // The first lookup skips this, to keep the import fast.
    const size_t hash = std::hash<std::string>()(op.dumpState());
    if (std::exchange(kernels_hash_, hash) == hash) return;
  }
  stock_ = new c10::SafeKernelFunction(op.getComputedKernelForDispatchKey(key));
}

void Slot::Install() {
  const std::string space(*op.operator_name().getNamespace());
  library_.emplace(torch::Library::IMPL, space, key, __FILE__, __LINE__);
  library_->impl(record.name.c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(*this)));
}

void InstallKernels(const std::set<std::string>& skipped) {
  const std::lock_guard lock(mutex);
  if (meta_router) return;
  if (slots.empty()) {
    CompleteTable();
    for (const Record& record : Table()) AddSlots(record);
    // Every tensor that stock makes must be seen, so that a sync's graph is known.
    AddOtherSlots([](const c10::OperatorHandle& op) {
      const auto space = op.operator_name().getNamespace();
      return (space == "aten" || space == "xla" || space == "_c10d_functional") &&
             op.hasKernelForDispatchKey(DispatchKey::XLA);
    });
  }
  meta_router.emplace(torch::Library::IMPL, "_", kMetaRouterKey, __FILE__, __LINE__);
  meta_router->fallback(torch::CppFunction::makeFromBoxedFunction<&RouteMeta>());
  for (Slot& slot : slots) {
    const bool is_served =
        slot.purpose != Slot::Purpose::kObserve && slot.purpose != Slot::Purpose::kTrack;
    slot.only_observes = !is_served || skipped.count(slot.record.name) > 0;
  }
  Reinstall(IsInstalled);
}

bool AreKernelsInstalled() { return meta_router.has_value(); }

Slot& BackendSlot(const std::string& op) {
  const std::lock_guard lock(mutex);
  return *std::find_if(slots.begin(), slots.end(), [&](const Slot& slot) {
    return slot.record.name == op && slot.key == DispatchKey::XLA;
  });
}

void ObserveOtherOps() {
  static bool is_done = false;
  const std::lock_guard lock(mutex);
  if (std::exchange(is_done, true)) return;
  AddOtherSlots([](const c10::OperatorHandle& op) {
    return op.operator_name().getNamespace() == "aten" && EndsAtTheBackend(op);
  });
  Reinstall([](const Slot& slot) { return slot.purpose == Slot::Purpose::kObserve; });
}

void UninstallKernels(const std::set<std::string>& kept, bool observes) {
  const std::lock_guard lock(mutex);
  for (Slot& slot : slots) {
    slot.Uninstall();
    slot.only_observes = kept.count(slot.record.name) == 0;
  }
  meta_router.reset();
  Reinstall([&](const Slot& slot) {
    return !slot.only_observes || (observes && slot.is_terminal_kernel);
  });
}

}  // namespace txs
