#include "graph/labels.h"

#include <torch/csrc/lazy/backend/backend_interface.h>
#include <torch/csrc/lazy/core/debug_util.h>
#include <torch/csrc/lazy/core/lazy_graph_executor.h>

#include <atomic>

namespace txs {
namespace {

std::string InnermostLabel(const std::string& scope) {
  const size_t end = scope.rfind('@');
  const size_t start = end == std::string::npos || end == 0 ? end : scope.rfind('@', end - 1);
  return start == std::string::npos ? "" : scope.substr(start, end - start + 1);
}

// Returns nothing for a node that is no input.
std::optional<int64_t> TensorIdOf(const Graph::Node& node) {
  const auto data = torch::lazy::getBackend()->GetComputationDataFromNode(&node);
  if (data == nullptr) return std::nullopt;
  const auto* info = static_cast<torch::lazy::LazyGraphExecutor::DeviceDataInfo*>(data->info());
  return info != nullptr ? info->tensor_id : -1;
}

}  // namespace

void SkipPythonFrames(bool skips) {
  // The wrapper is never removed, since another thread may be inside it.
  static std::atomic<bool> is_skipping;
  [[maybe_unused]] static const bool is_installed = [] {
    auto& frames = torch::lazy::GetPythonFramesFunction();
    frames = [stock = frames] {
      return is_skipping ? std::vector<torch::lazy::SourceLocation>() : stock();
    };
    return true;
  }();
  is_skipping = skips;
}

std::string FinalizeLabels(const Graph& graph,
                           const std::unordered_map<int64_t, std::string>& inputs) {
  std::unordered_map<const Graph::Node*, std::string> labels;
  torch::lazy::hash_t hash = torch::lazy::HashCombine(graph.key(), graph.digest());
  for (const Graph::Node* node : graph.nodes()) {  // A node comes after its first reader.
    std::string& label = labels[node];
    if (const std::optional<int64_t> id = TensorIdOf(*node); !id) {
      label = InnermostLabel(node->metadata().scope);
    } else if (const auto found = inputs.find(*id); found != inputs.end()) {
      label = found->second;
    }
    // Any other input takes its reader's label: its own node may be older than the block.
    for (const torch::lazy::Output& operand : node->operands()) labels.emplace(operand.node, label);
    hash = torch::lazy::HashCombine(hash, torch::lazy::Hash(label));
  }
  const std::string tag = "graph_" + torch::lazy::HashToString(hash);
  for (const auto& [node, label] : labels) {
    // A node has no setter for this, and no hash depends on it.
    const_cast<torch::lazy::MetaData&>(node->metadata()).scope = label + tag;
  }
  return tag;
}

}  // namespace txs
