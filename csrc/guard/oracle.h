// Asks PyTorch what a call should do, on stand-ins for its tensors.
#pragma once

#include "dispatch/call.h"

namespace txs {

struct Judgement {
  enum Kind {
    kNoOpinion,
    kValid,
    kInvalid,
    kInvalidDtypes,  // Valid if every operand were f32.
  };
  Kind kind = kNoOpinion;
  // If valid, and the op has one result: a tensor of its shape and dtype.
  at::Tensor result;
  // If invalid: what PyTorch raised.
  Builtin builtin = Builtin::kRuntimeError;
  std::string reason;
};

// The meta kernel answers at any size. The CPU kernel has the last word when it is cheap to ask:
// on a small call, and on one that the meta kernel rejects, since it then fails before it computes.
StatusOr<Judgement> Judge(const Call& call);

// Whether an argument selects elements, so that its dtype takes no part in type promotion.
bool IsSelector(const c10::Argument& parameter);

// Replaces each defined tensor in `value`, which may be a list.
c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& function);

template <typename Function>
void ForEachTensor(const c10::IValue& value, const Function& function) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) function(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) ForEachTensor(element, function);
  }
}

// Whether the parameter is a dtype, which the dispatcher passes as an integer.
bool IsDtype(const c10::Argument& parameter);

}  // namespace txs
