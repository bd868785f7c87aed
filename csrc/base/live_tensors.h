// The xla tensors that are alive, which torch_xla lists for no one, and what we note of each.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace txs {

// Tensors that are one tensor to torch_xla, as after detach(), share theirs.
struct TensorFacts {
  bool is_clone = false;
  bool is_moved = false;              // It is a view of another tensor, or the like.
  std::weak_ptr<TensorFacts> source;  // Of a copy that may share its buffer.
  at::Tensor values;                  // On the host; see host_values.h.
  at::Tensor
      value_before_step;  // Its value before the step; see torch_xla_status/_execution/steps.py.
};

// The tensor that kernels see, below functionalization.
const at::Tensor& Inner(const at::Tensor& tensor);

// Lists a tensor for as long as it lives, and keeps nothing of it alive. Only an xla tensor is.
void Track(const at::Tensor& tensor);
bool IsTracked(const at::Tensor& tensor);
// How many tensors have ever been listed.
int64_t TrackedCount();
// Leaves out the first `since` tensors that were listed.
std::vector<at::Tensor> LiveTensors(c10::DeviceIndex device, int64_t since);

// Returns null if nothing has been noted.
TensorFacts* FindFacts(const at::Tensor& tensor);
// Returns null only if the tensor is not listed.
std::shared_ptr<TensorFacts> MakeFacts(const at::Tensor& tensor);
void ShareFacts(const at::Tensor& source, const at::Tensor& alias);
// Call it when an op writes to the tensor itself, below functionalization.
void NoteWrite(const at::Tensor& tensor);

// Whether it is a clone or a copy, which a run may have to compute though it is not pending.
bool MayNeedItsOwnBuffer(const at::Tensor& tensor);

// Whether CPU might hold the tensor's dimensions out of order, as it does for `x.t() + 1`.
bool MayBePermuted(const at::Tensor& tensor);
void SetMayBePermuted(const at::Tensor& tensor, bool may_be = true);

}  // namespace txs
