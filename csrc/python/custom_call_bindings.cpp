// Our versions of _xla_custom_call and _xla_tpu_custom_call. They convert their own arguments,
// because stock's bindings take any object for a dtype and name no argument when one is wrong.
#include <torch/csrc/Dtype.h>

#include "dispatch/python.h"
#include "python/bindings.h"
#include "status/macros.h"
#include "tensor_methods/custom_call.h"

namespace txs {
namespace {

using Tensors = std::vector<at::Tensor>;

Status WrongType(const std::string& name, const char* expected, py::handle given,
                 Frame frame = Frame::Here()) {
  const std::string shown = py::str(py::module_::import("reprlib").attr("repr")(given));
  return Status(Builtin::kTypeError,
                StrCat("expected `", name, "` to be ", expected, ", got ", shown, "."), frame);
}

template <typename T>
Status Read(const char* name, const char* expected, py::handle given, T& value) {
  py::detail::make_caster<T> caster;
  if (!caster.load(given, /*convert=*/true)) return WrongType(name, expected, given);
  value = py::detail::cast_op<T>(std::move(caster));
  return OkStatus();
}

// Reads a sequence, naming the element that is wrong.
template <typename T>
Status ReadEach(const char* name, const char* expected, py::handle given, std::vector<T>& values) {
  std::vector<py::object> elements;
  TXS_RETURN_IF_ERROR(Read(name, "a list", given, elements));
  values.resize(elements.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    if (!Read(name, expected, elements[i], values[i]).ok()) {
      return WrongType(StrCat(name, "[", i, "]"), expected, elements[i]);
    }
  }
  return OkStatus();
}

Status ReadOperands(py::handle inputs, py::handle shapes, py::handle dtypes, CustomCall& call) {
  TXS_RETURN_IF_ERROR(ReadEach("inputs", "a tensor", inputs, call.inputs));
  TXS_RETURN_IF_ERROR(
      ReadEach("output_shapes", "a list of 64-bit integers", shapes, call.output_shapes));
  TXS_RETURN(ReadEach("output_dtypes", "a torch.dtype", dtypes, call.output_dtypes));
}

Tensors ValueOrRaise(const CustomCall& call, StatusOr<Tensors> outputs) {
  if (outputs.ok()) return *std::move(outputs);
  python::Raise(call.tpu ? "tpu_custom_call" : StrCat("custom_call(", call.target, ")"),
                std::move(outputs).status(), /*is_dispatched=*/false);
}

StatusOr<Tensors> _xla_custom_call(CustomCall& call, py::handle inputs, py::handle target,
                                   py::handle shapes, py::handle dtypes, py::handle has_side_effect,
                                   py::handle config, py::handle api_version,
                                   py::handle attributes) {
  TXS_RETURN_IF_ERROR(Read("target", "a string", target, call.target));
  TXS_RETURN_IF_ERROR(ReadOperands(inputs, shapes, dtypes, call));
  TXS_RETURN_IF_ERROR(Read("has_side_effect", "a bool", has_side_effect, call.has_side_effect));
  TXS_RETURN_IF_ERROR(Read("backend_config", "a string or bytes", config, call.backend_config));
  TXS_RETURN_IF_ERROR(Read("api_version", "a 64-bit integer", api_version, call.api_version));
  TXS_RETURN_IF_ERROR(Read("frontend_attributes", "a dict of strings to strings", attributes,
                           call.frontend_attributes));
  TXS_RETURN(custom_call(call));
}

StatusOr<Tensors> _xla_tpu_custom_call(CustomCall& call, py::handle inputs, py::handle payload,
                                       py::handle shapes, py::handle dtypes) {
  call.tpu = true;
  TXS_RETURN_IF_ERROR(Read("payload", "a string", payload, call.target));
  TXS_RETURN_IF_ERROR(ReadOperands(inputs, shapes, dtypes, call));
  TXS_RETURN(tpu_custom_call(call));
}

void CheckTpuCustomCall(const KernelSignature& kernel, py::handle inputs, py::handle shapes,
                        py::handle dtypes) {
  CustomCall call;
  Status status = ReadOperands(inputs, shapes, dtypes, call);
  if (status.ok()) status = check_tpu_custom_call(call, kernel);
  if (!status.ok()) python::Raise("tpu_custom_call", std::move(status), /*is_dispatched=*/false);
}

template <typename... Args>
auto Boundary(StatusOr<Tensors> (*binding)(CustomCall&, Args...)) {
  return [binding](Args... args) {
    CustomCall call;
    return ValueOrRaise(call, binding(call, args...));
  };
}

}  // namespace

void BindCustomCalls(py::module_& module) {
  module.def("custom_call", Boundary(_xla_custom_call));
  module.def("tpu_custom_call", Boundary(_xla_tpu_custom_call));
  py::class_<KernelArray>(module, "KernelArray")
      .def(py::init<at::ScalarType, std::vector<int64_t>, std::vector<int64_t>>());
  py::class_<KernelSignature>(module, "KernelSignature")
      .def(py::init<std::vector<KernelArray>, std::vector<KernelArray>>())
      .def("check", CheckTpuCustomCall);
}

}  // namespace txs
