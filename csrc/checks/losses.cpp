#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

// `input` is [C], [N, C] or [N, C, H, W].
Status nll_loss(const at::Tensor& input, const at::Tensor& target,
                std::optional<at::Tensor> weight) {
  TXS_REQUIRE(input.dim() > 0, "expected `input` to have at least 1 dimension, got ",
              Describe(input), ".");
  TXS_RETURN_IF_ERROR(CheckFloating(Builtin::kNotImplementedError, "input", input));
  TXS_REQUIRE(target.scalar_type() != at::kBool, "expected `target` to hold class labels, got ",
              Describe(target), ".");
  at::DimVector labels = UpperBounds(input);
  const auto classes = labels.begin() + (input.dim() > 1);
  if (weight && weight->defined()) TXS_RETURN_IF_ERROR(CheckShape("weight", *weight, {*classes}));
  labels.erase(classes);
  if (input.dim() > 1) TXS_RETURN(CheckShape("target", target, labels));
  return OkStatus();
}

// PyTorch reads the first size of `target` without a look at its rank.
Status batched_labels(const at::Tensor& input, const at::Tensor& target) {
  TXS_REQUIRE_AS(kValueError, input.dim() < 2 || target.dim() > 0,
                 "expected `target` to have a label for each sample of `input` ", Describe(input),
                 ", got ", Describe(target), ".");
  return OkStatus();
}

Status binary_cross_entropy(const at::Tensor& input, const at::Tensor& target) {
  TXS_RETURN_IF_ERROR(CheckFloating(Builtin::kNotImplementedError, "input", input));
  TXS_REQUIRE(input.numel() == target.numel(), "expected `target` to have the shape of `input` ",
              Describe(input), ", got ", Describe(target), ".");
  TXS_RETURN(CheckSamePrecision("target", target, "input", input));
}

Status regression_loss(const at::Tensor& input, const at::Tensor& target) {
  if (target.is_floating_point()) return OkStatus();
  TXS_RETURN(CheckFloating(Builtin::kNotImplementedError, "input", input));
}

const Export kFunctions = {TXS_CHECK(nll_loss), TXS_CHECK(batched_labels),
                           TXS_CHECK(binary_cross_entropy), TXS_CHECK(regression_loss)};

}  // namespace
}  // namespace txs
