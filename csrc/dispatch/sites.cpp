#include "dispatch/sites.h"

#include <unordered_set>

#include "base/quiet.h"
#include "dispatch/python.h"
#include "dispatch/kernel.h"
#include "dispatch/meta.h"

namespace txs {
namespace {

using c10::DispatchKey;

// Never destroyed: at exit there is no need to restore stock.
auto& sites = *new std::deque<Site>;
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

void AddSites(const Record& record) {
  const c10::OperatorHandle op = FindOp(record.name);
  for (const DispatchKey key : KeysOf(record.layer)) {
    sites.emplace_back(record, op, key, Site::Duty::kRecord);
  }
  if (record.autocasts || record.name == "aten::batch_norm")
    sites.emplace_back(record, op, DispatchKey::AutocastXLA, Site::Duty::kAutocast);
  if (record.layer == Layer::kEntry || record.layer == Layer::kFunctional) return;
  if (!record.updates_with.empty()) {
    sites.emplace_back(record, op, DispatchKey::Functionalize, Site::Duty::kUpdate);
  } else if (IsFunctionalizedOut(op)) {
    sites.emplace_back(record, op, DispatchKey::Functionalize, Site::Duty::kOut);
  } else if (IsViewInPlace(op)) {
    sites.emplace_back(record, op, DispatchKey::Functionalize, Site::Duty::kViewInPlace);
  } else if (IsFunctionalizedView(op)) {
    sites.emplace_back(record, op, DispatchKey::Functionalize, Site::Duty::kView);
    if (record.layer == Layer::kNone && op.hasKernelForDispatchKey(DispatchKey::XLA)) {
      sites.emplace_back(record, op, DispatchKey::XLA, Site::Duty::kView);
    }
  }
}

// Stands at the XLA key of each chosen op that has no site there. Tools see only ATen's.
void AddOtherSites(const std::function<bool(const c10::OperatorHandle&)>& is_chosen) {
  static auto& records = *new std::deque<Record>;
  std::unordered_set<c10::OperatorHandle> met;
  for (const Site& site : sites) {
    if (site.key == DispatchKey::XLA) met.insert(site.op);
  }
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || met.count(*op) || !is_chosen(*op)) continue;
    records.push_back({c10::toString(name), Layer::kNone});
    const auto duty = name.getNamespace() == "aten" ? Site::Duty::kWatch : Site::Duty::kTrack;
    sites.emplace_back(records.back(), *op, DispatchKey::XLA, duty).only_watches = true;
  }
}

bool Stands(const Site& site) { return !site.only_watches || site.is_stocks_last; }

// Stock's kernels are taken before any of ours changes what the dispatcher computes.
void Reinstall(const std::function<bool(const Site&)>& is_chosen) {
  const Quiet quiet;  // PyTorch warns when a kernel is overridden.
  for (const auto step : {&Site::Uninstall, &Site::TakeStock, &Site::Install}) {
    for (Site& site : sites) {
      if (is_chosen(site)) (site.*step)();
    }
  }
}

class BoxedKernel final : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(Site& site) : site_(site) {}

  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    RunKernel(site_, keys, *stack);
  }

 private:
  Site& site_;
};

}  // namespace

Site::Site(const Record& record, c10::OperatorHandle op, DispatchKey key, Duty duty)
    : record(record),
      op(op),
      key(key),
      duty(duty),
      makes_view(key != DispatchKey::AutogradXLA && IsFunctionalizedView(op)),
      traits{op.hasTag(at::Tag::pointwise) && !op.schema().hasAnyAliasInfo(),
             op.schema().name().find("backward") != std::string::npos,
             op.hasKernelForDispatchKey(DispatchKey::XLA),
             EndsAtTheBackend(op) && !op.hasKernelForDispatchKey(DispatchKey::XLA)},
      schema(op.schema()),
      updates_with(duty == Duty::kUpdate ? std::optional(FindOp(record.updates_with))
                                         : std::nullopt),
      is_stocks_last(key == DispatchKey::XLA && EndsAtTheBackend(op)),
      // Batch norm's schema does not say that it writes its running statistics.
      changes_state(schema.is_mutable() || schema.argumentIndexWithName("running_mean") ||
                    op.hasTag(at::Tag::nondeterministic_seeded)),
      lineage(LineageOf(op)),
      order(OrderOf(op)),
      has_stocks_autograd(key == DispatchKey::AutogradXLA && op.hasKernelForDispatchKey(key)) {}

