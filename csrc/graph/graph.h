// A pending graph, as torch's own lazy nodes show it.
#pragma once

#include <torch/csrc/lazy/core/ir.h>

#include <functional>
#include <string>
#include <vector>

namespace txs {

// Whether a node with one of these prefixes lies a few ops before the root of a token like Graph's,
// with no `barrier` between them.
bool HasNearbyAncestor(const torch::lazy::Value& token, const std::vector<std::string>& prefixes,
                       const std::string& barrier);

class Graph {
 public:
  using Node = torch::lazy::Node;

  // `token` leads, through first operands, to a node named `xla::not_supported` whose operands are
  // the roots. No binding gives a tensor's node in another way.
  explicit Graph(torch::lazy::Value token);

  // Graphs that have one hash in stock have one key.
  const torch::lazy::hash_t& key() const { return key_; }
  // IsInstalled for what that hash leaves out: which input is read where. Whether a value is
  // computed once or twice does not count, since the same program serves for both.
  const torch::lazy::hash_t& digest() const { return digest_; }
  // If each input is read in one place alone, the hash leaves nothing out.
  bool may_collide() const { return may_collide_; }
  // Which of the roots a run computes. The other functions count only these.
  const std::vector<size_t>& computed() const { return computed_; }
  // Which of the other roots that graph reads.
  const std::vector<size_t>& skipped_but_read() const { return skipped_but_read_; }
  const Node& root(size_t position) const { return *nodes_.at(edges_.at(position)); }
  const std::vector<const Node*>& nodes() const { return nodes_; }
  // Describes the mark on the last root, if it has one. The key and the digest leave marks out.
  std::string Salt() const { return salt_ == nullptr ? "" : salt_->ToString(); }

  bool Has(const std::function<bool(const Node&)>& is_chosen) const;
  // The roots that are, or depend on, a chosen node.
  std::vector<size_t> RootsDependingOn(const std::function<bool(const Node&)>& is_chosen) const;
  // The roots that another node reads.
  std::vector<size_t> RootsThatAreRead() const;

 private:
  void Digest(const std::vector<bool>& is_source);

  torch::lazy::Value token_;  // It keeps the nodes alive.
  const Node* salt_ = nullptr;
  std::vector<size_t> computed_, skipped_but_read_;
  std::vector<const Node*> nodes_;
  std::vector<uint32_t> edges_;   // The number of each root, and then of each node's operands.
  std::vector<uint32_t> starts_;  // Of each node's operands among those, and then their end.
  torch::lazy::hash_t key_ = 0, digest_ = 0;
  bool may_collide_ = false;
};

}  // namespace txs
