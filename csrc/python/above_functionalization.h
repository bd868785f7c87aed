// Lets Python code run ops of its own from inside a kernel.
#pragma once

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/record_function.h>

#include "base/arguments.h"
#include "python/bindings.h"

namespace torch::jit {
// Its header takes half a minute to compile.
TORCH_PYTHON_API pybind11::object toPyObject(c10::IValue value);
TORCH_PYTHON_API c10::IValue toIValue(pybind11::handle object, const c10::TypePtr& type,
                                      std::optional<int32_t> size);
}  // namespace torch::jit

namespace txs {

namespace functional = at::functionalization::impl;
using torch::jit::Stack;

// A kernel at the XLA key runs below functionalization, where views and in-place ops do not work on
// xla tensors. While this guard lives they do, on the tensors that it has wrapped. It keeps
// autocast and the profiler off.
class AboveFunctionalization {
 public:
  explicit AboveFunctionalization(const Call& call, bool with_autograd = false)
      : was_below_(outer_.excluded_.has(c10::DispatchKey::Functionalize) && !IsTransformed(call)),
        keys_(outer_.included_,
              (was_below_ ? outer_.excluded_.remove(c10::DispatchKey::Functionalize)
                          : outer_.excluded_) |
                  c10::default_excluded_set |
                  (with_autograd ? c10::DispatchKeySet() : c10::autograd_dispatch_keyset)) {}

  bool was_below() const { return was_below_; }

  py::tuple Arguments(const Call& call) const {
    const auto& parameters = call.schema().arguments();
    py::tuple converted(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const c10::IValue& arg = call.args()[i];
      converted[i] = arg.isInt() && IsDtype(parameters[i])
                         ? py::cast(arg.toScalarType())
                         : torch::jit::toPyObject(
                               MapTensors(arg, [&](const at::Tensor& t) { return Wrap(t); }));
    }
    return converted;
  }

  // `changed` has new arguments, by their positions.
  std::vector<at::Tensor> RunStock(const Call& call, const py::dict& changed) const {
    Stack args = call.args().vec();
    for (const auto [key, value] : changed) {
      const auto position = key.cast<size_t>();
      const c10::TypePtr& type = call.schema().arguments()[position].real_type();
      args[position] = MapTensors(torch::jit::toIValue(value, type, std::nullopt),
                                  [&](const at::Tensor& t) { return Unwrap(t); });
    }
    const Stack stack = [&] {
      const c10::impl::ForceDispatchKeyGuard below(outer_);
      const py::gil_scoped_release no_gil;  // Stock's kernel may wait for the device.
      return call.RunStockOrThrow(args);
    }();
    std::vector<at::Tensor> results;
    for (const c10::IValue& result : stack) results.push_back(Wrap(result.toTensor()));
    return results;
  }

  std::vector<at::Tensor> Wrap(std::vector<at::Tensor> tensors) const {
    for (at::Tensor& tensor : tensors) tensor = Wrap(tensor);
    return tensors;
  }

  c10::IValue Result(py::handle result) const {
    if (result.is_none()) return at::Tensor();
    if (py::isinstance<py::list>(result)) {
      c10::List<at::Tensor> tensors;
      for (const py::handle element : result) tensors.push_back(Result(element).toTensor());
      return tensors;
    }
    return Unwrap(result.cast<at::Tensor>());
  }

 private:
  // torch.func and torch.compile switch functionalization off while autograd handles their tensors.
  // A wrapper of ours would hide such a tensor from autograd.
  static bool IsTransformed(const Call& call) {
    bool is_transformed = false;
    ForEachTensor(call.args(), [&](const at::Tensor& tensor) {
      is_transformed |= tensor.key_set().has(c10::DispatchKey::FuncTorchGradWrapper) ||
                        tensor.key_set().has(c10::DispatchKey::Python);
    });
    return is_transformed;
  }

  at::Tensor Unwrap(const at::Tensor& tensor) const {
    if (!was_below_ || !functional::isFunctionalTensor(tensor)) return tensor;
    functional::sync(tensor);
    return functional::from_functional_tensor(tensor);
  }

  at::Tensor Wrap(const at::Tensor& tensor) const {
    const bool bare = was_below_ && tensor.is_xla() && !functional::isFunctionalTensor(tensor);
    return bare ? functional::to_functional_tensor(tensor) : tensor;
  }

  const at::DisableRecordFunctionGuard no_profiler_;
  const c10::impl::LocalDispatchKeySet outer_ = c10::impl::tls_local_dispatch_key_set();
  const bool was_below_;
  const c10::impl::ForceDispatchKeyGuard keys_;
};

}  // namespace txs
