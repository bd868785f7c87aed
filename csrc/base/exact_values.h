// Answers a read on the host, if it depends only on a few integers that the host has uploaded.
//
// Libraries ask `(mask == 1).all()` of each prompt, which compiles a graph for each length, and
// BatchNorm reads its count of batches in the middle of the model. So the host repeats simple ops
// on small integer tensors. Unlike those of host_values.h, these values have no unknown parts, and
// no check looks at them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "base/live_tensors.h"

namespace txs {

// Whether the host repeats this op.
bool IsRepeatedOnHost(const c10::OperatorHandle& op);

// Whether the host knows every operand of such an op.
bool AreExact(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args);

// These return nothing where the values are not integers, or are too many to keep.
ExactValues ExactUpload(const at::Tensor& values, const at::Tensor& result);
ExactValues ExactResult(const c10::OperatorHandle& op, torch::jit::Stack args,
                        const at::Tensor& result);

inline thread_local bool prefers_the_host = false;

// The answer to a read: for a count, where the shapes have changed, or if the thread prefers the
// host. For any other it returns an undefined tensor, and the read runs its graph, as on stock.
at::Tensor AnswerOnHost(const at::Tensor& tensor);

}  // namespace txs
