#include "dispatch/cuts.h"

#include <ATen/SequenceNumber.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>
#include <torch/csrc/autograd/function.h>

#include <array>
#include <mutex>
#include <unordered_set>

#include "base/arguments.h"
#include "base/python.h"
#include "base/tensors.h"
#include "dispatch/python.h"
#include "dispatch/signature.h"

namespace txs {
namespace {

// An op may bring new shapes to this many graphs, and earns one more for each stretch with none.
constexpr int kMostNewGraphs = 4;
constexpr int64_t kGraphsInAStretch = 256;
// A shape that was cut is lowered once this many steps have had it, each soon after the last.
constexpr int kStepsThatSettle = 3;
constexpr int64_t kSoon = 4;
constexpr size_t kMostShapes = 1024;

// The weight of the calls that may be pending behind an op's first, and what each kind weighs.
constexpr int kMostWeight = 12;
constexpr int kTurnOfALoop = 4, kAnotherShape = 1, kPartOfTraining = 0;

// Past these, what lies between two syncs is a loop and not a step.
constexpr int kMostBackwardPasses = 16;
constexpr int64_t kMostCallsInInference = 64;

thread_local int64_t transfers = 0;

bool IsInBackward() { return torch::autograd::get_current_node() != nullptr; }

// Where a device is in its program.
struct Clock {
  int64_t step = 0;
  int64_t graph = 0;
  int backward_passes = 0;  // In this step.
};

// Keeps an op that meets ever new shapes from compiling the graph around it for each.
class Shapes {
 public:
  // Notes the call, and returns whether it has come in this step before.
  bool Meet(size_t shape, const Clock& now) {
    if (seen_.size() >= kMostShapes) ForgetUnsettled(now);
    if (seen_.count(shape) == 0) {
      const int64_t quiet_graphs = now.graph - std::exchange(last_met_new_, now.graph);
      new_graphs_ = std::max<int64_t>(new_graphs_ - quiet_graphs / kGraphsInAStretch, 0);
    }
    Seen& seen = seen_[shape];
    if (seen.step == now.step) return true;
    seen.steps_running = now.step - seen.step <= kSoon ? seen.steps_running + 1 : 1;
    seen.step = now.step;
    return false;
  }

  bool Admits(size_t shape, const Clock& now) {
    const Seen& seen = seen_[shape];
    if (seen.is_lowered || seen.steps_running >= kStepsThatSettle) return true;
    return !seen.is_cut && (new_graphs_ < kMostNewGraphs || last_new_graph_ == now.graph);
  }

  void NoteCut(size_t shape) { seen_[shape].is_cut = true; }

  void NoteLowered(size_t shape, const Clock& now) {
    if (std::exchange(seen_[shape].is_lowered, true)) return;
    if (std::exchange(last_new_graph_, now.graph) != now.graph) ++new_graphs_;
  }

  // The whole model has been compiled for new shapes, so a cut would have spared nothing.
  void Pardon() {
    new_graphs_ = 0;
    for (auto& [shape, seen] : seen_) seen.is_cut = false;
  }

 private:
  struct Seen {
    int64_t step = -kSoon - 1;
    int steps_running = 0;
    bool is_lowered = false;
    bool is_cut = false;
  };

  void ForgetUnsettled(const Clock& now) {
    for (auto at = seen_.begin(); at != seen_.end();) {
      const bool is_in_use = at->second.is_lowered && now.step - at->second.step <= kSoon;
      at = is_in_use ? std::next(at) : seen_.erase(at);
    }
    if (seen_.size() >= kMostShapes / 2) seen_.clear();
  }

