// Binds the pending graph of graph/graph.h, for torch_xla_status/_execution/graphs.py.
#include <torch/csrc/lazy/backend/backend_interface.h>
#include <torch/csrc/lazy/core/ir_builder.h>
#include <torch/csrc/lazy/core/lazy_graph_executor.h>
#include <torch/csrc/lazy/core/metrics.h>

#include "graph/labels.h"
#include "python/bindings.h"

namespace txs {
namespace {

std::function<bool(const Graph::Node&)> IsNamed(const std::vector<std::string>& ops) {
  std::vector<torch::lazy::OpKind> kinds;
  for (const std::string& op : ops) kinds.push_back(torch::lazy::OpKind::Get(op));
  return [kinds](const Graph::Node& node) {
    return std::find(kinds.begin(), kinds.end(), node.op()) != kinds.end();
  };
}

bool IsInputWithoutValue(const Graph::Node& node) {
  const auto data = torch::lazy::getBackend()->GetComputationDataFromNode(&node);
  return data != nullptr && !data->HasValue();
}

// Stock passes a number, and the seed, as an input too. Those belong to no tensor.
bool IsData(const Graph::Node& node) {
  using Info = torch::lazy::LazyGraphExecutor::DeviceDataInfo;
  const auto data = torch::lazy::getBackend()->GetComputationDataFromNode(&node);
  return data && data->info() && static_cast<const Info*>(data->info())->tensor_id >= 0;
}

py::bytes AsBytes(const torch::lazy::hash_t& hash) {
  const uint64_t halves[] = {c10::Uint128Low64(hash), c10::Uint128High64(hash)};
  return {reinterpret_cast<const char*>(halves), sizeof(halves)};
}

// Sets the owner of each root's buffer. A sync donates a buffer to the update of its owner, unless
// the buffer is read-only:
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L1284
void SetBufferOwners(const Graph& graph, const std::vector<int64_t>& tensor_ids, bool read_only) {
  using Info = torch::lazy::LazyGraphExecutor::DeviceDataInfo;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const auto data = torch::lazy::getBackend()->GetComputationDataFromNode(&graph.root(i));
    const auto* info = data ? static_cast<const Info*>(data->info()) : nullptr;
    if (info) data->SetInfo(std::make_shared<Info>(tensor_ids.at(i), read_only || info->read_only));
  }
}

// A node shows its XLA shape only in its text.
std::vector<std::string> ShapesOf(const Graph& graph) {
  std::vector<std::string> shapes;
  for (const Graph::Node* node : graph.nodes()) {
    const std::string text = node->ToString();
    const size_t start = std::min(text.find("xla_shape="), text.size());
    shapes.push_back(text.substr(start, text.find(", dynamic_dims", start) - start));
  }
  return shapes;
}

// Tells whether a node of the graph is still there, which it is until it has been computed or no
// tensor depends on it any more.
class Pending {
 public:
  explicit Pending(const Graph& graph) {
    auto* node = const_cast<torch::lazy::Node*>(&graph.root(0));
    const auto tag = std::make_shared<Tag>();
    tag->replaced = node->SetUserMetadata(tag);
    tag_ = tag;
  }

  std::weak_ptr<void> tag() const { return tag_; }

 private:
  struct Tag : torch::lazy::UserMetaData {
    std::shared_ptr<torch::lazy::UserMetaData> replaced;
  };

  std::weak_ptr<void> tag_;
};

// Tensors that we make for a moment are not the program's, so they are taken out of its metrics.
void UncountTensors(int64_t count) {
  TORCH_LAZY_COUNTER("CreateXlaTensor", -count);
  TORCH_LAZY_COUNTER("DestroyXlaTensor", -count);
  TORCH_LAZY_COUNTER("DestroyLtcTensor", -count);
}

}  // namespace

// Note [Reaching a tensor's node]
// No binding of torch_xla's returns a tensor's IR node. But a collective returns a token, which is
// a torch::lazy::Value that we can walk. So we make one node whose operands are the tensors, pass
// it to a collective, and keep only the token. Both results are dropped before any sync can compute
// them, for which the caller holds `lock_for_tracing`.
// https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/init_python_bindings.cpp#L664
torch::lazy::Value TokenOver(const py::list& tensors) {
  using torch::lazy::Value;
  static const py::handle add_node = Callback("user_computation").release();
  static const py::handle permute = Callback("collective_permute").release();
  static const py::handle computation = Callback("ANY_COMPUTATION").release();
  static const py::handle blank =
      py::cast(std::make_shared<Value>(torch::lazy::MakeScalar(0.0, at::kFloat))).release();
  const py::list top = add_node("xla::not_supported", tensors, computation);
  UncountTensors(2);
  return py::tuple(permute(top[0], blank, py::list()))[1].cast<Value>();
}

void BindGraphs(py::module_& module) {
  py::class_<Graph>(module, "Graph")
      .def(py::init([](const py::list& roots) { return Graph(TokenOver(roots)); }))
      .def_property_readonly("key", [](const Graph& self) { return AsBytes(self.key()); })
      .def_property_readonly("digest", [](const Graph& self) { return AsBytes(self.digest()); })
      .def_property_readonly("may_collide", &Graph::may_collide)
      .def_property_readonly("outputs", &Graph::outputs)
      .def_property_readonly("salt", &Graph::Salt)
      .def("has", [](const Graph& self,
                     const std::vector<std::string>& ops) { return self.Has(IsNamed(ops)); })
      .def("roots_depending_on",
           [](const Graph& self, const std::vector<std::string>& ops) {
             return self.RootsDependingOn(IsNamed(ops));
           })
      .def("roots_without_values",
           [](const Graph& self) { return self.RootsDependingOn(IsInputWithoutValue); })
      .def("roots_reading_data", [](const Graph& self) { return self.RootsDependingOn(IsData); })
      .def("roots_needed_by", &Graph::RootsNeededBy)
      .def("sliced_nodes", &Graph::SlicedNodes)
      .def("__len__", [](const Graph& self) { return self.nodes().size(); })
      .def_property_readonly("deferred_operands", &Graph::deferred_operands)
      .def("roots_used_as_operands", &Graph::RootsUsedAsOperands)
      .def("shapes", ShapesOf)
      .def("set_buffer_owners", SetBufferOwners)
      .def("scopes",
           [](const Graph& self) {
             std::vector<std::string> scopes;
             for (const Graph::Node* node : self.nodes()) scopes.push_back(node->metadata().scope);
             return scopes;
           })
      .def("finalize_labels", FinalizeLabels);
  py::class_<Pending>(module, "Pending")
      .def(py::init<const Graph&>())
      .def_property_readonly("is_alive", [](const Pending& self) { return !self.tag().expired(); });
  module.def("has_nearby_ancestor",
             [](const py::list& roots, const std::vector<std::string>& prefixes,
                const std::string& barrier) {
               return HasNearbyAncestor(TokenOver(roots), prefixes, barrier);
             });
  module.def("skip_python_frames", SkipPythonFrames);
  module.def("uncount_tensors", UncountTensors);
}

}  // namespace txs
