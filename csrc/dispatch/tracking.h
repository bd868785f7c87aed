// Lists each kernel's results as alive, and facts what is known of them.
#pragma once

#include "base/host_values.h"

namespace txs {

// How the values of an op's result come from those of its arguments.
enum class Provenance {
  kComputed,
  kAlias,   // To torch_xla, it is the first argument itself.
  kClone,   // A copy that a sync gives memory of its own.
  kCopy,    // Of the first argument, perhaps converted or broadcast.
  kCopyIn,  // The same, of the second.
  kMove,    // A view, a padding or the like.
  kUpdate,  // It has no result. It says that the second argument has taken the first one's place.
};

Provenance ProvenanceOf(const c10::OperatorHandle& op);

// The order in which CPU holds the dimensions of an op's results.
enum class DimOrder { kOfOperands, kOfDestination, kContiguous, kPermuted };

DimOrder DimOrderOf(const c10::OperatorHandle& op);

// Is made before a kernel runs, which takes its arguments away.
class Tracking {
 public:
  // An upload inside another op is not the program's.
  Tracking(const c10::OperatorHandle& op, Provenance provenance, DimOrder order,
           c10::ArrayRef<c10::IValue> args, bool writes, bool is_top_level);
  void NoteResults(c10::ArrayRef<c10::IValue> results) const;

 private:
  const c10::OperatorHandle& op_;
  const Provenance provenance_;
  bool may_be_permuted_;
  at::Tensor aliased_, copied_;
  std::shared_ptr<TensorFacts> source_;
  torch::jit::Stack moved_;  // The arguments of a move of known values.
};

// The same for the kernels that stock has at autograd's key. Their backward calls no op.
void TrackWithGradients(c10::ArrayRef<c10::IValue> results);

}  // namespace txs
