// Walks over an op's boxed arguments.
#pragma once

#include <functional>

#include "base/call.h"

namespace txs {

// Visits each defined tensor in `value`, which may be a list.
template <typename Visitor>
void ForEachTensor(const c10::IValue& value, const Visitor& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) ForEachTensor(element, visit);
  }
}

template <typename Visitor>
void ForEachTensor(c10::ArrayRef<c10::IValue> values, const Visitor& visit) {
  for (const c10::IValue& value : values) ForEachTensor(value, visit);
}

// Replaces each defined tensor in `value`, which may be a list.
c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& function);

// toDimVector() asserts on a list of SymInts, as a number below -2^62 arrives.
inline at::DimVector ToInts(const c10::IValue& list) {
  at::DimVector numbers;
  for (const c10::IValue& number : list.toListRef()) numbers.push_back(number.toInt());
  return numbers;
}

// Whether the tensor is a Python number that PyTorch has wrapped.
inline bool IsNumber(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

std::vector<at::Tensor> XlaTensorsAmong(c10::ArrayRef<c10::IValue> values);
bool HasDynamicTensor(const Call& call);

// What a tensor argument is for. Only operands take part in type promotion.
enum class Role { kOperand, kIndex, kMask };
Role RoleOf(const c10::FunctionSchema& schema, size_t position);

// Whether the parameter is a dtype, which the dispatcher passes as an integer.
bool IsDtype(const c10::Argument& parameter);

// " Got `input` f32[2,3], `other` f32[4].", to follow a sentence that is not ours.
std::string DescribeTensors(const Call& call);

}  // namespace txs
