#include "graph/graph.h"

#include <c10/util/flat_hash_map.h>
#include <c10/util/hash.h>

#include <algorithm>

namespace txs {

using torch::lazy::HashCombine;
using torch::lazy::OpKind;
using torch::lazy::Output;

namespace {

// Each bit of either number reaches every bit of the result.
uint64_t Mix(uint64_t first, uint64_t second) {
  return c10::twang_mix64(c10::twang_mix64(first) + second);
}

// A walk's time goes to cache misses, and its queue says which nodes come next.
void Prefetch(const std::vector<const Graph::Node*>& queue, size_t next) {
  if (next + 12 >= queue.size()) return;
  const char* const far = reinterpret_cast<const char*>(queue[next + 12]);
  __builtin_prefetch(far);
  __builtin_prefetch(far + sizeof(Graph::Node) - sizeof(std::vector<Output>));
  __builtin_prefetch(queue[next + 6]->operands().data());
}

}  // namespace

bool HasNearbyAncestor(const torch::lazy::Value& token, const std::vector<std::string>& prefixes,
                       const std::string& barrier) {
  constexpr size_t kMostNodes = 48;
  std::vector<const Graph::Node*> nodes = {token.node.get()};
  for (size_t i = 0; i < std::min(nodes.size(), kMostNodes); ++i) {
    const std::string op = nodes[i]->op().ToString();
    for (const std::string& prefix : prefixes) {
      if (op.rfind(prefix, 0) == 0) return true;
    }
    if (op == barrier) continue;
    for (const Output& operand : nodes[i]->operands()) nodes.push_back(operand.node);
  }
  return false;
}

Graph::Graph(torch::lazy::Value token) : token_(std::move(token)) {
  // Stock never computes such a root.
  static const OpKind deferred = OpKind::Get("xla::not_supported");
  static const OpKind salt = OpKind::Get("xla::hash_salt"), input = OpKind::Get("xla::device_data");
  static const OpKind kernel = OpKind::Get("xla::custom_call");
  static const OpKind tpu_kernel = OpKind::Get("xla::tpu_custom_call");

  const Node* top = token_.node.get();
  while (top->op() != deferred) top = top->operand(0).node;
  std::vector<Output> roots;
  for (size_t i = 0; i < top->operands().size(); ++i) {
    if (top->operand(i).node->op() == deferred) continue;
    outputs_.push_back(i);
    roots.push_back(top->operand(i));
  }
  if (!roots.empty() && roots.back().node->op() == salt) salt_ = roots.back().node;
  while (salt_ && roots.back().node->op() == salt) roots.back() = roots.back().node->operand(0);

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
  // A source is more than a function of its operands: an input, or a kernel that may have effects.
  std::vector<bool> is_source;
  uint64_t inputs = 0;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Prefetch(nodes_, i);
    const OpKind& op = nodes_[i]->op();
    inputs += op == input;
    is_source.push_back(op == input || op == kernel || op == tpu_kernel);
    starts_.push_back(edges_.size());
    for (const Output& operand : nodes_[i]->operands()) connect(operand.node);
  }
  starts_.push_back(edges_.size());
  for (size_t i = 0; i < top->operands().size(); ++i) {
    const Node* const root = top->operand(i).node;
    if (root->op() == deferred && numbers.count(root) > 0) deferred_operands_.push_back(i);
  }
  key_ = HashCombine(key_, inputs);  // Stock tells `x * x` from `x * y` by their inputs' count.
  Digest(is_source);
}

