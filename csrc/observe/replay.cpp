#include "observe/replay.h"

#include "base/arguments.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Takes the place of each xla tensor among the stored arguments.
const at::Tensor& TensorPlaceholder() {
  static const auto& gap = *new at::Tensor(c10::make_intrusive<c10::TensorImpl>(
      c10::DispatchKeySet(c10::DispatchKey::Meta), caffe2::TypeMeta::Make<float>(), at::kMeta));
  return gap;
}

}  // namespace

Replay::Replay(const Call& call, bool keeps_host_tensors) : op_(call.op()) {
  args_.reserve(call.args().size());
  for (const c10::IValue& arg : call.args()) {
    args_.push_back(MapTensors(arg, [&](const at::Tensor& tensor) {
      if (!tensor.is_xla() && (keeps_host_tensors || tensor.dim() == 0)) return tensor;
      inputs_.emplace_back(UpperBounds(tensor), tensor.scalar_type());
      return TensorPlaceholder();
    }));
  }
}

std::vector<std::pair<std::vector<int64_t>, at::ScalarType>> Replay::Inputs() const {
  std::vector<std::pair<std::vector<int64_t>, at::ScalarType>> inputs;
  for (const auto& [sizes, dtype] : inputs_)
    inputs.emplace_back(at::IntArrayRef(sizes).vec(), dtype);
  return inputs;
}

std::vector<std::pair<std::string, c10::IValue>> Replay::Options() const {
  std::vector<std::pair<std::string, c10::IValue>> options;
  for (size_t i = 0; i < args_.size(); ++i) {
    bool has_placeholder = false;
    ForEachTensor(args_[i], [&](const at::Tensor& t) {
      has_placeholder = has_placeholder || t.is_same(TensorPlaceholder());
    });
    if (!has_placeholder) options.emplace_back(schema().arguments()[i].name(), args_[i]);
  }
  return options;
}

std::vector<at::Tensor> Replay::operator()(const std::vector<at::Tensor>& inputs) const {
  torch::jit::Stack stack;
  size_t next = 0;
  for (const c10::IValue& arg : args_) {
    stack.push_back(MapTensors(arg, [&](const at::Tensor& t) {
      return t.is_same(TensorPlaceholder()) ? inputs.at(next++) : t;
    }));
  }
  op_.callBoxed(stack);
  std::vector<at::Tensor> results;
  ForEachTensor(c10::ArrayRef<c10::IValue>(stack),
                [&](const at::Tensor& tensor) { results.push_back(tensor); });
  return results;
}

}  // namespace txs
