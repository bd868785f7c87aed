// The entry of a sync, and of a transfer to the host. See Note [Running a graph].
//
// A run takes the fast path, straight to stock, if it has no graph or if its graph has run before.
// That graph must have no salt, no deferred node, no clone that needs a buffer, and no collective
// between CPU replicas. Any other run goes to execute() in torch_xla_status/_execution/entry.py.
#include <c10/util/ScopeExit.h>

#include "base/history.h"
#include "base/live_tensors.h"
#include "base/lru_cache.h"
#include "dispatch/python.h"
#include "dispatch/slots.h"
#include "python/bindings.h"

namespace txs {
namespace {

// The tensors that a run computes, or nullopt for a sync, which computes every live tensor.
using Requested = std::optional<std::vector<at::Tensor>>;

std::atomic<bool> has_hooks = false;
thread_local bool is_reading = false;  // Stock serves item() with a second read of the same tensor.
// The graphs that have run, by their digests, and whether each may take the fast path.
auto& graphs_that_ran = *new LruCache<bool>(4096, 1 << 20);

CacheKey KeyOf(const Graph& graph) {
  return CacheKey().Add(c10::Uint128Low64(graph.digest())).Add(c10::Uint128High64(graph.digest()));
}

// If it returns true, it has put the graph's roots in `roots`.
bool CanTakeFastPath(at::Device device, const Requested& requested, py::list& roots) {
  static const py::handle are_pending = Callback("need_materialization").release();
  static const py::handle id_of = Callback("tensor_id").release();
  const std::vector<at::Tensor> tensors = requested ? *requested : LiveTensors(device.index(), 0);
  if (std::any_of(tensors.begin(), tensors.end(), MayNeedItsOwnBuffer)) return false;
  const py::list objects = py::cast(tensors), is_pending = are_pending(objects);
  std::map<int64_t, py::object> pending;  // A sync takes its roots in the order of their ids.
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_pending[i].ptr() == Py_True) pending[id_of(objects[i]).cast<int64_t>()] = objects[i];
  }
  if (pending.empty()) return true;
  // A read keeps its caller's order of roots, so its digest could differ from the one found here.
  if (requested && pending.size() > 1) return false;
  for (const auto& [id, tensor] : pending) roots.append(tensor);
  const Graph graph(TokenOver(roots));
  return graph.outputs().size() == pending.size() && graphs_that_ran.Find(KeyOf(graph)) == true;
}

// `kind` names the run in errors. The caller holds the GIL. With `may_sync`, a read may first end
// the step; see Note [Automatic syncs].
py::object Execute(const std::string& kind, at::Device device, const Requested& requested,
                   const std::function<py::object()>& call_stock, bool may_sync = false) {
  python::NoteUseOfDevice();  // A sync advances the device's seed.
  const bool runs_pending_ir = kind != "compile" && !(requested && requested->empty());
  if (runs_pending_ir) history::NoteRun();
  // In eager mode the walk itself would run a graph. Under disable() we are not told of that mode.
  if (runs_pending_ir && !has_hooks && !python::may_be_eager && AreKernelsInstalled()) {
    if (is_reading) return call_stock();
    static const py::handle locks = Callback("device_locks").release();
    py::object lock = locks[py::int_(device.index())];
    lock.attr("acquire")();
    const auto unlock = [&] {
      if (lock) std::exchange(lock, {}).attr("release")();
    };
    const auto at_the_end = c10::make_scope_exit(unlock);
    py::list roots;
    const StatusOr<bool> is_fast =
        Catching([&] { return CanTakeFastPath(device, requested, roots); });
    if (is_fast.ok() && *is_fast) {
      if (may_sync && !roots.empty() &&
          CallPython<bool>("before_read", roots, /*has_run_before=*/true))
        roots = py::list();
      if (requested && roots.empty()) unlock();  // It only waits, and must not hold up others.
      const StatusOr<py::object> result = Catching(call_stock);
      if (!result.ok()) {
        CallPython("recover", kind, requested, device, roots, AsPython(result.status().cause()));
        std::rethrow_exception(result.status().cause());
      }
      if (!requested) CallPython("drop_snapshots", device, /*has_synced=*/true);
      return *result;
    }
  }
  if (may_sync) CallPython<bool>("before_read", requested, /*has_run_before=*/false);
  const InPython no_dynamo;
  const NativeFunction function{[&](const py::args&) { return call_stock(); }};
  return RunGenerator(Callback("execute")(kind, requested, device, function));
}

}  // namespace

Status python::Read(const std::vector<at::Tensor>& tensors, const std::function<void()>& copy) {
  const auto read = [&] {
    const py::gil_scoped_acquire gil;
    Execute(
        "read", tensors[0].device(), tensors,
        [&] {
          const bool was_reading = std::exchange(is_reading, true);
          const auto restore = c10::make_scope_exit([&] { is_reading = was_reading; });
          {
            const py::gil_scoped_release no_gil;
            copy();
          }
          return py::none();
        },
        /*may_sync=*/!is_reading);
  };
  if (!is_reading) return Attempt(read);
  read();  // What it throws goes to the outer read as it is.
  return OkStatus();
}

void BindExecution(py::module_& module) {
  module.def("execute", [](const std::string& kind, at::Device device, const Requested& requested,
                           const py::function& stock) {
    return Execute(kind, device, requested, [&] { return stock(); });
  });
  module.def("sync_has_run_before", [](at::Device device) {
    py::list roots;
    return CanTakeFastPath(device, std::nullopt, roots);
  });
  module.def("set_has_hooks", [](bool value) { has_hooks = value; });
  module.def("has_run_before",
             [](const Graph& graph) { return graphs_that_ran.Find(KeyOf(graph)).has_value(); });
  module.def("note_success", [](const Graph& graph, bool is_fast) {
    graphs_that_ran.Insert(KeyOf(graph), is_fast);
  });
}

}  // namespace txs
