#include "base/history.h"

#include <c10/util/hash.h>
#include <torch/csrc/autograd/function.h>

#include <array>
#include <atomic>

#include "base/python.h"

namespace txs::history {
namespace {

// A program may use a few sizes, as for training, validation and the last batch of each.
constexpr size_t kFirstValues = 4;

struct Values {
  std::mutex mutex;
  c10::SmallVector<size_t, kFirstValues> first;  // Their hashes.
  std::array<size_t, 2> last_results = {};
  std::atomic<bool> is_counted = false;
};

auto& calls = *new LruCache<std::shared_ptr<Values>>(1 << 16, 16 << 20);
std::atomic<int64_t> generation = 0, runs = 0, changes = 0;
thread_local uint64_t position = 0;
thread_local int64_t runs_at_last_op = 0;

size_t HashOf(const CacheKey& key) { return std::hash<std::string_view>()(key.bytes()); }

std::shared_ptr<Values> ValuesAtPosition(CacheKey& call) {
  call.Add(position).Add(generation);
  std::shared_ptr<Values> values = calls.Find(call).value_or(nullptr);
  if (!values) calls.Insert(call, values = std::make_shared<Values>());
  return values;
}

// Returns how many first values there are, or 0 if this one is not among them.
size_t Note(Values& values, const CacheKey& value) {
  const size_t hash = HashOf(value);
  const std::lock_guard lock(values.mutex);
  auto& first = values.first;
  if (std::count(first.begin(), first.end(), hash) > 0) return first.size();
  if (first.size() == kFirstValues) return 0;
  first.push_back(hash);
  return first.size();
}

}  // namespace

void NoteOp(const void* op) {
  if (python::IsToolsOwn()) return;
  // Autograd's thread runs no graph itself, so it goes by the other threads' runs.
  const int64_t now = runs;
  const bool has_run = std::exchange(runs_at_last_op, now) != now;
  if (has_run && torch::autograd::get_current_node() != nullptr) position = 0;
  position = c10::twang_mix64(position + reinterpret_cast<uintptr_t>(op));
}

void NoteRun() {
  if (python::IsToolsOwn()) return;
  position = 0;
  ++runs;
}

bool HasChanged(CacheKey call, const CacheKey& value) {
  if (python::IsToolsOwn()) return false;
  const std::shared_ptr<Values> values = ValuesAtPosition(call);
  if (Note(*values, value) == 1 || !python::MayUseHistory()) return false;
  if (!values->is_counted.exchange(true)) ++changes;
  return true;
}

bool KeepsChanging(CacheKey call, const CacheKey& value) {
  return !python::IsToolsOwn() && Note(*ValuesAtPosition(call), value) == 0 &&
         python::MayUseHistory();
}

bool FeedsItself(CacheKey call, const CacheKey& input, const CacheKey& result) {
  if (python::IsToolsOwn()) return false;
  const std::shared_ptr<Values> values = ValuesAtPosition(call);
  {
    // Two are kept, since a fallback sends the calls for several results to one position.
    const std::lock_guard lock(values->mutex);
    auto& [older, newer] = values->last_results;
    const bool follows = HashOf(input) == older || HashOf(input) == newer;
    if (HashOf(result) != newer) older = std::exchange(newer, HashOf(result));
    if (!follows) return false;
  }
  return python::MayUseHistory();
}

int64_t ChangeCount() { return changes; }

void Forget() { ++generation; }

}  // namespace txs::history
