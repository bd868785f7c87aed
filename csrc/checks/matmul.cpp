#include <ATen/ExpandUtils.h>

#include "checks/tensors.h"
#include "dispatch/registry.h"

namespace txs {
namespace {

// XLA would compute the product in integers.
Status CheckNotIntegerWithFloat(const at::Tensor& left, const at::Tensor& right) {
  TXS_REQUIRE(!c10::isIntegralType(left.scalar_type(), true) ||
                  c10::isIntegralType(right.scalar_type(), true),
              "expected operands of the same dtype, got ", Describe(left), " and ", Describe(right),
              ".");
  return OkStatus();
}

Status CheckProduct(int64_t rank, const char* left_name, const at::Tensor& left,
                    const char* right_name, const at::Tensor& right) {
  TXS_RETURN_IF_ERROR(CheckRank(left_name, left, rank));
  TXS_RETURN_IF_ERROR(CheckRank(right_name, right, rank));
  const auto a = UpperBounds(left), b = UpperBounds(right);
  TXS_REQUIRE(rank < 3 || a[0] == b[0], "expected `", left_name, "` ", Describe(left), " and `",
              right_name, "` ", Describe(right), " to have the same batch size.");
  TXS_REQUIRE(a.back() == b[rank == 3], "expected the last size of `", left_name, "` ",
              Describe(left), " to equal size ", int{rank == 3}, " of `", right_name, "` ",
              Describe(right), ".");
  TXS_RETURN(CheckNotIntegerWithFloat(left, right));
}

Status CheckAddend(const at::Tensor& input, const at::Tensor& left, const at::Tensor& right) {
  at::DimVector product = UpperBounds(left);
  product.back() = UpperBounds(right).back();
  TXS_REQUIRE(at::is_expandable_to(UpperBounds(input), product), "expected `input` ",
              Describe(input), " to broadcast to the product's shape ", at::IntArrayRef(product),
              ".");
  return OkStatus();
}

Status bmm(const at::Tensor& input, const at::Tensor& mat2) {
  TXS_RETURN(CheckProduct(3, "input", input, "mat2", mat2));
}

Status baddbmm(const at::Tensor& input, const at::Tensor& batch1, const at::Tensor& batch2) {
  TXS_RETURN_IF_ERROR(CheckProduct(3, "batch1", batch1, "batch2", batch2));
  TXS_RETURN(CheckAddend(input, batch1, batch2));
}

Status addmm(const at::Tensor& input, const at::Tensor& mat1, const at::Tensor& mat2) {
  TXS_RETURN_IF_ERROR(CheckProduct(2, "mat1", mat1, "mat2", mat2));
  TXS_RETURN(CheckAddend(input, mat1, mat2));
}

Status dot(const at::Tensor& input, const at::Tensor& other) {
  TXS_RETURN(CheckProduct(1, "input", input, "other", other));
}

Status mm(const at::Tensor& input, const at::Tensor& other) {
  TXS_RETURN(CheckNotIntegerWithFloat(input, other));
}

const Register kOps = {
    Check<bmm>("aten::bmm"), Check<baddbmm>("aten::baddbmm"), Check<addmm>("aten::addmm"),
    Check<dot>("aten::dot"), Check<mm>("aten::mm"),           Check<mm>("aten::mv"),
};

}  // namespace
}  // namespace txs
