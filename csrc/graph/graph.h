// A walk of a pending graph, over torch's lazy IR nodes.
#pragma once

#include <torch/csrc/lazy/core/ir.h>

#include <functional>
#include <string>
#include <vector>

namespace txs {

// Whether an op whose name has one of the `prefixes` lies within a few nodes of the token's roots,
// with no `barrier` op between them.
bool HasNearbyAncestor(const torch::lazy::Value& token, const std::vector<std::string>& prefixes,
                       const std::string& barrier);

class Graph {
 public:
  using Node = torch::lazy::Node;

  // `token` leads, through first operands, to a node named `xla::not_supported` whose operands are
  // the roots. See Note [Reaching a tensor's node].
  explicit Graph(torch::lazy::Value token);

  // Equal for graphs that stock's cache takes for the same. See Note [Hash collisions].
  const torch::lazy::hash_t& key() const { return key_; }
  // Extends the key by what stock's hash leaves out: which input is read where. Whether a value is
  // computed once or twice does not count, since the same program serves for both.
  const torch::lazy::hash_t& digest() const { return digest_; }
  // False if each input is read in only one place, since stock's hash then leaves nothing out.
  bool may_collide() const { return may_collide_; }
  // The positions of the roots that a run computes. It skips deferred ones; see Note [A run that
  // fails]. The other functions number only the computed roots.
  const std::vector<size_t>& outputs() const { return outputs_; }
  // The positions of the deferred roots that an output depends on.
  const std::vector<size_t>& deferred_operands() const { return deferred_operands_; }
  const Node& root(size_t position) const { return *nodes_.at(edges_.at(position)); }
  const std::vector<const Node*>& nodes() const { return nodes_; }
  // The text of the salt on the last root, if it has one. The key and the digest leave salts out.
  std::string Salt() const { return salt_ == nullptr ? "" : salt_->ToString(); }

  bool Has(const std::function<bool(const Node&)>& is_chosen) const;
  // The roots that are, or depend on, a chosen node.
  std::vector<size_t> RootsDependingOn(const std::function<bool(const Node&)>& is_chosen) const;
  // The roots that these are, or depend on.
  std::vector<size_t> RootsNeededBy(const std::vector<size_t>& positions) const;
  // For each root, the number of the node that it has been sliced from, or -1.
  std::vector<int64_t> SlicedNodes() const;
  // The roots that are operands of another node.
  std::vector<size_t> RootsUsedAsOperands() const;

 private:
  void Digest(const std::vector<bool>& is_source);
  std::vector<size_t> RootsAmong(const std::vector<bool>& is_chosen) const;

  torch::lazy::Value token_;  // It keeps the nodes alive.
  const Node* salt_ = nullptr;
  std::vector<size_t> outputs_, deferred_operands_;
  std::vector<const Node*> nodes_;
  std::vector<uint32_t> edges_;   // The number of each root, and then of each node's operands.
  std::vector<uint32_t> starts_;  // Of each node's operands among those, and then their end.
  torch::lazy::hash_t key_ = 0, digest_ = 0;
  bool may_collide_ = false;
};

}  // namespace txs
