// What the ops share that make a changing number an operand. See Note [What changes from turn to
// turn].
#pragma once

#include "base/call.h"

namespace txs {

// Whether our builders take this tensor, and an int32 can hold any offset into it.
bool TakesNumbers(const Call& call, const at::Tensor& tensor);

// Whether the call on `tensor` with these `options` has had another `value` before.
StatusOr<bool> HasChanged(const at::Tensor& tensor, at::IntArrayRef options, at::IntArrayRef value);

// Returns the offsets as a CPU tensor, for python::EmitWithNumbers.
at::Tensor Offsets(at::IntArrayRef offsets);

}  // namespace txs
