#include "dispatch/tracking.h"

#include <torch/csrc/autograd/function.h>

#include <algorithm>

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
  constexpr std::string_view kAten = "aten::";
  const std::string_view full_name = op.schema().name();
  if (full_name.substr(0, kAten.size()) != kAten) return Lineage::kComputed;
  const std::string_view name = full_name.substr(kAten.size());
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  if (is_among({"detach_copy", "lift", "lift_fresh"})) return Lineage::kAlias;
  if (is_among({"clone"})) return Lineage::kClone;
  if (is_among({"_to_copy", "_copy_from"})) return Lineage::kCopy;
  if (is_among({"copy", "copy_"})) return Lineage::kCopyIn;
  // as_strided reads the storage, which is not the same on the host.
  const bool is_view = op.hasTag(at::Tag::view_copy) && !is_among({"as_strided_copy"});
  const bool is_move =
      is_view || is_among({"_unsafe_view", "cat", "stack", "flip", "roll", "repeat",
                           "constant_pad_nd", "reflection_pad1d", "replication_pad1d"});
  return is_move ? Lineage::kMove : Lineage::kComputed;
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