  std::unordered_map<size_t, Seen> seen_;
  int64_t new_graphs_ = 0;
  int64_t last_new_graph_ = -1;
  int64_t last_met_new_ = 0;
};

// Keeps an op in a loop that never syncs from piling all its turns into one graph.
class Pile {
 public:
  // Notes the call, and returns how much it looks like another turn of a loop.
  int Weigh(bool repeats_a_shape, const Clock& now) {
    const Moment last = std::exchange(
        last_, {transfers, at::sequence_number::peek(), now.backward_passes, IsInBackward()});
    if (++calls_ == 1) return 0;
    // These counters are each thread's own, and the backward pass has its own thread.
    const bool is_comparable = last.is_in_backward == last_.is_in_backward;
    const bool is_interrupted = last.backward_passes != last_.backward_passes ||
                                (is_comparable && last.transfers != last_.transfers);
    was_interrupted_ = was_interrupted_ || is_interrupted;
    if (now.step - vouching_step_ <= kSoon && calls_ <= 2 * vouched_calls_) return 0;
    if (is_interrupted) return kTurnOfALoop;
    if (last_.is_in_backward || last.autograd_nodes != last_.autograd_nodes) return kPartOfTraining;
    return repeats_a_shape ? kTurnOfALoop : kAnotherShape;
  }

  // A result that has been read and dropped, as by a server, no longer counts.
  bool Admits(int weight) {
    const auto is_gone = [](const Entry& entry) { return entry.op.expired(); };
    pending_.erase(std::remove_if(pending_.begin(), pending_.end(), is_gone), pending_.end());
    for (const Entry& entry : pending_) weight += entry.weight;
    return !is_cut_ && weight <= kMostWeight;
  }

  void NoteCut() { is_cut_ = true; }
  void NoteLowered(std::weak_ptr<void> op, int weight) { pending_.push_back({op, weight}); }

  // The sync shows that these calls were one step after all, and so the next like it is not cut.
  void EndStep(const Clock& now) {
    const bool is_training = now.backward_passes > 0 && now.backward_passes <= kMostBackwardPasses;
    const bool is_inference = !was_interrupted_ && calls_ <= kMostCallsInInference;
    if (calls_ > 0 && (is_training || is_inference)) {
      const bool is_current = now.step - vouching_step_ <= kSoon;
      vouched_calls_ = is_current ? std::max(calls_, vouched_calls_ * 3 / 4) : calls_;
      vouching_step_ = now.step;
    }
    pending_.clear();
    calls_ = 0;
    was_interrupted_ = is_cut_ = false;
  }

 private:
  struct Moment {
    int64_t transfers;
    uint64_t autograd_nodes;
    int backward_passes;
    bool is_in_backward;
  };
  struct Entry {
    std::weak_ptr<void> op;
    int weight;
  };

  std::vector<Entry> pending_;
  Moment last_ = {};
  int64_t calls_ = 0;
  bool was_interrupted_ = false;
  bool is_cut_ = false;
  int64_t vouched_calls_ = 0;
  int64_t vouching_step_ = -kSoon - 1;
};

struct OpHistory {
  Shapes shapes;
  Pile pile;
};

struct DeviceHistory {
  Clock clock;
  std::unordered_map<const c10::FunctionSchema*, OpHistory> ops;
  size_t backward_hash = 0;  // Of this step's backward ops, less those that we lower.
  std::unordered_set<size_t> known_backwards;
};

struct Device {
  std::mutex mutex;  // No Python runs under it.
  std::atomic<bool> is_in_backward = false;
  DeviceHistory history;
};

auto& devices = *new std::array<Device, 256>;  // For every value of a device's index.

Device& DeviceAt(c10::DeviceIndex index) { return devices[static_cast<uint8_t>(index)]; }

thread_local bool is_lowering = false;

StatusOr<Lowered> LowerAndCheck(const Call& call, Lowering lower) {
  const bool is_nested = std::exchange(is_lowering, true);
  const auto restore = c10::make_scope_exit([&] { is_lowering = is_nested; });
  const int64_t dear_before = python::ExpensiveNodeCount();
  TXS_ASSIGN_OR_RETURN(std::optional<torch::jit::Stack> results, lower());
  if (!results) return Lowered();
  if (!is_nested && python::ExpensiveNodeCount() != dear_before) {
    TXS_ASSIGN_OR_RETURN(const bool may_cut, python::MayCut(XlaTensorsAmong(call.args())));
    if (may_cut) return Lowered{std::nullopt, /*is_cut=*/true};
  }
  for (const at::Tensor& result : XlaTensorsAmong(*results)) {
    TXS_RETURN_IF_ERROR(
        CheckFitsInMemory(call.target(), result.scalar_type(), UpperBounds(result)));
  }
  return Lowered{std::move(results)};
}

}  // namespace

StatusOr<Lowered> LowerUnlessCut(const Call& call, Lowering lower) {
  const std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/true);
  // An op that another is lowered to follows that one.
  if (is_lowering || !signature) TXS_RETURN(LowerAndCheck(call, lower));
  const size_t shape = std::hash<std::string_view>()(signature->key.bytes());
  Device& device = DeviceAt(signature->device);
  const auto with_history = [&](const auto& function) {
    const std::lock_guard lock(device.mutex);
    return function(device.history.ops[&call.schema()], device.history.clock);
  };

