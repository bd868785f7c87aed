// Binds the list of live xla tensors, and the facts kept about each. See base/live_tensors.h.
#include <ATen/FunctionalTensorWrapper.h>
#include <torch/csrc/autograd/python_variable.h>

#include "base/exact_values.h"
#include "base/format.h"
#include "base/host_values.h"
#include "dispatch/python.h"
#include "dispatch/slots.h"
#include "python/bindings.h"

namespace txs {
namespace {

// Gives `tensor` the IR node of `value`. Unlike copy_(), it does not ask `tensor` for its shape,
// which a failed run may have left it without.
void SetIrValue(const at::Tensor& tensor, const at::Tensor& value) {
  static Slot& slot = BackendSlot("aten::_copy_from_and_resize");
  torch::jit::Stack stack{Inner(value), Inner(tensor)};
  slot.RunStock(c10::DispatchKeySet(c10::DispatchKey::XLA), stack);
  // Stock no longer takes it for a clone, so a sync computes it only if it is pending.
  if (TensorFacts* const facts = FindFacts(Inner(tensor))) facts->is_clone = false;
}

std::vector<size_t> CopiesAmong(const py::list& tensors) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (MayNeedItsOwnBuffer(THPVariable_Unpack(py::object(tensors[i]).ptr())))
      positions.push_back(i);
  }
  return positions;
}

void ForEachPythonTensor(py::handle value, const std::function<void(const at::Tensor&)>& visit) {
  if (THPVariable_Check(value.ptr())) return visit(THPVariable_Unpack(value.ptr()));
  if (!py::isinstance<py::list>(value) && !py::isinstance<py::tuple>(value)) return;
  for (const py::handle element : value) ForEachPythonTensor(element, visit);
}

// A binding's results take an unknown layout from its operands, as an op's do.
void TrackResults(py::handle results, py::handle operands) {
  bool may_be_permuted = false;
  ForEachPythonTensor(operands, [&](const at::Tensor& t) { may_be_permuted |= MayBePermuted(t); });
  ForEachPythonTensor(results, [&](const at::Tensor& result) {
    Track(result);
    if (may_be_permuted) SetMayBePermuted(result);
  });
}

}  // namespace

void BindTensors(py::module_& module) {
  module.def("describe", [](const at::Tensor& tensor) { return Describe(tensor); });
  module.def("live_tensors", LiveTensors, py::arg("device"), py::arg("since") = 0);
  module.def("tracked_count", TrackedCount);
  module.def("copies_among", CopiesAmong);
  module.def("forget_clone", [](const at::Tensor& clone) { FindFacts(clone)->is_clone = false; });
  module.def("has_copy_source",
             [](const at::Tensor& copy) { return !FindFacts(copy)->source.expired(); });
  module.def("forget_copy_source", [](const at::Tensor& copy) { FindFacts(copy)->source.reset(); });
  module.def("is_rearranged", [](const at::Tensor& tensor) {
    return FindFacts(tensor) && FindFacts(tensor)->is_rearranged;
  });
  module.def("set_ir_value", SetIrValue);
  module.def("last_sizes", [](const at::Tensor& tensor) {
    const c10::TensorImpl& inner = *Inner(tensor).unsafeGetTensorImpl();
    return inner.has_symbolic_sizes_strides() ? std::vector<int64_t>()
                                              : inner.sizes_default().vec();
  });
  module.def("track", TrackResults, py::arg("results"), py::arg("operands") = py::none());
  module.def("note_write", [](py::handle written) { ForEachPythonTensor(written, NoteWrite); });
  module.def("note_upload", [](const at::Tensor& source, const at::Tensor& result) {
    const py::gil_scoped_release no_gil;  // A loader's thread must not hold up the tracing.
    if (MayBePermuted(source)) SetMayBePermuted(result);
    if (source.sym_sizes() == result.sym_sizes()) MakeFacts(result)->values = Uploaded(source);
  });
  module.def("exact_values", [](const at::Tensor& tensor) {
    at::functionalization::impl::sync(tensor);  // Its base may have been written to.
    return FindFacts(tensor) != nullptr ? FindFacts(tensor)->exact.values : at::Tensor();
  });
  module.def("prefer_the_host", [](bool is_on) { return std::exchange(prefers_the_host, is_on); });
  module.def("forget_exact_values", [] {
    for (const at::Tensor& tensor : LiveTensors(-1, 0)) {
      if (TensorFacts* const facts = FindFacts(tensor)) facts->exact = {};
    }
  });
  module.def("set_eager", [](bool is_on) { python::may_be_eager = is_on; });
}

}  // namespace txs
