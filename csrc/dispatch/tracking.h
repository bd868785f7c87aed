// Adds each op's results to the live tensors, and sets their facts. See Note [Live tensors].
#pragma once

#include "base/host_values.h"

namespace txs {

// How the values of an op's result come from those of its arguments.
enum class Provenance {
  kComputed,
  kAlias,      // torch_xla takes the result for the first argument itself, as after detach().
  kClone,      // A copy that a sync gives memory of its own.
  kCopy,       // A copy of the first argument, perhaps converted or broadcast.
  kCopyIn,     // A copy of the second argument into the first.
  kRearrange,  // Only rearranged: a view, a padding, a cat or the like.
  kUpdate,     // `_propagate_xla_data`: the second argument is an in-place update of the first.
};

Provenance ProvenanceOf(const c10::OperatorHandle& op);

// The order in which CPU holds the dimensions of an op's results.
enum class DimOrder { kOfOperands, kOfDestination, kContiguous, kPermuted };

DimOrder DimOrderOf(const c10::OperatorHandle& op);

// Tracks one call. It is constructed before the kernel runs, since that pops the arguments.
class Tracking {
 public:
  // Only an upload that `is_top_level`, and so the program's own, has its values kept on the host.
  Tracking(const c10::OperatorHandle& op, Provenance provenance, DimOrder order,
           c10::ArrayRef<c10::IValue> args, bool writes, bool is_top_level, bool is_repeated);
  void NoteResults(c10::ArrayRef<c10::IValue> results) const;

 private:
  const c10::OperatorHandle& op_;
  const Provenance provenance_;
  bool may_be_permuted_;
  at::Tensor aliased_, copied_;
  std::shared_ptr<TensorFacts> source_;
  bool is_upload_ = false;
  torch::jit::Stack repeated_;  // The arguments of an op on exact values.
  torch::jit::Stack moved_;     // The arguments of a move of known values.
};

// Tracks the results of a kernel that stock has at the Autograd key, and later their gradients.
// Neither passes through a kernel of ours.
void TrackWithGradients(c10::ArrayRef<c10::IValue> results);

}  // namespace txs
