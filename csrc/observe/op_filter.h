// Decides, without Python, which ops a thread's observer must see. It runs for every op.
#pragma once

#include <unordered_set>

#include "base/call.h"
#include "observe/call_log.h"

namespace txs {

// Hashes the op, its tensors' shapes and dtypes, and its integers, flags and strings.
size_t HashOf(const Call& call);

double BytesOfLargest(const std::vector<at::Tensor>& tensors);

// Which ops the observer sees. kBrief skips an op that has run before on such operands, since it
// cannot be why a graph fails, unless its result is the largest of the step so far.
enum class Detail { kNone, kBrief, kFull };

class OpFilter {
 public:
  // Returns whether Python must see the call too.
  bool Add(const Call& call, double bytes);
  // Says that no tool asked for the last call, so that kBrief may skip it once it has run.
  void MarkLastAsSkippable() { skippable_.insert(last_signature_); }
  // Says that the graph of the calls so far has run.
  void MarkAsRun();

  void Clear();

  CallLog call_log;
  Detail detail = Detail::kNone;
  bool labels = false;     // Each op's nodes get a label from Python.
  bool is_paused = false;  // The ops are the tool's own, and not the program's.
  int64_t length = 0;      // How many ops the step has had.

 private:
  std::unordered_set<size_t> skippable_;
  size_t last_signature_ = 0;
  double largest_ = 0;
};

}  // namespace txs
