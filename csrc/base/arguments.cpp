#include "base/arguments.h"

#include "base/tensors.h"

namespace txs {

c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& function) {
  if (value.isTensor()) return value.toTensor().defined() ? function(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) {
    mapped.push_back(MapTensors(element, function));
  }
  return mapped;
}

std::vector<at::Tensor> XlaTensorsAmong(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  ForEachTensor(values, [&](const at::Tensor& tensor) {
    if (tensor.is_xla()) tensors.push_back(tensor);
  });
  return tensors;
}

bool HasDynamicTensor(const Call& call) {
  bool found = false;
  ForEachTensor(call.args(), [&](const at::Tensor& t) { found = found || IsDynamic(t); });
  return found;
}

Role RoleOf(const c10::FunctionSchema& schema, size_t position) {
  const std::string& name = schema.arguments()[position].name();
  if (name == "mask" || name == "condition") return Role::kMask;
  const bool is_label = name == "target" && schema.argumentIndexWithName("ignore_index");
  const bool is_index = name == "index" || name == "indices" || name == "offsets";
  return is_label || is_index ? Role::kIndex : Role::kOperand;
}

bool IsDtype(const c10::Argument& parameter) {
  c10::TypePtr type = parameter.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

std::string DescribeTensors(const Call& call) {
  std::vector<std::string> described;
  for (size_t i = 0; i < call.args().size(); ++i) {
    std::vector<std::string> tensors;
    ForEachTensor(call.args()[i], [&](const at::Tensor& tensor) {
      if (!IsNumber(tensor)) tensors.push_back(Describe(tensor));
    });
    if (tensors.empty()) continue;
    const bool list = call.args()[i].isList();
    described.push_back(StrCat("`", UserName(call.schema().arguments()[i].name()), "` ",
                               list ? "[" : "", c10::Join(", ", tensors), list ? "]" : ""));
  }
  return described.empty() ? "" : StrCat(" Got ", c10::Join(", ", described), ".");
}

}  // namespace txs
