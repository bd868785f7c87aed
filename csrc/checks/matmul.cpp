#include <ATen/ExpandUtils.h>

#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

// XLA would compute the product in integers.
Status CheckNotIntegerWithFloat(const at::Tensor& left, const at::Tensor& right) {
  if (c10::isIntegralType(right.scalar_type(), true)) return OkStatus();
  TXS_REQUIRE_AS(kNotImplementedError, left.scalar_type() != at::kBool,
                 "expected operands of a numeric dtype, got ", Describe(left), " and ",
                 Describe(right), ".");
  TXS_REQUIRE(!c10::isIntegralType(left.scalar_type(), false),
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

// A product has the wider of its operands' floating-point types.
bool IsWider(const at::Tensor& tensor, const at::Tensor& other) {
  return tensor.is_floating_point() && tensor.element_size() > other.element_size();
}

Status bmm(const at::Tensor& input, const at::Tensor& mat2) {
  TXS_RETURN(CheckProduct(3, "input", input, "mat2", mat2));
}

Status baddbmm(const at::Tensor& input, const at::Tensor& batch1, const at::Tensor& batch2) {
  TXS_RETURN_IF_ERROR(CheckProduct(3, "batch1", batch1, "batch2", batch2));
  TXS_RETURN_IF_ERROR(CheckAddend(input, batch1, batch2));
  TXS_RETURN_IF_ERROR(CheckSamePrecision("input", input, "batch1", batch1));
  if (IsWider(batch2, batch1)) TXS_RETURN(CheckSamePrecision("batch2", batch2, "batch1", batch1));
  return OkStatus();
}

Status addmm(const at::Tensor& input, const at::Tensor& mat1, const at::Tensor& mat2) {
  TXS_RETURN_IF_ERROR(CheckProduct(2, "mat1", mat1, "mat2", mat2));
  TXS_RETURN_IF_ERROR(CheckAddend(input, mat1, mat2));
  if (IsWider(mat2, mat1)) TXS_RETURN(CheckSamePrecision("input", input, "mat2", mat2));
  TXS_RETURN(CheckSamePrecision("input", input, "mat1", mat1));
}

Status dot(const at::Tensor& input, const at::Tensor& other) {
  TXS_RETURN(CheckProduct(1, "input", input, "other", other));
}

Status mm(const at::Tensor& input, const at::Tensor& other) {
  TXS_RETURN(CheckNotIntegerWithFloat(input, other));
}

Status grouped_mm(const at::Tensor& input, const at::Tensor& mat2,
                  const std::optional<at::Tensor>& offs, const std::optional<at::Tensor>& bias,
                  std::optional<int64_t> out_dtype) {
  const auto a = UpperBounds(input), b = UpperBounds(mat2);
  const auto operands = [&] { return StrCat(Describe(input), " and ", Describe(mat2), "."); };
  TXS_REQUIRE(std::min(a.size(), b.size()) >= 2 && std::max(a.size(), b.size()) <= 3,
              "expected operands of 2 or 3 dimensions, got ", operands());
  TXS_REQUIRE(input.is_floating_point() && input.scalar_type() == mat2.scalar_type(),
              "expected operands of the same floating-point dtype, got ", operands());
  TXS_REQUIRE(a.back() == b.end()[-2], "expected matrices that can be multiplied, got ",
              operands());
  TXS_RETURN_IF_ERROR(CheckOnXla("input", input));
  TXS_RETURN_IF_ERROR(CheckOnXla("mat2", mat2));
  TXS_REQUIRE(!bias || !bias->defined(), "expected no `bias`, got ", Describe(*bias), ".");
  TXS_REQUIRE(!out_dtype || static_cast<at::ScalarType>(*out_dtype) == input.scalar_type(),
              "expected `out_dtype` to be that of the operands, ", operands());
  const bool is_batched = a.size() == 3 && b.size() == 3;
  TXS_REQUIRE(is_batched != (offs && offs->defined()),
              "expected `offs` if and only if an operand has 2 dimensions, got ", operands());
  if (is_batched) TXS_RETURN(CheckProduct(3, "input", input, "mat2", mat2));
  TXS_RETURN_IF_ERROR(CheckRank("offs", *offs, 1));
  TXS_RETURN_IF_ERROR(CheckDtype("offs", *offs, at::kInt));
  if (a.size() == b.size()) return OkStatus();
  TXS_RETURN(CheckShape("offs", *offs, {(a.size() == 3 ? a : b)[0]}));
}

const Export kFunctions = {TXS_CHECK(bmm), TXS_CHECK(baddbmm), TXS_CHECK(addmm),
                           TXS_CHECK(dot), TXS_CHECK(mm),      TXS_CHECK(grouped_mm)};

}  // namespace
}  // namespace txs
