// The strides that a view would have on CPU. An xla tensor claims to be contiguous, whatever it is.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace txs {

// Notes how views come of their first argument, at no more cost than a copy of the others.
class ViewCall {
 public:
  ViewCall(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args);
  void NoteResults(c10::ArrayRef<c10::IValue> views) const;

  struct Step;

 private:
  std::shared_ptr<const Step> step_;
};

// A meta tensor with the strides of a view, if its base were contiguous. Undefined for all
// but the views that Python holds.
at::Tensor WithCpusStrides(const at::Tensor& tensor);

}  // namespace txs
