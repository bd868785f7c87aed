#include "record/tally.h"

#include <c10/util/hash.h>

#include <mutex>

#include "base/tensors.h"

namespace txs {
namespace {

constexpr size_t kMostSignatures = 16384;
// A weak reference would keep an xla tensor's memory too, so results are held, and let go of often.
constexpr double kMostHeldBytes = 16 << 20, kLeastBytesAnOp = 16 << 10;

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

bool Tally::Add(const Call& call, const std::vector<at::Tensor>& outputs,
                const std::vector<at::Tensor>& inputs, double bytes) {
  Connect(std::hash<const void*>()(&call.schema()), outputs, inputs, bytes);
  last_signature_ = HashOf(call);
  const bool is_largest = bytes > largest_;
  largest_ = std::max(largest_, bytes);
  const std::lock_guard lock(mutex);
  return detail == Detail::kFull || is_largest || signatures_that_ran.count(last_signature_) == 0;
}

void Tally::Connect(size_t op, const std::vector<at::Tensor>& outputs,
                    const std::vector<at::Tensor>& inputs, double bytes) {
  bytes_since_drop_ += std::max(bytes, kLeastBytesAnOp);
  if (bytes_since_drop_ > kMostHeldBytes) DropDead();
  ++length;
  wiring = c10::hash_combine(wiring, op);
  for (const at::Tensor& input : inputs) {
    const auto found = positions_.emplace(input.unsafeGetTensorImpl(), next_position_++).first;
    wiring = c10::hash_combine(wiring, found->second - first_position_);
  }
  for (const at::Tensor& output : outputs) {
    positions_[output.unsafeGetTensorImpl()] = next_position_++;
    if (detail != Detail::kBrief) continue;
    if (held_.insert(output.unsafeGetTensorImpl()).second) results_.push_back(output);
  }
}

void Tally::Confirm() {
  const std::lock_guard lock(mutex);
  if (signatures_that_ran.size() > kMostSignatures) signatures_that_ran.clear();
  signatures_that_ran.insert(plain_.begin(), plain_.end());
}

void Tally::DropDead() {
  const auto is_dead = [&](const at::Tensor& result) {
    if (result.use_count() > 1) return false;
    positions_.erase(result.unsafeGetTensorImpl());
    held_.erase(result.unsafeGetTensorImpl());
    return true;
  };
  results_.erase(std::remove_if(results_.begin(), results_.end(), is_dead), results_.end());
  bytes_since_drop_ = 0;
}

std::vector<at::Tensor> Tally::Live() {
  DropDead();
  return results_;
}

std::optional<int64_t> Tally::PositionOf(const at::Tensor& tensor) const {
  const auto found = positions_.find(tensor.unsafeGetTensorImpl());
  if (found == positions_.end()) return std::nullopt;
  return found->second - first_position_;
}

void Tally::RestartWiring() {
  first_position_ = next_position_;
  wiring = 0;
  plain_.clear();
}

void Tally::Clear() {
  RestartWiring();
  results_.clear();
  held_.clear();
  positions_.clear();
  length = 0;
  largest_ = 0;
}

}  // namespace txs
