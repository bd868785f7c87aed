// Shows torch_xla_status/_xla the live tensors and their pending graph.
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/lazy/backend/backend_interface.h>
#include <torch/csrc/lazy/core/ir_builder.h>
#include <torch/csrc/lazy/core/lazy_graph_executor.h>
#include <torch/csrc/lazy/core/metrics.h>

#include <atomic>

#include "base/host_values.h"
#include "dispatch/host.h"
#include "dispatch/sites.h"
#include "python/python.h"
#include "record/graph.h"
#include "record/labels.h"

namespace txs {
namespace {

std::atomic<bool> is_eager = false;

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

py::bytes AsBytes(const torch::lazy::hash_t& hash) {
  const uint64_t halves[] = {c10::Uint128Low64(hash), c10::Uint128High64(hash)};
  return {reinterpret_cast<const char*>(halves), sizeof(halves)};
}

// Unlike copy_(), it asks nothing of `tensor`, which a failed run may have left without a shape.
void Rewire(const at::Tensor& tensor, const at::Tensor& value) {
  static Site& site = BackendSite("aten::_copy_from_and_resize");
  torch::jit::Stack stack{Inner(value), Inner(tensor)};
  site.RunStock(c10::DispatchKeySet(c10::DispatchKey::XLA), stack);
  // Stock no longer takes it for a clone, so a sync computes it only if it is pending.
  if (Notes* const notes = FindNotes(Inner(tensor))) notes->is_clone = false;
}

// Stock donates a buffer to the update of the tensor whose id it bears, unless it is read-only.
void SetOwners(const Graph& graph, const std::vector<int64_t>& tensor_ids, bool read_only) {
  using Info = torch::lazy::LazyGraphExecutor::DeviceDataInfo;
  for (size_t i = 0; i < graph.computed().size(); ++i) {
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

std::vector<size_t> ClonesAmong(const py::list& tensors) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Notes* const notes = FindNotes(THPVariable_Unpack(py::object(tensors[i]).ptr()));
    if (notes != nullptr && (notes->is_clone || !notes->source.expired())) positions.push_back(i);
  }
  return positions;
}

void ForEachPythonTensor(py::handle value, const std::function<void(const at::Tensor&)>& visit) {
  if (THPVariable_Check(value.ptr())) return visit(THPVariable_Unpack(value.ptr()));
  if (!py::isinstance<py::list>(value) && !py::isinstance<py::tuple>(value)) return;
  for (const py::handle element : value) ForEachPythonTensor(element, visit);
}

}  // namespace

bool host::MayBeEager() { return is_eager.load(std::memory_order_relaxed); }

StatusOr<std::vector<at::Tensor>> host::EagerOperands(std::vector<at::Tensor> operands) {
  if (operands.empty() || !IsAlive()) return operands;
  return Catching([&] { return Ask<std::vector<at::Tensor>>("eager_operands", operands); });
}

bool host::ChecksValues() { return Ask<bool>("are_checked"); }

void BindGraphs(py::module_& module) {
  module.def("follows", Follows);
  py::class_<Graph>(module, "Graph")
      .def(py::init<const torch::lazy::Value&>())
      .def_property_readonly("key", [](const Graph& self) { return AsBytes(self.key()); })
      .def_property_readonly("digest", [](const Graph& self) { return AsBytes(self.digest()); })
      .def_property_readonly("may_have_twins", &Graph::may_have_twins)
      .def_property_readonly("computed", &Graph::computed)
      .def_property_readonly("count", [](const Graph& self) { return self.computed().size(); })
      .def_property_readonly("mark", &Graph::Mark)
      .def("has", [](const Graph& self,
                     const std::vector<std::string>& ops) { return self.Has(IsNamed(ops)); })
      .def("roots_over",
           [](const Graph& self, const std::vector<std::string>& ops) {
             return self.RootsOver(IsNamed(ops));
           })
      .def("roots_without_values",
           [](const Graph& self) { return self.RootsOver(IsInputWithoutValue); })
      .def_property_readonly("skipped_but_read", &Graph::skipped_but_read)
      .def("roots_that_are_read", &Graph::RootsThatAreRead)
      .def("shapes", ShapesOf)
      .def("set_owners", SetOwners)
      .def("settle_labels", SettleLabels);
  module.def("skip_python_frames", SkipPythonFrames);
  module.def("blank_token", [] {
    return std::make_shared<torch::lazy::Value>(torch::lazy::MakeScalar(0.0, at::kFloat));
  });

  // Tensors that only show us a graph are not the program's, and stay out of its metrics.
  module.def("uncount_tensors", [](int64_t count) {
    TORCH_LAZY_COUNTER("CreateXlaTensor", -count);
    TORCH_LAZY_COUNTER("DestroyXlaTensor", -count);
    TORCH_LAZY_COUNTER("DestroyLtcTensor", -count);
  });
  module.def("live_tensors", LiveTensors, py::arg("device"), py::arg("since") = 0);
  module.def("tracked_count", TrackedCount);
  module.def("clones_among", ClonesAmong);
  module.def("forget_clone", [](const at::Tensor& clone) { FindNotes(clone)->is_clone = false; });
  module.def("forget_source", [](const at::Tensor& copy) {
    return !std::exchange(FindNotes(copy)->source, {}).expired();
  });
  module.def("is_moved", [](const at::Tensor& tensor) {
    return FindNotes(tensor) && FindNotes(tensor)->is_moved;
  });
  module.def("rewire", Rewire);
  module.def("last_sizes", [](const at::Tensor& tensor) {
    const c10::TensorImpl& inner = *Inner(tensor).unsafeGetTensorImpl();
    return inner.has_symbolic_sizes_strides() ? std::vector<int64_t>()
                                              : inner.sizes_default().vec();
  });
  module.def("track", [](py::handle results) { ForEachPythonTensor(results, Track); });
  module.def("inherit_layout", [](py::handle results, py::handle operands) {
    bool may_be = false;
    ForEachPythonTensor(operands, [&](const at::Tensor& each) { may_be |= MayBePermuted(each); });
    if (may_be)
      ForEachPythonTensor(results, [](const at::Tensor& each) { SetMayBePermuted(each); });
  });
  module.def("forget_values", [](py::handle written) { ForEachPythonTensor(written, NoteWrite); });
  module.def("note_upload", [](const at::Tensor& source, const at::Tensor& result) {
    const py::gil_scoped_release no_gil;  // A loader's thread must not hold up the tracing.
    if (MayBePermuted(source)) SetMayBePermuted(result);
    if (source.sym_sizes() == result.sym_sizes()) MakeNotes(result)->values = Uploaded(source);
  });
  module.def("set_eager", [](bool is_on) { is_eager = is_on; });
}

}  // namespace txs
