// A bounded, thread-safe cache, and the byte strings that serve as its keys.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace txs {

// Lists and texts are prefixed with their length, so different inputs never share a key.
class CacheKey {
 public:
  CacheKey& Add(int64_t number) {
    words_.push_back(number);
    return *this;
  }
  CacheKey& Add(c10::IntArrayRef numbers) {
    Add(numbers.size()).words_.append(numbers.begin(), numbers.end());
    return *this;
  }
  CacheKey& Add(std::string_view text) {
    const size_t start = Add(text.size()).words_.size();
    words_.resize(start + (text.size() + 7) / 8);
    text.copy(reinterpret_cast<char*>(words_.data() + start), text.size());
    return *this;
  }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), 8 * words_.size()};
  }

 private:
  c10::SmallVector<int64_t, 64> words_;
};

template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(const CacheKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key.bytes());
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void Insert(const CacheKey& key, Value value) {
    Entries evicted;  // Destroyed after the lock is released: a destructor may run Python.
    const std::lock_guard lock(mutex_);
    if (index_.count(key.bytes()) > 0) return;
    entries_.emplace_front(key.bytes(), std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() <= capacity_) return;
    index_.erase(entries_.back().first);
    evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;

  const size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // Most recently used first.
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace txs
