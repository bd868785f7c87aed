#include "dispatch/tracking.h"

#include <torch/csrc/autograd/function.h>

#include <unordered_map>

#include "base/arguments.h"

namespace txs {
namespace {

struct TrackGradients final : torch::autograd::FunctionPostHook {
  using Tensors = torch::autograd::variable_list;
  Tensors operator()(const Tensors& gradients, const Tensors&) override {
    for (const at::Tensor& gradient : gradients) Track(gradient);
    return gradients;
  }
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs&) const override {}
};

void ForgetWhatIsWritten(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const c10::AliasInfo* const alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite()) continue;
    ForEachTensor(args[i], [](const at::Tensor& tensor) { SetNotes(tensor, {}); });
  }
}

}  // namespace

Lineage LineageOf(const c10::OperatorHandle& op) {
  static const auto& by_name = *new std::unordered_map<std::string, Lineage>{
      {"aten::detach_copy", Lineage::kAlias},
      {"aten::lift", Lineage::kAlias},
      {"aten::lift_fresh", Lineage::kAlias},
      {"aten::clone", Lineage::kClone},
      {"aten::_to_copy", Lineage::kCopy},
      {"aten::_copy_from", Lineage::kCopy},
      {"aten::copy", Lineage::kCopyIn},
      {"aten::copy_", Lineage::kCopyIn},
      {"aten::_unsafe_view", Lineage::kMove},
      {"aten::cat", Lineage::kMove},
      {"aten::stack", Lineage::kMove},
      {"aten::constant_pad_nd", Lineage::kMove},
      // It reads the storage, which is not the same on the host.
      {"aten::as_strided_copy", Lineage::kComputed}};
  const auto found = by_name.find(op.schema().name());
  if (found != by_name.end()) return found->second;
  return op.hasTag(at::Tag::view_copy) ? Lineage::kMove : Lineage::kComputed;
}

Tracking::Tracking(const c10::OperatorHandle& op, Lineage lineage, c10::ArrayRef<c10::IValue> args,
                   bool writes, bool is_programs_own_call)
    : lineage_(lineage) {
  if (lineage == Lineage::kAlias) {
    aliased_ = args[0].toTensor();
  } else if (lineage == Lineage::kMove) {
    move_ = NoteMove(op, args);
  } else if (lineage != Lineage::kComputed) {
    const at::Tensor& source = args[lineage == Lineage::kCopyIn].toTensor();
    copied_ = source.is_cpu() && is_programs_own_call ? Uploaded(source) : ValuesOf(source);
  }
  if (writes) ForgetWhatIsWritten(op.schema(), args);
}

void Tracking::NoteResults(c10::ArrayRef<c10::IValue> results) const {
  size_t position = 0;
  ForEachTensor(results, [&](const at::Tensor& result) {
    Track(result);
    if (lineage_ == Lineage::kAlias) return ShareNotes(aliased_, result);
    KnownValues values = move_ ? Moved(move_, position++, result) : Copied(copied_, result);
    SetNotes(result, {lineage_ == Lineage::kClone, std::move(values)});
  });
}

void TrackWithGradients(c10::ArrayRef<c10::IValue> results) {
  ForEachTensor(results, [](const at::Tensor& result) {
    if (IsTracked(result)) return;  // It was made by ops, and so will its gradients be.
    Track(result);
    if (!IsTracked(result) || !result.grad_fn()) return;
    result.grad_fn()->add_post_hook(std::make_unique<TrackGradients>());
  });
}

}  // namespace txs
