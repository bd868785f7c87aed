// Note [Live tensors]
// A sync computes every live tensor that is pending, but no binding of torch_xla's lists them:
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L433
// To know a sync's graph before it runs, we keep a list of our own. Our kernel adds each op's
// results (dispatch/tracking.h), and patches add those of the bindings (_execution/tracking.py). A
// tensor owns its entry, as its BackendMeta, so the list keeps nothing alive. The entry also holds
// the few facts that other parts of the extension need about that tensor.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace txs {

// See exact_values.h.
struct ExactValues {
  at::Tensor values;
  size_t shapes = 0;  // A hash of the shapes of all that they were computed from.
  bool is_a_count = false;
};

// Tensors that torch_xla takes for one, as after detach(), share their facts.
struct TensorFacts {
  bool is_clone = false;
  bool is_rearranged = false;         // It is the result of a view, or of an op such as cat.
  std::weak_ptr<TensorFacts> source;  // For a copy: the tensor whose buffer it may share.
  at::Tensor values;                  // A CPU copy of its values; see host_values.h.
  at::Tensor value_before_step;       // See Note [Undoing a step].
  ExactValues exact = {};
};

// The tensor that kernels see, below functionalization.
const at::Tensor& Inner(const at::Tensor& tensor);

// Adds an xla tensor to the list, until it dies. It ignores any other tensor.
void Track(const at::Tensor& tensor);
bool IsTracked(const at::Tensor& tensor);
// How many tensors have ever been added.
int64_t TrackedCount();
// Returns the live tensors, newest first, without the first `since` that were ever added. A
// `device` of -1 stands for all.
std::vector<at::Tensor> LiveTensors(c10::DeviceIndex device, int64_t since);

// Returns null if no fact has been set.
TensorFacts* FindFacts(const at::Tensor& tensor);
// Returns null only if the tensor is not tracked.
std::shared_ptr<TensorFacts> MakeFacts(const at::Tensor& tensor);
void ShareFacts(const at::Tensor& source, const at::Tensor& alias);
// Clears the facts that a write makes stale. Call it for a write below functionalization.
void NoteWrite(const at::Tensor& tensor);

// Whether it is a clone or a copy, which a run may have to compute though it is not pending.
bool MayNeedItsOwnBuffer(const at::Tensor& tensor);

// Whether CPU might hold the tensor's dimensions out of order, as it does for `x.t() + 1`.
bool MayBePermuted(const at::Tensor& tensor);
void SetMayBePermuted(const at::Tensor& tensor, bool may_be = true);

}  // namespace txs
