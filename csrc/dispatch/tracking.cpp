#include "dispatch/tracking.h"

#include <torch/csrc/autograd/function.h>

#include "base/arguments.h"
#include "base/exact_values.h"
#include "base/tensors.h"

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
    ForEachTensor(args[i], NoteWrite);
  }
}

// `names` are those of ATen's ops, with a space on either side of each.
bool IsAmong(const c10::OperatorHandle& op, std::string_view names) {
  const std::string& name = op.schema().name();
  return name.rfind("aten::", 0) == 0 && names.find(" " + name.substr(6) + " ") != names.npos;
}

bool MayPermute(const c10::FunctionSchema& schema, DimOrder order,
                c10::ArrayRef<c10::IValue> args) {
  if (order == DimOrder::kOfDestination) {
    return MayBePermuted(args[schema.name() == "aten::_copy_from"].toTensor());
  }
  if (order != DimOrder::kOfOperands) return order == DimOrder::kPermuted;
  if (!args.empty() && args.back().isInt() && schema.arguments().back().name() == "memory_format") {
    const at::MemoryFormat format = args.back().toMemoryFormat();
    if (format != at::MemoryFormat::Preserve) return format != at::MemoryFormat::Contiguous;
  }
  bool found = false;
  ForEachTensor(args, [&](const at::Tensor& operand) { found = found || MayBePermuted(operand); });
  return found;
}

}  // namespace

Provenance ProvenanceOf(const c10::OperatorHandle& op) {
  if (IsAmong(op, " detach_copy lift lift_fresh ")) return Provenance::kAlias;
  if (IsAmong(op, " clone ")) return Provenance::kClone;
  if (IsAmong(op, " _to_copy _copy_from ")) return Provenance::kCopy;
  if (IsAmong(op, " copy copy_ ")) return Provenance::kCopyIn;
  if (IsAmong(op, " _propagate_xla_data ")) return Provenance::kUpdate;
  // as_strided reads the storage, which is not the same on the host.
  const bool is_view = op.hasTag(at::Tag::view_copy) && !IsAmong(op, " as_strided_copy ");
  const bool is_move = is_view || IsAmong(op,
                                          " _unsafe_view cat stack flip roll repeat "
                                          "constant_pad_nd reflection_pad1d replication_pad1d ");
  return is_move ? Provenance::kRearrange : Provenance::kComputed;
}

DimOrder DimOrderOf(const c10::OperatorHandle& op) {
  if (IsAmong(op, " mm addmm bmm baddbmm embedding _softmax ")) return DimOrder::kContiguous;
  if (IsAmong(op, " copy copy_ _copy_from ")) return DimOrder::kOfDestination;
  const std::string& name = op.schema().name();
  const bool permutes =
      name.find("linalg_") != name.npos || name.find("_fft_") != name.npos ||
      IsAmong(op,
              " t_copy transpose_copy permute_copy unfold_copy diagonal_copy as_strided_copy "
              "empty_strided einsum nonzero cholesky triangular_solve ");
  return permutes ? DimOrder::kPermuted : DimOrder::kOfOperands;
}

Tracking::Tracking(const c10::OperatorHandle& op, Provenance provenance, DimOrder order,
                   c10::ArrayRef<c10::IValue> args, bool writes, bool is_top_level,
                   bool is_repeated)
    : op_(op), provenance_(provenance), may_be_permuted_(MayPermute(op.schema(), order, args)) {
  if (provenance == Provenance::kAlias) {
    aliased_ = args[0].toTensor();
  } else if (provenance == Provenance::kRearrange) {
    ForEachTensor(args, [&](const at::Tensor& operand) {
      if (moved_.empty() && ValuesOf(operand).defined()) moved_ = args.vec();
    });
  } else if (provenance == Provenance::kUpdate) {
    // An update keeps the layout, unless it is to an empty `out`.
    if (!IsEmpty(args[0].toTensor()))
      SetMayBePermuted(args[1].toTensor(), MayBePermuted(args[0].toTensor()));
    const TensorFacts* const old = FindFacts(args[0].toTensor());
    const auto updated =
        old && old->value_before_step.defined() ? MakeFacts(args[1].toTensor()) : nullptr;
    if (updated != nullptr) updated->value_before_step = old->value_before_step;
  } else if (provenance != Provenance::kComputed) {
    const at::Tensor& source = args[provenance == Provenance::kCopyIn].toTensor();
    source_ = MakeFacts(source);
    is_upload_ = source.is_cpu() && is_top_level;
    copied_ = is_upload_ ? Uploaded(source) : ValuesOf(source);
  }
  if (is_repeated && AreExact(op, args)) repeated_ = args.vec();
  if (writes) ForgetWhatIsWritten(op.schema(), args);
}

void Tracking::NoteResults(c10::ArrayRef<c10::IValue> results) const {
  ForEachTensor(results, [&](const at::Tensor& result) {
    Track(result);
    if (may_be_permuted_ && result.dim() > 1) SetMayBePermuted(result);
    if (provenance_ == Provenance::kAlias) return ShareFacts(aliased_, result);
    NoteWrite(result);  // It may be one of the arguments.
    if (const auto facts = provenance_ != Provenance::kComputed ? MakeFacts(result) : nullptr) {
      facts->is_clone = provenance_ == Provenance::kClone;
      facts->is_rearranged = provenance_ == Provenance::kRearrange;
      if (!facts->is_clone && facts != source_) facts->source = source_;
      facts->values = Copied(copied_, result);
      if (is_upload_ && copied_.defined() && !copied_.is_floating_point())
        facts->exact = ExactUpload(facts->values, result);
    }
    if (!repeated_.empty() && IsTracked(result)) {
      ExactValues exact = ExactResult(op_, repeated_, result);
      if (exact.values.defined()) MakeFacts(result)->exact = std::move(exact);
    }
  });
  if (!moved_.empty()) NoteRearrangement(op_, moved_, results);
}

void TrackWithGradients(c10::ArrayRef<c10::IValue> results) {
  ForEachTensor(results, [](const at::Tensor& result) {
    if (IsTracked(result)) return;  // It was made by ops, and so will its gradients be.
    Track(result);
    if (IsTracked(result)) SetMayBePermuted(result);
    if (!IsTracked(result) || !result.grad_fn()) return;
    result.grad_fn()->add_post_hook(std::make_unique<TrackGradients>());
  });
}

}  // namespace txs
