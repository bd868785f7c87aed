#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/AutogradState.h>

namespace txs {

// A view of a normal tensor must be a normal tensor, in inference mode too. Functionalization makes
// it an inference tensor, so that on stock every such view fails, and LayerNorm with it. While this
// lives, tensors are made as they would be outside inference mode.
class NormalViewScope {
 public:
  explicit NormalViewScope(const at::Tensor* base)
      : suspended_(base != nullptr && State().get_inference_mode() && !base->is_inference()) {
    if (suspended_) State().set_inference_mode(false);
  }
  ~NormalViewScope() {
    if (suspended_) State().set_inference_mode(true);
  }
  NormalViewScope(const NormalViewScope&) = delete;

 private:
  static c10::AutogradState& State() { return c10::AutogradState::get_tls_state(); }

  const bool suspended_;
};

}  // namespace txs
