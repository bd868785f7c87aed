#include "record/graph.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace txs {

using torch::lazy::HashCombine;
using torch::lazy::OpKind;
using torch::lazy::Output;

Graph::Graph(torch::lazy::Value token) : token_(std::move(token)) {
  static const OpKind skipped = OpKind::Get("xla::not_supported");  // By a run, as a root.
  static const OpKind mark = OpKind::Get("xla::wiring"), input = OpKind::Get("xla::device_data");

  const Node* top = token_.node.get();
  while (top->op() != skipped) top = top->operand(0).node;
  std::vector<Output> roots;
  for (size_t i = 0; i < top->operands().size(); ++i) {
    if (top->operand(i).node->op() == skipped) continue;
    computed_.push_back(i);
    roots.push_back(top->operand(i));
  }
  if (!roots.empty() && roots.back().node->op() == mark) mark_ = roots.back().node;
  while (mark_ && roots.back().node->op() == mark) roots.back() = roots.back().node->operand(0);

  ska::flat_hash_map<const Node*, uint32_t> numbers(16 * roots.size());
  const auto connect = [&](const Node* operand) {
    const auto [found, is_new] = numbers.emplace(operand, nodes_.size());
    if (is_new) nodes_.push_back(operand);
    edges_.push_back(found->second);
  };
  for (const Output& root : roots) {
    // Unlike hash(), it leaves out a sharding that stock may yet bring up to date.
    key_ = HashCombine(key_, root.shapeHash());
    connect(root.node);
  }
  uint64_t inputs = 0;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    inputs += nodes_[i]->op() == input;
    for (const Output& operand : nodes_[i]->operands()) connect(operand.node);
  }
  key_ = HashCombine(key_, inputs);  // By these, stock tells `x * x` from `x * y`.
  digest_ = torch::lazy::HashBlock(edges_.data(), edges_.size() * sizeof(uint32_t), key_);
}

bool Graph::Has(const std::function<bool(const Node&)>& is_chosen) const {
  return std::any_of(nodes_.begin(), nodes_.end(), [&](const Node* n) { return is_chosen(*n); });
}

void Graph::ForEachEdge(const std::function<void(uint32_t, uint32_t)>& visit) const {
  auto edge = edges_.begin() + computed_.size();
  for (uint32_t user = 0; user < nodes_.size(); ++user) {
    for (size_t i = 0; i < nodes_[user]->operands().size(); ++i) visit(user, *edge++);
  }
}

std::vector<size_t> Graph::RootsOver(const std::function<bool(const Node&)>& is_chosen) const {
  std::vector<std::vector<uint32_t>> users(nodes_.size());
  ForEachEdge([&](uint32_t user, uint32_t operand) { users[operand].push_back(user); });
  std::vector<uint32_t> waiting;
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    if (is_chosen(*nodes_[i])) waiting.push_back(i);
  }
  std::vector<bool> is_over(nodes_.size());
  while (!waiting.empty()) {
    const uint32_t node = waiting.back();
    waiting.pop_back();
    if (!is_over[node]) waiting.insert(waiting.end(), users[node].begin(), users[node].end());
    is_over[node] = true;
  }
  std::vector<size_t> roots;
  for (size_t i = 0; i < computed_.size(); ++i) {
    if (is_over[edges_[i]]) roots.push_back(i);
  }
  return roots;
}

std::vector<std::vector<size_t>> Graph::Groups() const {
  std::vector<uint32_t> leaders(nodes_.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](uint32_t node) {
    for (; leaders[node] != node; node = leaders[node]) leaders[node] = leaders[leaders[node]];
    return node;
  };
  ForEachEdge([&](uint32_t user, uint32_t operand) {
    if (!nodes_[operand]->operands().empty()) leaders[leader_of(user)] = leader_of(operand);
  });
  std::vector<int64_t> sizes(nodes_.size());
  for (uint32_t i = 0; i < nodes_.size(); ++i) ++sizes[leader_of(i)];

  std::map<std::pair<int64_t, uint32_t>, std::vector<size_t>> largest_first;
  for (size_t i = 0; i < computed_.size(); ++i) {
    const uint32_t leader = leader_of(edges_[i]);
    largest_first[{-sizes[leader], leader}].push_back(i);
  }
  std::vector<std::vector<size_t>> groups;
  for (auto& [rank, roots] : largest_first) groups.push_back(std::move(roots));
  return groups;
}

}  // namespace txs
