#include <c10/core/GradMode.h>

#include "base/functions.h"

namespace txs {
namespace {

// Stock divides by the size of an empty result, which resize_() and `out=` ask for too.
StatusOr<at::Tensor> as_strided_copy(const Call& call, const at::Tensor& input,
                                     at::IntArrayRef size) {
  const bool is_empty = std::count(size.begin(), size.end(), 0) > 0;
  // Autograd keeps its own way, and comes back here without a gradient.
  if (!is_empty ||
      (input.requires_grad() && c10::GradMode::is_enabled() &&
       !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality)))
    TXS_RETURN(call.Stock());
  TXS_RETURN(Catching([&] { return input.new_zeros(size); }));
}

const Export kFunctions = {TXS_METHOD(as_strided_copy)};

}  // namespace
}  // namespace txs
