#include "checks/tensors.h"
#include "dispatch/registry.h"

namespace txs {
namespace {

// `input` is [C], [N, C] or [N, C, H, W].
Status nll_loss(const at::Tensor& input, const at::Tensor& target,
                std::optional<at::Tensor> weight) {
  TXS_REQUIRE(input.dim() > 0, "expected `input` to have at least 1 dimension, got ",
              Describe(input), ".");
  TXS_RETURN_IF_ERROR(CheckFloating(Builtin::kNotImplementedError, "input", input));
  TXS_REQUIRE(c10::isIntegralType(target.scalar_type(), false),
              "expected `target` to hold integer class labels, got ", Describe(target), ".");
  at::DimVector labels = UpperBounds(input);
  const auto classes = labels.begin() + (input.dim() > 1);
  if (weight && weight->defined()) TXS_RETURN_IF_ERROR(CheckShape("weight", *weight, {*classes}));
  labels.erase(classes);
  if (input.dim() > 1) TXS_RETURN(CheckShape("target", target, labels));
  return OkStatus();
}

Status binary_cross_entropy(const at::Tensor& input, const at::Tensor& target) {
  TXS_RETURN_IF_ERROR(CheckFloating(Builtin::kNotImplementedError, "input", input));
  TXS_REQUIRE(IsDynamic(input) || IsDynamic(target) || input.numel() == target.numel(),
              "expected `target` to have the shape of `input` ", Describe(input), ", got ",
              Describe(target), ".");
  return OkStatus();
}

Status regression_loss(const at::Tensor& input, const at::Tensor& target) {
  if (target.is_floating_point()) return OkStatus();
  TXS_RETURN(CheckFloating(Builtin::kNotImplementedError, "input", input));
}

const Register kOps = {
    Check<nll_loss>("aten::nll_loss_forward"),
    Check<nll_loss>("aten::nll_loss2d_forward"),
    Check<binary_cross_entropy>("aten::binary_cross_entropy"),
    Check<regression_loss>("aten::mse_loss"),
    Check<regression_loss>("aten::smooth_l1_loss"),
};

}  // namespace
}  // namespace txs
