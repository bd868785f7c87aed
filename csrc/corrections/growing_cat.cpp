// A loop that appends each batch's results to one tensor, as Trainer's evaluation does, gives cat()
// a new shape at every turn. While the tensor is small, the CPU joins it sooner than that compiles.
// See Note [What changes from turn to turn].
#include "base/functions.h"
#include "base/history.h"
#include "base/numbers.h"
#include "base/python.h"

namespace txs {
namespace {

constexpr size_t kMostBytesOfACat = 32 << 20;

bool CanBeJoined(const Call& call, const at::Tensor& all, const at::Tensor& part, int64_t dim) {
  if (!TakesNumbers(call, all) || !TakesNumbers(call, part) || all.device() != part.device() ||
      all.dtype() != part.dtype() || all.is_complex() || dim < -all.dim() || dim >= all.dim()) {
    return false;
  }
  at::DimVector sizes(all.sizes());
  if (part.dim() == all.dim()) sizes[dim < 0 ? dim + all.dim() : dim] = part.size(dim);
  return part.sizes().equals(sizes);
}

StatusOr<torch::jit::Stack> growing_cat(const Call& call, std::vector<at::Tensor> tensors,
                                        int64_t dim) {
  const torch::jit::Stack none;
  if (tensors.size() != 2 || !CanBeJoined(call, tensors[0], tensors[1], dim)) return none;
  const at::Tensor &all = tensors[0], &part = tensors[1];
  if (all.nbytes() + part.nbytes() > kMostBytesOfACat) return none;
  TXS_ASSIGN_OR_RETURN(const bool is_cut, Catching([&] {
                         const CacheKey key =
                             CacheKey().Add(part.device().index()).Add(part.sizes());
                         return history::FeedsItself(key, CacheKey().Add(all.numel()),
                                                     CacheKey().Add(all.numel() + part.numel())) &&
                                python::IsCheapToFetch(tensors);
                       }));
  if (!is_cut) return none;
  TXS_RETURN(call.RunOnCpu());
}

const Export kFunctions = {TXS_METHOD(growing_cat)};

}  // namespace
}  // namespace txs