// Hashes the graph as if it were unfolded into a tree, whose sources are numbered as they come.
void Graph::Digest(const std::vector<bool>& is_source) {
  struct Unfolded {
    uint64_t hash = 0;
    bool is_done = false, has_source = false;
  };
  std::vector<Unfolded> all(nodes_.size());
  std::vector<std::pair<uint32_t, uint32_t>> path;  // Nodes, each with its next edge.
  uint64_t sources = 0;
  const auto enter = [&](uint32_t node) {
    if (!all[node].is_done) path.emplace_back(node, starts_[node]);
    may_collide_ |= all[node].is_done && all[node].has_source;
  };
  uint64_t whole = 0;
  for (size_t root = 0; root < outputs_.size(); ++root) {
    for (enter(edges_[root]); !path.empty();) {
      const uint32_t node = path.back().first;
      if (path.back().second < starts_[node + 1]) {
        enter(edges_[path.back().second++]);
        continue;
      }
      Unfolded own{is_source[node] ? ++sources : 0, true, is_source[node]};
      for (uint32_t edge = starts_[node]; edge < starts_[node + 1]; ++edge) {
        own.hash = Mix(own.hash, all[edges_[edge]].hash);
        own.has_source |= all[edges_[edge]].has_source;
      }
      all[node] = own;
      path.pop_back();
    }
    whole = Mix(whole, all[edges_[root]].hash);
  }
  digest_ = HashCombine(key_, whole);
}

bool Graph::Has(const std::function<bool(const Node&)>& is_chosen) const {
  return std::any_of(nodes_.begin(), nodes_.end(), [&](const Node* n) { return is_chosen(*n); });
}

std::vector<size_t> Graph::RootsDependingOn(
    const std::function<bool(const Node&)>& is_chosen) const {
  std::vector<std::vector<uint32_t>> users(nodes_.size());
  std::vector<uint32_t> waiting;
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    for (uint32_t edge = starts_[i]; edge < starts_[i + 1]; ++edge)
      users[edges_[edge]].push_back(i);
    if (is_chosen(*nodes_[i])) waiting.push_back(i);
  }
  std::vector<bool> is_over(nodes_.size());
  while (!waiting.empty()) {
    const uint32_t node = waiting.back();
    waiting.pop_back();
    if (!is_over[node]) waiting.insert(waiting.end(), users[node].begin(), users[node].end());
    is_over[node] = true;
  }
  return RootsAmong(is_over);
}

std::vector<size_t> Graph::RootsNeededBy(const std::vector<size_t>& positions) const {
  std::vector<uint32_t> waiting;
  for (const size_t position : positions) waiting.push_back(edges_.at(position));
  std::vector<bool> is_needed(nodes_.size());
  while (!waiting.empty()) {
    const uint32_t node = waiting.back();
    waiting.pop_back();
    if (is_needed[node]) continue;
    is_needed[node] = true;
    waiting.insert(waiting.end(), edges_.begin() + starts_[node],
                   edges_.begin() + starts_[node + 1]);
  }
  return RootsAmong(is_needed);
}

std::vector<int64_t> Graph::SlicedNodes() const {
  static const OpKind view = OpKind::Get("aten::view"), split = OpKind::Get("aten::split");
  static const OpKind slice = OpKind::Get("xla::generic_slice"),
                      select = OpKind::Get("xla::select");
  std::vector<int64_t> sliced;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    uint32_t node = edges_[i];
    if (nodes_[node]->op() == view) node = edges_[starts_[node]];  // As unbind() adds.
    const OpKind& op = nodes_[node]->op();
    const bool is_a_slice = op == split || op == slice || op == select;
    sliced.push_back(is_a_slice ? int64_t{edges_[starts_[node]]} : -1);
  }
  return sliced;
}

std::vector<size_t> Graph::RootsAmong(const std::vector<bool>& is_chosen) const {
  std::vector<size_t> roots;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (is_chosen[edges_[i]]) roots.push_back(i);
  }
  return roots;
}

std::vector<size_t> Graph::RootsUsedAsOperands() const {
  const ska::flat_hash_set<uint32_t> operands(edges_.begin() + outputs_.size(), edges_.end());
  std::vector<size_t> roots;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (operands.count(edges_[i]) > 0) roots.push_back(i);
  }
  return roots;
}

}  // namespace txs
