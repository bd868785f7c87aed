// Stock's einsum sits on the autograd key, lowers the equation itself, and promotes no dtypes.
#include <ATen/ops/einsum_native.h>
#include <ATen/ops/empty.h>

#include "checks/tensors.h"
#include "dispatch/host.h"
#include "dispatch/lru_cache.h"
#include "dispatch/registry.h"
#include "guard/signature.h"

namespace txs {
namespace {

std::string DescribeAll(at::TensorList operands) {
  std::vector<std::string> described;
  for (const at::Tensor& operand : operands) described.push_back(Describe(operand));
  return c10::Join(", ", described);
}

// Runs PyTorch's einsum on meta tensors of one dtype, once for each signature.
Status CheckEquation(const Call& call, const std::string& equation, at::TensorList operands) {
  static auto& passed = *new LruCache<bool>(1024);
  CacheKey key;
  if (!AddSignature(call, key) || passed.Find(key)) return OkStatus();
  const auto result = Catching([&] {
    const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                                 c10::default_excluded_set);
    std::vector<at::Tensor> stand_ins;
    for (const at::Tensor& operand : operands)
      stand_ins.push_back(at::empty(operand.sizes(), at::kMeta));
    return at::native::einsum(equation, stand_ins);
  });
  if (!result.ok()) {
    const host::Exception error = host::DescribeException(result.status().cause());
    return Status(error.builtin, StrCat(error.sentence, " Got ", DescribeAll(operands), "."),
                  Frame::Here());
  }
  passed.Insert(key, true);
  return OkStatus();
}

Status CheckNothingIsContracted(const std::string& equation, at::TensorList operands) {
  const auto on_cpu = Catching([&] {
    const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                                 c10::default_excluded_set);
    std::vector<at::Tensor> stand_ins;
    for (const at::Tensor& operand : operands) {
      at::DimVector sizes = UpperBounds(operand);
      for (int64_t& size : sizes) size = std::min<int64_t>(size, 2);
      stand_ins.push_back(at::empty(sizes, operand.options().device(at::kCPU)).zero_());
    }
    return at::native::einsum(equation, stand_ins);
  });
  TXS_REQUIRE(on_cpu.ok(), "expected operands of the same dtype, got ", DescribeAll(operands), ".");
  return OkStatus();
}

StatusOr<at::Tensor> einsum(const Call& call, std::string equation,
                            std::vector<at::Tensor> operands) {
  TXS_RETURN_IF_ERROR(CheckEquation(call, equation, operands));
  at::ScalarType promoted = operands[0].scalar_type();
  for (const at::Tensor& operand : operands)
    promoted = c10::promoteTypes(promoted, operand.scalar_type());
  if (promoted == operands[0].scalar_type()) TXS_RETURN(call.Stock());

  // Stock would return the first operand's dtype. CPU promotes, unless it has to contract.
  if (c10::isIntegralType(operands[0].scalar_type(), true) &&
      !c10::isIntegralType(promoted, true)) {
    TXS_RETURN_IF_ERROR(CheckNothingIsContracted(equation, operands));
  }
  TXS_RETURN(Catching([&] {
    for (at::Tensor& operand : operands) operand = operand.to(promoted);
    return call.RunStockOrThrow({equation, operands, call.args()[2]})[0].toTensor();
  }));
}

const Register kOps = {Method<einsum>("aten::einsum", Layer::kEntry)};

}  // namespace
}  // namespace txs
