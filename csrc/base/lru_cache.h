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

// Holds the most recently used values, up to a number of entries and of bytes.
template <typename Value>
class LruCache {
 public:
  LruCache(size_t most_entries, size_t most_bytes)
      : most_entries_(most_entries), most_bytes_(most_bytes) {}

  std::optional<Value> Find(const CacheKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key.bytes());
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `bytes` is what the value holds elsewhere. The newest entry stays, whatever its size.
  void Insert(const CacheKey& key, Value value, size_t bytes = 0) {
    Entries evicted;  // Destroyed after the lock is released: a destructor may run Python.
    const std::lock_guard lock(mutex_);
    if (index_.count(key.bytes()) > 0) return;
    entries_.push_front({std::string(key.bytes()), std::move(value), bytes + key.bytes().size()});
    index_.emplace(entries_.front().key, entries_.begin());
    bytes_ += entries_.front().bytes;
    while (entries_.size() > most_entries_ || (bytes_ > most_bytes_ && entries_.size() > 1)) {
      bytes_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
      evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    size_t bytes;
  };
  using Entries = std::list<Entry>;

  const size_t most_entries_, most_bytes_;
  size_t bytes_ = 0;
  std::mutex mutex_;
  Entries entries_;  // Most recently used first.
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace txs
