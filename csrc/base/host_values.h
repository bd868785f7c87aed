// What the host knows of an xla tensor's values: it uploaded them, and has since only moved them
// about. Each move is repeated on the host's copy, if it is a view or as small as a batch.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "base/live_tensors.h"

namespace txs {

// Counts a copy against the memory that all may take, or returns an undefined tensor. It may take
// up to half of the room that is left, so large ones never crowd out a batch.
at::Tensor WithinBudget(const at::Tensor& copy);

// These return an undefined tensor where the values are not known, or are too many to keep.
at::Tensor ValuesOf(const at::Tensor& tensor);
at::Tensor Uploaded(const at::Tensor& source);
// The values, as a copy into `result` converts and broadcasts them.
at::Tensor Copied(const at::Tensor& values, const at::Tensor& result);

// Notes the values of the results of an op that moves values about, such as a slice.
void NoteRearrangement(const c10::OperatorHandle& op, torch::jit::Stack args,
                       c10::ArrayRef<c10::IValue> results);

// The first known value that is `size` or more, and is not `ignored`.
std::optional<int64_t> FirstPast(const at::Tensor& tensor, int64_t size,
                                 std::optional<int64_t> ignored);

}  // namespace txs
