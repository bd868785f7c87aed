// Tells Python which tensors share their elements, and which have been written to.
#include <torch/csrc/autograd/python_variable.h>

#include <unordered_map>

#include "base/strides.h"
#include "python/python.h"

namespace txs {
namespace {

const c10::StorageImpl* StorageOf(py::handle value) {
  if (!THPVariable_Check(value.ptr())) return nullptr;
  const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
  if (!tensor.is_xla()) return nullptr;
  return tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
}

bool SharesStorage(const py::tuple& values, const std::vector<size_t>& positions) {
  std::unordered_map<const c10::StorageImpl*, int> users;
  for (const py::handle value : values) ++users[StorageOf(value)];
  return std::any_of(positions.begin(), positions.end(), [&](size_t position) {
    const c10::StorageImpl* const storage = StorageOf(py::object(values[position]));
    return storage != nullptr && users[storage] > 1;
  });
}

// Outlives its tensor, and keeps nothing else of it.
struct Writes {
  c10::VariableVersion counter;
  uint32_t start;
};

}  // namespace

void BindAliases(py::module_& module) {
  module.def("shares_storage", SharesStorage);
  module.def("is_contiguous_on_cpu", [](const at::Tensor& tensor) {
    const at::Tensor strided = WithCpusStrides(tensor);
    return !strided.defined() || strided.is_contiguous();
  });
  py::class_<Writes>(module, "Writes")
      .def(py::init([](const at::Tensor& tensor) {
        const c10::VariableVersion& counter = tensor.unsafeGetTensorImpl()->version_counter();
        return Writes{counter, counter.enabled() ? counter.current_version() : 0};
      }))
      .def("__bool__", [](const Writes& self) {
        return self.counter.enabled() && self.counter.current_version() != self.start;
      });
}

}  // namespace txs
