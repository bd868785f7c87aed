// The xla tensors that are alive, which torch_xla lists for no one, and what we note of each.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

namespace txs {

class HostValues;

// Tensors that are one tensor to torch_xla, as after detach(), share theirs.
struct Notes {
  bool is_clone = false;
  std::shared_ptr<const HostValues> values;
};

// The tensor that kernels see, below functionalization.
const at::Tensor& Inner(const at::Tensor& tensor);

// Lists a tensor for as long as it lives, and keeps nothing of it alive. Only an xla tensor is.
void Track(const at::Tensor& tensor);
bool IsTracked(const at::Tensor& tensor);
std::vector<at::Tensor> LiveTensors(c10::DeviceIndex device);

// Returns null if nothing has been noted.
Notes* FindNotes(const at::Tensor& tensor);
void SetNotes(const at::Tensor& tensor, Notes notes);
void ShareNotes(const at::Tensor& source, const at::Tensor& alias);

}  // namespace txs
