// The rules for torch_xla's collectives and shardings, which do not pass through the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "status/status.h"

namespace txs {

using Groups = std::vector<std::vector<int64_t>>;

// They must all be on one xla device.
Status check_operands(const std::string& name, const std::vector<at::Tensor>& tensors);
Status check_reduction(const std::string& reduce_type, const std::vector<at::Tensor>& inputs);
// `world_size` is given where each rank must be in a group.
Status check_groups(const Groups& groups, bool have_one_size, std::optional<int64_t> world_size);
Status check_pairs(const Groups& pairs);
Status check_rank(const std::string& name, int64_t rank, int64_t count);
// For a count of parts, or of tensors, of which each rank of the group has one.
Status check_count(const std::string& name, int64_t count, int64_t group_size);
Status check_dim(const std::string& name, int64_t dim, const at::Tensor& tensor, int64_t parts);
Status check_output(const at::Tensor& output, const std::vector<int64_t>& sizes);

Status check_spmd(bool is_spmd);
// `shards` is the number of shards of the first dimension.
Status check_minibatch(int64_t shards, int64_t device_count);

}  // namespace txs
