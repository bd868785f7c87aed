// What dispatch/cuts.h learns from Python, and asks of it.
#include "dispatch/cuts.h"
#include "dispatch/python.h"
#include "python/bindings.h"

namespace txs {
namespace {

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

}  // namespace

StatusOr<bool> python::MayCut(const std::vector<at::Tensor>& operands) {
  return Catching([&] { return CallPython<bool>("may_cut", operands); });
}

StatusOr<std::weak_ptr<void>> python::WatchPending(const std::vector<at::Tensor>& results) {
  return Catching([&] {
    const InPython gil;
    const py::object pending = Callback("watch_pending")(results);
    return pending.is_none() ? std::weak_ptr<void>() : pending.cast<const Pending&>().tag();
  });
}

void BindCuts(py::module_& module) {
  py::class_<Pending>(module, "Pending")
      .def(py::init<const Graph&>())
      .def_property_readonly("is_alive", [](const Pending& self) { return !self.tag().expired(); });
  module.def("forget_cuts", history::Forget);
}

}  // namespace txs
