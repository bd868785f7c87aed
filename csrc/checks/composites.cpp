// Ops that PyTorch builds from others, and that have to be met whole.
#include "dispatch/host.h"
#include "dispatch/registry.h"

namespace txs {
namespace {

// Lets checked() see a composite op before PyTorch takes it apart.
Status ShowToChecked(const Call& call) {
  return host::IsObserving() ? host::Observe(call, {}) : OkStatus();
}

const Register kOps = {
    Guard("aten::_chunk_cat"),
    Guard("aten::addr"),
    Guard("aten::index_fill.int_Scalar"),
    Guard("aten::index_fill.int_Tensor"),
    Check<ShowToChecked>("aten::embedding_bag", Layer::kEntry),
    Check<ShowToChecked>("aten::embedding_bag.padding_idx", Layer::kEntry),
    Check<ShowToChecked>("aten::linalg_inv", Layer::kEntry),
    Check<ShowToChecked>("aten::one_hot", Layer::kEntry),
};

}  // namespace
}  // namespace txs
