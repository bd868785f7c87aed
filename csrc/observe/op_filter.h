// The part of a step's record that every op pays for: which calls Python need not see.
#pragma once

#include <unordered_set>

#include "base/call.h"
#include "observe/call_log.h"

namespace txs {

// Of the op, its tensors' shapes and dtypes, and its integers, flags and strings.
size_t HashOf(const Call& call);

double BytesOfLargest(const std::vector<at::Tensor>& tensors);

// Which ops Python sees. A brief record leaves out those that have run before on such operands,
// since they cannot be why a graph fails, but for the one with the largest result.
enum class Detail { kNone, kBrief, kFull };

class OpFilter {
 public:
  // Returns whether Python must see the call too.
  bool Add(const Call& call, double bytes);
  // Says that Python had nothing more to do for the last call.
  void MarkLastAsSkippable() { skippable_.insert(last_signature_); }
  // Says that the calls so far have run.
  void MarkAsRun();

  void Clear();

  CallLog call_log;
  Detail detail = Detail::kNone;
  bool labels = false;     // Each op's nodes get a label from Python.
  bool is_paused = false;  // The ops are our own.
  int64_t length = 0;

 private:
  std::unordered_set<size_t> skippable_;
  size_t last_signature_ = 0;
  double largest_ = 0;
};

}  // namespace txs