  const auto [weight, is_new, is_piling_up] = with_history([&](OpHistory& op, const Clock& now) {
    const int weight = op.pile.Weigh(op.shapes.Meet(shape, now), now);
    return std::tuple(weight, !op.shapes.Admits(shape, now), !op.pile.Admits(weight));
  });
  if (is_new || is_piling_up) {
    TXS_ASSIGN_OR_RETURN(const bool may_cut, python::MayCut(XlaTensorsAmong(call.args())));
    if (!may_cut) TXS_RETURN(LowerAndCheck(call, lower));
    with_history([&, is_new = is_new](OpHistory& op, const Clock&) {
      is_new ? op.shapes.NoteCut(shape) : op.pile.NoteCut();
    });
    return Lowered{std::nullopt, /*is_cut=*/true};
  }

  TXS_ASSIGN_OR_RETURN(Lowered lowered, LowerAndCheck(call, lower));
  if (!lowered.results) return lowered;
  std::weak_ptr<void> pending;
  if (weight > 0) {
    TXS_ASSIGN_OR_RETURN(pending, python::WatchPending(XlaTensorsAmong(*lowered.results)));
  }
  with_history([&, weight = weight](OpHistory& op, const Clock& now) {
    op.shapes.NoteLowered(shape, now);
    if (weight > 0) op.pile.NoteLowered(pending, weight);
  });
  return lowered;
}

namespace history {

void NoteOp(c10::DeviceIndex index, std::string_view signature) {
  Device& device = DeviceAt(index);
  if (!IsInBackward()) return device.is_in_backward.store(false, std::memory_order_relaxed);
  const std::lock_guard lock(device.mutex);
  DeviceHistory& history = device.history;
  if (!device.is_in_backward.exchange(true)) ++history.clock.backward_passes;
  if (is_lowering || signature.empty()) return;
  history.backward_hash =
      c10::hash_combine(history.backward_hash, std::hash<std::string_view>()(signature));
}

void NoteGraph(c10::DeviceIndex index) {
  Device& device = DeviceAt(index);
  const std::lock_guard lock(device.mutex);
  ++device.history.clock.graph;
}

void NoteSync(c10::DeviceIndex index) {
  Device& device = DeviceAt(index);
  const std::lock_guard lock(device.mutex);
  DeviceHistory& history = device.history;
  if (history.known_backwards.size() >= kMostShapes) history.known_backwards.clear();
  const size_t backward = std::exchange(history.backward_hash, 0);
  const bool is_new_model = backward != 0 && history.known_backwards.insert(backward).second;
  for (auto& [schema, op] : history.ops) {
    op.pile.EndStep(history.clock);
    if (is_new_model) op.shapes.Pardon();
  }
  history.clock = {history.clock.step + 1, history.clock.graph + 1};
  device.is_in_backward = false;
}

void NoteTransfer() { ++transfers; }

void Forget() {
  for (Device& device : devices) {
    const std::lock_guard lock(device.mutex);
    device.history = {};
  }
}

}  // namespace history
}  // namespace txs
