// Adds a computation of ours to the graph as one node, and caches the computations. Python builds
// each once; a repeated call runs no Python of ours, which keeps tracing close to stock's.
#include <ATen/record_function.h>

#include "base/live_tensors.h"
#include "base/lru_cache.h"
#include "base/python.h"
#include "dispatch/python.h"
#include "python/bindings.h"
#include "tensor_methods/custom_call.h"

namespace txs {
namespace {

using Tensors = std::vector<at::Tensor>;
using Dtypes = c10::ArrayRef<at::ScalarType>;

constexpr size_t kCachedComputations = 1024, kBytesOfComputations = 128 << 20;

// Never destroyed: the interpreter is gone by then.
auto& computations = *new LruCache<py::object>(kCachedComputations, kBytesOfComputations);

thread_local int64_t expensive_nodes = 0;

// Adds the target and each operand's XLA shape to `key`. A dtype would not do: stock's indices are
// u32 under an int64 dtype. `build` returns the value to cache, and its size in bytes.
py::object FindOrBuild(Target target, CacheKey& key, const py::list& operands,
                       c10::function_ref<py::object()> build) {
  static const py::handle xla_shape = Callback("xla_shape").release();
  static const py::handle any_device = py::str("").release();
  key.Add(static_cast<int64_t>(target));
  for (const py::handle operand : operands) {
    for (const auto [name, part] : py::dict(xla_shape(operand, any_device))) {
      if (py::isinstance<py::str>(part)) {
        key.Add(part.cast<std::string_view>());
        continue;
      }
      const auto numbers = part.cast<py::tuple>();  // The sizes, or which of them are dynamic.
      key.Add(numbers.size());
      for (const py::handle number : numbers) key.Add(PyLong_AsLongLong(number.ptr()));
    }
  }
  if (std::optional<py::object> found = computations.Find(key)) return *std::move(found);
  const at::DisableRecordFunctionGuard no_profiler;
  const py::tuple built = build();
  computations.Insert(key, built[0], built[1].cast<size_t>());
  return built[0];
}

// torch_xla reads a dtype off the XLA type, which loses unsigned and downcast ones.
Tensors WithDtypes(Tensors results, Dtypes dtypes) {
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (results.at(i).scalar_type() == dtypes[i]) continue;
    const py::gil_scoped_release no_gil;
    results[i] = results[i].to(dtypes[i]);
  }
  return results;
}

// `build` makes a Node of torch_xla_status/_xla/emit.py.
Tensors EmitNode(Target target, CacheKey& key, const py::list& operands, Dtypes dtypes,
                 c10::function_ref<py::object()> build) {
  static const py::handle user_computation = Callback("user_computation").release();
  const py::tuple node = FindOrBuild(target, key, operands, build);
  if (node[2].cast<bool>()) ++expensive_nodes;
  const py::object inputs =
      python::may_be_eager ? Callback("eager_operands")(operands) : py::object(operands);
  auto results = user_computation(node[0], inputs, node[1]).cast<Tensors>();
  for (const at::Tensor& result : results) Track(result);
  return WithDtypes(std::move(results), dtypes);
}

}  // namespace

int64_t python::ExpensiveNodeCount() { return expensive_nodes; }

StatusOr<Tensors> python::Emit(Target target, std::string_view builder, at::TensorList operands,
                               Dtypes dtypes, const PoolGeometry* geometry) {
  CacheKey key;
  key.Add(builder);
  if (geometry != nullptr) {
    key.Add(geometry->spatial_rank).Add(geometry->input_shape).Add(geometry->output_shape);
    key.Add(geometry->kernel).Add(geometry->stride).Add(geometry->padding).Add(geometry->dilation);
    key.Add(geometry->count_include_pad).Add(geometry->divisor_override);
  }
  return Catching([&] {
    const InPython gil;
    const py::list inputs = py::cast(operands.vec());
    return EmitNode(target, key, inputs, dtypes, [&] {
      const py::object copy = geometry != nullptr ? py::cast(*geometry) : py::none();
      return Callback("build_node")(target, builder, inputs, copy);
    });
  });
}

StatusOr<at::Tensor> python::EmitWithNumbers(const Call& call, std::string_view builder,
                                             Tensors operands, const at::Tensor& numbers,
                                             at::IntArrayRef options) {
  CacheKey key;
  key.Add("numbers").Add(builder).Add(options);
  call.Count();
  return Catching([&] {
    const InPython gil;
    const at::Tensor& like = operands.front();
    py::list inputs = py::cast(operands);
    inputs.append(Callback("upload_numbers")(numbers, like.device()));
    return EmitNode(call.target(), key, inputs, like.scalar_type(), [&] {
      return Callback("build_with_numbers")(call.target(), builder, inputs, options.vec());
    })[0];
  });
}

// The cache holds a Python function here, since a custom call has more to do than add its node.
StatusOr<Tensors> python::EmitCustomCall(const CustomCall& call) {
  CacheKey key;
  key.Add("custom_call").Add(call.tpu).Add(call.target).Add(call.has_side_effect);
  key.Add(call.backend_config).Add(call.api_version).Add(call.frontend_attributes.size());
  for (const auto& [name, value] : call.frontend_attributes) key.Add(name).Add(value);
  key.Add(call.output_shapes.size());
  for (size_t i = 0; i < call.output_shapes.size(); ++i) {
    key.Add(call.output_shapes[i]).Add(static_cast<int64_t>(call.output_dtypes[i]));
  }
  return Catching([&] {
    const InPython gil;
    const py::list inputs = py::cast(call.inputs);
    const py::object emit = FindOrBuild(CurrentTarget(), key, inputs, [&] {
      py::dict attributes;
      for (const auto& [name, value] : call.frontend_attributes) {
        attributes[py::bytes(name)] = py::bytes(value);
      }
      return Callback("build_custom_call")(
          inputs, call.tpu, py::bytes(call.target), call.output_shapes, call.output_dtypes,
          call.has_side_effect, py::bytes(call.backend_config), call.api_version, attributes);
    });
    return emit(inputs).cast<Tensors>();
  });
}

void BindEmitter(py::module_& module) {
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
  module.def("emit", [](Target target, const std::string& key, const py::list& operands,
                        const std::vector<at::ScalarType>& dtypes, const py::function& build) {
    return EmitNode(target, CacheKey().Add("python").Add(key), operands, dtypes,
                    [&] { return build(); });
  });
  module.def("find_or_build", [](const std::string& key, const py::function& build) {
    return FindOrBuild(python::CurrentTarget(), CacheKey().Add("table").Add(key), py::list(),
                       [&] { return build(); });
  });
  module.def("with_dtypes", [](Tensors results, const std::vector<at::ScalarType>& dtypes) {
    return WithDtypes(std::move(results), dtypes);
  });
}

}  // namespace txs
