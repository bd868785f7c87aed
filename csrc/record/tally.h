// The part of a step's record that every op pays for: how the ops are connected, and which results
// the program still holds. It runs no Python.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "base/call.h"
#include "record/trace.h"

namespace txs {

// Of the op, its tensors' shapes and dtypes, and its integers, flags and strings.
size_t HashOf(const Call& call);

double BytesOfLargest(const std::vector<at::Tensor>& tensors);

// Which ops Python sees. A brief record leaves out those that have run before on such operands,
// since they cannot be why a graph fails, but for the one with the largest result.
enum class Detail { kNone, kBrief, kFull };

class Tally {
 public:
  // Returns whether Python must see the call too.
  bool Add(const Call& call, const std::vector<at::Tensor>& outputs,
           const std::vector<at::Tensor>& inputs, double bytes);
  void Connect(size_t op, const std::vector<at::Tensor>& outputs,
               const std::vector<at::Tensor>& inputs, double bytes);
  // Says that Python had nothing more to do for the last call.
  void NoteAsPlain() { plain_.insert(last_signature_); }
  // Says that the calls so far have run.
  void Confirm();

  std::vector<at::Tensor> Live();
  std::optional<int64_t> PositionOf(const at::Tensor& tensor) const;
  void RestartWiring();
  void Clear();

  Trace trace;
  Detail detail = Detail::kNone;
  bool is_paused = false;  // The ops are our own.
  size_t wiring = 0;
  int64_t length = 0;

 private:
  void DropDead();

  std::vector<at::Tensor> results_;
  std::unordered_set<const c10::TensorImpl*> held_;
  std::unordered_map<const c10::TensorImpl*, int64_t> positions_;
  std::unordered_set<size_t> plain_;
  size_t last_signature_ = 0;
  int64_t next_position_ = 0, first_position_ = 0;
  double largest_ = 0, bytes_since_drop_ = 0;
};

}  // namespace txs
