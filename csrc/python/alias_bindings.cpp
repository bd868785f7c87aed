// Tells Python which tensors share their elements, and the base that they are views of.
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/python_variable.h>

#include <unordered_map>

#include "base/live_tensors.h"
#include "python/bindings.h"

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

at::functionalization::FunctionalStorageImpl& UpToDateStorageOf(const at::Tensor& wrapper) {
  at::functionalization::impl::sync(wrapper);
  c10::StorageImpl* const storage = wrapper.storage().unsafeGetStorageImpl();
  return *static_cast<at::functionalization::FunctionalStorageImpl*>(storage);
}

// Every view of the storage follows.
void SetBase(const at::Tensor& wrapper, const at::Tensor& base) {
  auto& storage = UpToDateStorageOf(wrapper);
  if (!storage.base().is_same(base)) storage.add_update(base, {});
  at::functionalization::impl::sync(wrapper);
}

// Returns the view of `base` that `wrapper` is of its own base.
at::Tensor SameViewOf(at::Tensor base, const at::Tensor& wrapper) {
  namespace functional = at::functionalization::impl;
  functional::sync(base);
  const at::AutoDispatchSkipFunctionalize below;
  for (const auto& step : functional::unsafeGetFunctionalWrapper(wrapper)->view_metas()) {
    base = at::detail::make_tensor<at::FunctionalTensorWrapper>(
        step->forward(Inner(base)), functional::unsafeGetFunctionalWrapper(base), step);
  }
  return base;
}

}  // namespace

void BindAliases(py::module_& module) {
  module.def("shares_storage", SharesStorage);
  module.def("base_of",
             [](const at::Tensor& wrapper) { return UpToDateStorageOf(wrapper).base(); });
  module.def("set_base", SetBase);
  module.def("same_view_of", SameViewOf);
  module.def("may_be_permuted", MayBePermuted);
  module.def("mark_strides_unknown", [](const at::Tensor& tensor) { SetMayBePermuted(tensor); });
}

}  // namespace txs
