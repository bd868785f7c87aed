// Adds computations to the XLA graph. Python builds each once; a repeated call runs no Python
// of ours, which keeps tracing close to stock's.
#include <ATen/record_function.h>

#include <atomic>

#include "base/call.h"
#include "base/lru_cache.h"
#include "base/tensors.h"
#include "base/window.h"
#include "dispatch/host.h"
#include "python/python.h"
#include "tensor_methods/custom_call.h"

namespace txs {
namespace {

constexpr size_t kCachedComputations = 1024, kBytesOfComputations = 128 << 20;

enum class Hardware { kNotAsked, kCpu, kAccelerator };
std::atomic<Hardware> hardware = Hardware::kNotAsked;
thread_local host::Exporting exporting = host::Exporting::kNo;

// Never destroyed: the interpreter is gone by then.
auto& computations = *new LruCache<py::object>(kCachedComputations, kBytesOfComputations);

// Adds each tensor's XLA type, which its dtype does not settle: stock's indices are u32.
py::list AddOperands(CacheKey& key, at::TensorList operands) {
  static const py::handle xla_shape = Hook("xla_shape").release();
  static const py::handle any_device = py::str("").release();
  static const py::handle type = py::str("type").release();
  py::list list(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const py::object operand = py::cast(operands[i]);
    key.Add(xla_shape(operand, any_device)[type].cast<std::string_view>());
    list[i] = operand;
  }
  return list;
}

// `build` returns what is to be kept, and its size in bytes.
template <typename Build>
py::object FindOrBuild(const CacheKey& key, const Build& build) {
  if (std::optional<py::object> found = computations.Find(key)) return *std::move(found);
  const at::DisableRecordFunctionGuard no_profiler;
  const py::tuple built = build();
  computations.Insert(key, built[0], built[1].cast<size_t>());
  return built[0];
}

}  // namespace

namespace host {

StatusOr<std::vector<at::Tensor>> EmitLowering(std::string_view name, const PoolGeometry& geometry,
                                               at::TensorList operands) {
  CacheKey key;
  key.Add(name).Add(geometry.spatial_rank).Add(geometry.input_shape).Add(geometry.output_shape);
  key.Add(geometry.kernel).Add(geometry.stride).Add(geometry.padding).Add(geometry.dilation);
  key.Add(geometry.count_include_pad).Add(geometry.divisor_override);
  key.Add(exporting == Exporting::kNo);
  return Catching([&] {
    const InPython python;
    static const py::handle emit = Hook("user_computation").release();
    const py::list inputs = AddOperands(key, operands);
    const py::tuple node =
        FindOrBuild(key, [&] { return Hook("build_lowering")(name, geometry, inputs); });
    return emit(node[0], inputs, node[1]).cast<std::vector<at::Tensor>>();
  });
}

StatusOr<std::vector<at::Tensor>> EmitCustomCall(const CustomCall& call) {
  CacheKey key;
  key.Add("custom_call").Add(call.tpu).Add(call.target).Add(call.has_side_effect);
  key.Add(call.backend_config).Add(call.api_version).Add(call.frontend_attributes.size());
  for (const auto& [name, value] : call.frontend_attributes) key.Add(name).Add(value);
  key.Add(call.output_shapes.size());
  for (size_t i = 0; i < call.output_shapes.size(); ++i) {
    key.Add(call.output_shapes[i]).Add(static_cast<int64_t>(call.output_dtypes[i]));
  }
  for (const at::Tensor& input : call.inputs) {
    key.Add(UpperBounds(input));
    for (const c10::SymInt& size : input.sym_sizes()) key.Add(size.is_heap_allocated());
  }
  return Catching([&] {
    const InPython python;
    const py::list inputs = AddOperands(key, call.inputs);
    const py::object emit = FindOrBuild(key, [&] {
      py::dict attributes;
      for (const auto& [name, value] : call.frontend_attributes) {
        attributes[py::bytes(name)] = py::bytes(value);
      }
      return Hook("build_custom_call")(
          inputs, call.tpu, py::bytes(call.target), call.output_shapes, call.output_dtypes,
          call.has_side_effect, py::bytes(call.backend_config), call.api_version, attributes);
    });
    return emit(inputs).cast<std::vector<at::Tensor>>();
  });
}

bool OnAccelerator() {
  if (hardware == Hardware::kNotAsked) {
    const InPython python;
    hardware = Hook("on_accelerator")().cast<bool>() ? Hardware::kAccelerator : Hardware::kCpu;
  }
  return hardware == Hardware::kAccelerator;
}

Exporting CurrentExport() { return exporting; }

std::string XlaType(const at::Tensor& tensor) {
  const InPython python;
  return Hook("xla_shape")(tensor, "")["type"].cast<std::string>();
}

std::vector<int64_t> Bounds(const at::Tensor& tensor) {
  const InPython python;
  return Hook("xla_shape")(tensor, "")["sizes"].cast<std::vector<int64_t>>();
}

bool NarrowsLongs() {
  // torch_xla reads the variable once too, as "true" or a number.
  static const char* const flag = std::getenv("XLA_USE_32BIT_LONG");
  static const bool narrows = flag != nullptr && (flag == std::string("true") || std::atoi(flag));
  return narrows;
}

}  // namespace host

void BindLowerings(py::module_& module) {
  py::class_<PoolGeometry> geometry(module, "PoolGeometry");
  geometry.def_readonly("spatial_rank", &PoolGeometry::spatial_rank)
      .def_readonly("count_include_pad", &PoolGeometry::count_include_pad)
      .def_readonly("divisor_override", &PoolGeometry::divisor_override);
  for (const auto& [name, list] : {std::pair{"input_shape", &PoolGeometry::input_shape},
                                   {"output_shape", &PoolGeometry::output_shape},
                                   {"kernel", &PoolGeometry::kernel},
                                   {"stride", &PoolGeometry::stride},
                                   {"padding", &PoolGeometry::padding},
                                   {"dilation", &PoolGeometry::dilation}}) {
    geometry.def_property_readonly(name, [list = list](const PoolGeometry& self) {
      return at::IntArrayRef(self.*list).vec();
    });
  }
  py::enum_<host::Exporting>(module, "Exporting")
      .value("NO", host::Exporting::kNo)
      .value("STATIC", host::Exporting::kStatic)
      .value("DYNAMIC", host::Exporting::kDynamic);
  module.def("find_or_build", [](const std::string& text, const py::function& build) {
    return FindOrBuild(CacheKey().Add("python").Add(text), build);
  });
  module.def("current_export", host::CurrentExport);
  module.def("set_export", [](host::Exporting now) { exporting = now; });
}

}  // namespace txs
