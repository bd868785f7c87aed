#include "record/trace.h"

#include <c10/util/hash.h>

#include "record/tally.h"

namespace txs {
namespace {

constexpr size_t kMostCalls = 1 << 16;

}  // namespace

bool Trace::Add(const Call& call) {
  if (calls_.list.size() == kMostCalls) return false;
  const size_t signature = HashOf(call);
  path = c10::hash_combine(path, signature);
  calls_.signature = c10::hash_combine(calls_.signature, signature);
  calls_.list.push_back({path, Repeat(call, /*keeps_host_tensors=*/false)});
  return paths_.insert(path).second;
}

Calls Trace::Take(size_t origin) {
  path = origin;
  return std::exchange(calls_, {});
}

}  // namespace txs
