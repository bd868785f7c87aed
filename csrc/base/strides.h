// Note [CPU's strides]
// An xla tensor claims to be contiguous, whatever it is:
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/tensor_impl.cpp#L171
// So on stock, contiguous() and reshape() give a view where CPU gives a copy, and a write to either
// tensor reaches the other.
//
// We repeat each view op on meta tensors, and so know the strides that the view has on CPU. A view
// that is not contiguous there says so in is_contiguous(), though its stride() stays stock's: true
// strides would change the graph. Where CPU's strides are not known, a tensor behaves as on stock.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace txs {

// The input to give stock's view op, which would take an old value whose buffer may be gone. The
// input itself must stay as it is, since PyTorch's composites hold its sizes across a view op.
at::Tensor UpToDate(const at::Tensor& input);

// `views` is the result of a view op on an xla tensor. It may be replaced.
void NoteStrides(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args,
                 c10::IValue& views);

// The same for an op such as transpose_(), which `run` applies to the first argument.
void NoteStridesInPlace(const c10::OperatorHandle& op, const torch::jit::Stack& args,
                        c10::function_ref<void()> run);

// Whether CPU is known to copy the tensor in order to give it these sizes.
bool CopiesToReshape(const at::Tensor& tensor, c10::SymIntArrayRef sizes);

}  // namespace txs