void Site::CallStock(c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  try {
    return stock_.load()->callBoxed(op, keys, &stack);
  } catch (const c10::Error& error) {
    if (!host::IsWithdrawnKernel(error.what_without_backtrace())) throw;
  }
  // What we took for stock was another library's kernel. Stock's own lies behind ours now.
  {
    const std::lock_guard lock(mutex);
    Reinstall([&](const Site& site) { return meta_router && site.op == op && Stands(site); });
  }
  stock_.load()->callBoxed(op, keys, &stack);
}

void Site::RunStock(c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  CallStock(keys, stack);
  if (has_stocks_autograd) TrackWithGradients(torch::jit::last(stack, schema.returns().size()));
}

void Site::Count() {
  std::call_once(counter_made_, [&] {
    const std::string& name = op.schema().name();
    counter_.emplace("xla" + name.substr(name.find("::")));
  });
  counter_->AddValue(1);
}

// Each taking leaves a token in the dispatcher for good, so it is done only when the op's kernels
// have changed. The kernel taken before is kept, since another thread may be inside it.
void Site::TakeStock() {
  if (stock_ != nullptr) {  // The import is spared the time.
    const size_t hash = std::hash<std::string>()(op.dumpState());
    if (std::exchange(kernels_hash_, hash) == hash) return;
  }
  stock_ = new c10::SafeKernelFunction(op.getComputedKernelForDispatchKey(key));
}

void Site::Install() {
  const std::string space(*op.operator_name().getNamespace());
  library_.emplace(torch::Library::IMPL, space, key, __FILE__, __LINE__);
  library_->impl(record.name.c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(*this)));
}

void Interpose(const std::set<std::string>& skipped) {
  const std::lock_guard lock(mutex);
  if (meta_router) return;
  if (sites.empty()) {
    CompleteTable();
    for (const Record& record : Table()) AddSites(record);
    // Every tensor that stock makes must be seen, so that a sync's graph is known.
    AddOtherSites([](const c10::OperatorHandle& op) {
      const auto space = op.operator_name().getNamespace();
      return (space == "aten" || space == "xla" || space == "_c10d_functional") &&
             op.hasKernelForDispatchKey(DispatchKey::XLA);
    });
  }
  meta_router.emplace(torch::Library::IMPL, "_", kMetaRouterKey, __FILE__, __LINE__);
  meta_router->fallback(torch::CppFunction::makeFromBoxedFunction<&RouteMeta>());
  for (Site& site : sites) {
    const bool is_served = site.duty != Site::Duty::kWatch && site.duty != Site::Duty::kTrack;
    site.only_watches = !is_served || skipped.count(site.record.name) > 0;
  }
  Reinstall(Stands);
}

Site& BackendSite(const std::string& op) {
  const std::lock_guard lock(mutex);
  return *std::find_if(sites.begin(), sites.end(), [&](const Site& site) {
    return site.record.name == op && site.key == DispatchKey::XLA;
  });
}

void WatchOtherOps() {
  static bool is_done = false;
  const std::lock_guard lock(mutex);
  if (std::exchange(is_done, true)) return;
  AddOtherSites([](const c10::OperatorHandle& op) {
    return op.operator_name().getNamespace() == "aten" && EndsAtTheBackend(op);
  });
  Reinstall([](const Site& site) { return site.duty == Site::Duty::kWatch; });
}

void Withdraw(const std::set<std::string>& kept, bool watches) {
  const std::lock_guard lock(mutex);
  for (Site& site : sites) {
    site.Uninstall();
    site.only_watches = kept.count(site.record.name) == 0;
  }
  meta_router.reset();
  Reinstall(
      [&](const Site& site) { return !site.only_watches || (watches && site.is_stocks_last); });
}

}  // namespace txs
