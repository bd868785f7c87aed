#include "base/tensors.h"

#include <sys/mman.h>

#include <algorithm>
#include <iomanip>

#include "base/python.h"

namespace txs {

bool IsDynamic(const at::Tensor& tensor) {
  const auto sizes = tensor.sym_sizes();
  return std::any_of(sizes.begin(), sizes.end(),
                     [](const c10::SymInt& size) { return size.is_heap_allocated(); });
}

bool IsEmpty(const at::Tensor& tensor) {
  const auto sizes = tensor.sym_sizes();
  return std::any_of(sizes.begin(), sizes.end(), [](const c10::SymInt& size) {
    return !size.is_heap_allocated() && size.as_int_unchecked() == 0;
  });
}

at::DimVector UpperBounds(const at::Tensor& tensor) {
  if (!IsDynamic(tensor)) return at::DimVector(C10_AS_INTARRAYREF_SLOW(tensor.sym_sizes()));
  return at::DimVector(python::Bounds(tensor));
}

double BytesOf(at::ScalarType dtype, at::IntArrayRef sizes) {
  double bytes = c10::elementSize(dtype);
  for (const int64_t size : sizes) bytes *= size;
  return bytes;
}

Status CheckOnXla(std::string_view name, const at::Tensor& tensor) {
  TXS_REQUIRE(tensor.is_xla(), "expected `", name, "` to be on the xla device, got ",
              Describe(tensor), " on ", tensor.device(), ".");
  return OkStatus();
}

Status CheckDimInRange(std::string_view name, int64_t dim, const at::Tensor& tensor) {
  const int64_t rank = std::max<int64_t>(tensor.dim(), 1);
  TXS_REQUIRE_AS(kIndexError, -rank <= dim && dim < rank, "expected `", name, "` to be in range [",
                 -rank, ", ", rank - 1, "] for ", Describe(tensor), ", got ", dim, ".");
  return OkStatus();
}

Status CheckRank(std::string_view name, const at::Tensor& tensor, int64_t rank) {
  TXS_REQUIRE(tensor.dim() == rank, "expected `", name, "` to have ", rank,
              rank == 1 ? " dimension" : " dimensions", ", got ", Describe(tensor), ".");
  return OkStatus();
}

Status CheckFloating(Builtin builtin, std::string_view name, const at::Tensor& tensor) {
  if (tensor.is_floating_point() || tensor.is_complex()) return OkStatus();
  return Status(
      builtin,
      StrCat("expected `", name, "` to have a floating-point dtype, got ", Describe(tensor), "."),
      Frame::Here());
}

Status CheckShape(std::string_view name, const at::Tensor& tensor, at::IntArrayRef sizes) {
  TXS_REQUIRE(sizes.equals(UpperBounds(tensor)), "expected `", name, "` to have shape ", sizes,
              ", got ", Describe(tensor), ".");
  return OkStatus();
}

Status CheckDtype(std::string_view name, const at::Tensor& tensor, at::ScalarType dtype) {
  TXS_REQUIRE(tensor.scalar_type() == dtype, "expected `", name, "` to have dtype ",
              Describe(dtype), ", got ", Describe(tensor), ".");
  return OkStatus();
}

Status CheckSameType(std::string_view name, const at::Tensor& tensor, std::string_view other_name,
                     const at::Tensor& other) {
  if (tensor.scalar_type() == other.scalar_type() || !tensor.is_xla() || !other.is_xla() ||
      (tensor.is_floating_point() && other.is_floating_point() && !IsCpu(python::Hardware()))) {
    return OkStatus();
  }
  TXS_REQUIRE(python::XlaType(tensor) == python::XlaType(other), "expected `", name,
              "` to have the dtype of `", other_name, "` ", Describe(other), ", got ",
              Describe(tensor), ".");
  return OkStatus();
}

Status CheckSamePrecision(std::string_view name, const at::Tensor& tensor,
                          std::string_view other_name, const at::Tensor& other) {
  if (!tensor.is_floating_point() || !other.is_floating_point()) return OkStatus();
  TXS_RETURN(CheckSameType(name, tensor, other_name, other));
}

Status CheckAllocatable(std::string_view name, at::ScalarType dtype, at::IntArrayRef sizes) {
  for (const int64_t size : sizes) {
    TXS_REQUIRE(size >= 0, "expected ", name, " to have no negative size, got ",
                Describe(dtype, sizes), ".");
  }
  // Zeros are skipped: the strides of an empty tensor must not overflow either.
  int64_t bytes = c10::elementSize(dtype);
  for (const int64_t size : sizes) {
    TXS_REQUIRE(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), "expected ",
                name, " to take less than 2^63 bytes, got ", Describe(dtype, sizes), ".");
  }
  return OkStatus();
}

Status CheckFitsInMemory(Target target, at::ScalarType dtype, at::IntArrayRef sizes) {
  constexpr double kGibibyte = 1 << 30;
  const double bytes = BytesOf(dtype, sizes);
  if (bytes < kGibibyte || IsExport(target)) return OkStatus();
  // The system answers as it would answer CPU's allocator, and no page is touched.
  const size_t length = std::min(bytes, 0x1p62);
  void* const block =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) {
    return TXS_ERROR(kRuntimeError, "expected a result that fits in memory, got ",
                     Describe(dtype, sizes), ", which takes ", std::fixed, std::setprecision(0),
                     bytes / kGibibyte, " GiB.")
        .WithCode(StatusCode::kResourceExhausted);
  }
  munmap(block, length);
  return OkStatus();
}

}  // namespace txs
