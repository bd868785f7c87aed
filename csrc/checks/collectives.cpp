#include "checks/collectives.h"

#include <c10/util/accumulate.h>

#include <set>

#include "base/tensors.h"

namespace txs {

Status check_operands(const std::string& name, const std::vector<at::Tensor>& tensors) {
  for (const at::Tensor& tensor : tensors) {
    TXS_RETURN_IF_ERROR(CheckOnXla(name, tensor));
    TXS_REQUIRE(tensor.device() == tensors[0].device(), "expected `", name,
                "` to be on one device, got ", tensors[0].device(), " and ", tensor.device(), ".");
  }
  return OkStatus();
}

Status check_reduction(const std::string& reduce_type, const std::vector<at::Tensor>& inputs) {
  const bool is_bitwise = reduce_type == "and" || reduce_type == "or";
  const bool is_ordered = reduce_type == "min" || reduce_type == "max";
  TXS_REQUIRE_AS(
      kValueError, is_bitwise || is_ordered || reduce_type == "sum" || reduce_type == "mul",
      "expected `reduce_type` to be sum, mul, min, max, and or or, got `", reduce_type, "`.");
  for (const at::Tensor& input : inputs) {
    TXS_REQUIRE(!is_bitwise || c10::isIntegralType(input.scalar_type(), /*includeBool=*/true),
                "expected an integer or boolean tensor for `", reduce_type, "`, got ",
                Describe(input), ".");
    TXS_REQUIRE(!is_ordered || !input.is_complex(), "expected a real tensor for `", reduce_type,
                "`, got ", Describe(input), ".");
  }
  return OkStatus();
}

Status check_groups(const Groups& groups, bool have_one_size, std::optional<int64_t> world_size) {
  std::set<int64_t> seen;
  for (const std::vector<int64_t>& group : groups) {
    TXS_REQUIRE_AS(kValueError, !group.empty(), "expected each of `groups` to have a rank.");
    TXS_REQUIRE_AS(kValueError, !have_one_size || group.size() == groups[0].size(),
                   "expected `groups` of one size, got ", at::IntArrayRef(groups[0]), " and ",
                   at::IntArrayRef(group), ".");
    for (const int64_t rank : group) {
      TXS_REQUIRE_AS(kValueError, rank >= 0, "expected no negative rank in `groups`, got ", rank,
                     ".");
      TXS_REQUIRE_AS(kValueError, seen.insert(rank).second,
                     "expected each rank once in `groups`, got rank ", rank, " twice.");
    }
  }
  for (int64_t rank = 0; !groups.empty() && rank < world_size.value_or(0); ++rank) {
    TXS_REQUIRE_AS(kValueError, seen.count(rank) > 0, "expected `groups` to have each of the ",
                   *world_size, " ranks, got none with rank ", rank, ".");
  }
  return OkStatus();
}

Status check_pairs(const Groups& pairs) {
  std::set<int64_t> sources, targets;
  for (const std::vector<int64_t>& pair : pairs) {
    TXS_REQUIRE_AS(kValueError, pair.size() == 2 && pair[0] >= 0 && pair[1] >= 0,
                   "expected each of `pairs` to be a source's rank and a target's, got ",
                   at::IntArrayRef(pair), ".");
    TXS_REQUIRE_AS(kValueError, sources.insert(pair[0]).second,
                   "expected each source once in `pairs`, got rank ", pair[0], " twice.");
    TXS_REQUIRE_AS(kValueError, targets.insert(pair[1]).second,
                   "expected each target once in `pairs`, got rank ", pair[1], " twice.");
  }
  return OkStatus();
}

Status check_rank(const std::string& name, int64_t rank, int64_t count) {
  TXS_REQUIRE_AS(kValueError, 0 <= rank && rank < count, "expected `", name,
                 "` to be a rank in range [0, ", count - 1, "], got ", rank, ".");
  return OkStatus();
}

Status check_count(const std::string& name, int64_t count, int64_t group_size) {
  TXS_REQUIRE_AS(kValueError, count == group_size, "expected ", name,
                 " to be the number of ranks in the group, ", group_size, ", got ", count, ".");
  return OkStatus();
}

Status check_dim(const std::string& name, int64_t dim, const at::Tensor& tensor, int64_t parts) {
  TXS_REQUIRE_AS(kIndexError, tensor.dim() > 0, "expected a tensor with a dimension for `", name,
                 "`, got ", Describe(tensor), ". Use `reshape(1)`.");
  TXS_RETURN_IF_ERROR(CheckDimInRange(name, dim, tensor));
  TXS_REQUIRE_AS(kValueError, IsDynamic(tensor) || (parts > 0 && tensor.size(dim) % parts == 0),
                 "expected dimension ", dim, " of ", Describe(tensor), " to divide into ", parts,
                 " equal parts.");
  return OkStatus();
}

Status check_output(const at::Tensor& output, const std::vector<int64_t>& sizes) {
  TXS_RETURN_IF_ERROR(CheckOnXla("output", output));
  TXS_REQUIRE_AS(kValueError, output.numel() == c10::multiply_integers(sizes),
                 "expected the output to have the shape ", at::IntArrayRef(sizes), ", got ",
                 Describe(output), ".");
  return OkStatus();
}

Status check_spmd(bool is_spmd) {
  TXS_REQUIRE(is_spmd, "expected SPMD to be on. Call torch_xla.runtime.use_spmd() before any use ",
              "of the device.");
  return OkStatus();
}

Status check_minibatch(int64_t shards, int64_t device_count) {
  TXS_REQUIRE_AS(kValueError, shards == device_count,
                 "expected `minibatch=True` to split the first dimension over all ", device_count,
                 " devices, got ", shards, shards == 1 ? " shard." : " shards.");
  return OkStatus();
}

}  // namespace txs
