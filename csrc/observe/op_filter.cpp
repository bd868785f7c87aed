#include "observe/op_filter.h"

#include <c10/util/hash.h>

#include <mutex>

#include "base/tensors.h"

namespace txs {
namespace {

constexpr size_t kMaxSignatures = 16384;

auto& signatures_that_ran = *new std::unordered_set<size_t>;
auto& mutex = *new std::mutex;

size_t Hash(size_t hash, const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    for (const int64_t size : UpperBounds(value.toTensor())) hash = c10::hash_combine(hash, size);
    return c10::hash_combine(hash, static_cast<size_t>(value.toTensor().scalar_type()));
  }
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) hash = Hash(hash, element);
  }
  if (value.isString()) return c10::get_hash(hash, value.toStringRef());
  return c10::hash_combine(hash, value.isInt() ? value.toInt() : value.isBool() && value.toBool());
}

}  // namespace

size_t HashOf(const Call& call) {
  size_t hash = std::hash<const void*>()(&call.schema());
  for (const c10::IValue& arg : call.args()) hash = Hash(hash, arg);
  return hash;
}

double BytesOfLargest(const std::vector<at::Tensor>& tensors) {
  double largest = 0;
  for (const at::Tensor& tensor : tensors) {
    largest = std::max(largest, BytesOf(tensor.scalar_type(), UpperBounds(tensor)));
  }
  return largest;
}

bool OpFilter::Add(const Call& call, double bytes) {
  ++length;
  last_signature_ = HashOf(call);
  const bool is_largest = bytes > largest_;
  largest_ = std::max(largest_, bytes);
  const std::lock_guard lock(mutex);
  return detail == Detail::kFull || is_largest || signatures_that_ran.count(last_signature_) == 0;
}

void OpFilter::MarkAsRun() {
  const std::lock_guard lock(mutex);
  if (signatures_that_ran.size() > kMaxSignatures) signatures_that_ran.clear();
  signatures_that_ran.insert(skippable_.begin(), skippable_.end());
}

void OpFilter::Clear() {
  skippable_.clear();
  length = 0;
  largest_ = 0;
}

}  // namespace txs
