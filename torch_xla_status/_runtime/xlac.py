"""Every use of torch_xla's private `_XLAC`, so that a new torch_xla is one file to review."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm

module = _XLAC = torch_xla._XLAC

Computation = Any

# The bindings as stock defines them, whichever we stand in for.
stock: dict[str, Any] = dict(vars(_XLAC))

user_computation = _XLAC._xla_user_computation
xla_shape = _XLAC._xla_op_tensor_shape
runtime_started = _XLAC._xla_runtime_is_initialized
computation_text = _XLAC._xla_computation_text
default_device = _XLAC._xla_get_default_device
tensor_id = _XLAC._xla_get_tensor_id
replace = _XLAC._replace_xla_tensor
execution_is_allowed = _XLAC._get_allow_execution
graph_hash = _XLAC._get_graph_hash
ir_text = _XLAC._get_xla_tensors_text


def is_xla_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "xla"


def is_dynamic(tensor: torch.Tensor) -> bool:
    return "dynamic_dimensions" in xla_shape(tensor, "")


def rank_among_several() -> str:
    """Returns words such as "rank 1", or nothing in a run with one rank."""
    if _XLAC._xla_get_replication_devices_count() > 1:
        return f"rank {torch_xla.runtime.global_ordinal()}"
    is_shared = torch_xla.runtime.process_count() > 1
    return f"process {torch_xla.runtime.process_index()}" if is_shared else ""


def finish_step() -> None:
    """Does what `torch_xla.sync()` does after its graph."""
    _XLAC._set_all_reduce_token(xm._run_step_closures().device, None)


def random_state(device: object = "") -> int:
    return _XLAC._xla_get_rng_seed(str(device))


def set_random_state(seed: int, device: object) -> None:
    _XLAC._xla_set_rng_seed(seed, str(device))


@contextlib.contextmanager
def same_random_state_after(device: torch.device) -> Iterator[None]:
    seed = random_state(device)
    try:
        yield
    finally:
        if random_state(device) != seed:
            set_random_state(seed, device)


@contextlib.contextmanager
def as_at_top_level() -> Iterator[None]:
    """Lets code that runs inside a kernel use views and in-place ops, without autocast."""
    functionalize = torch._C.DispatchKey.Functionalize
    with torch._C._SetExcludeDispatchKeyGuard(functionalize, False), torch._C._DisableAutocast():
        yield


def hardware() -> str:
    """Returns the kind of the default device, such as "CPU". It starts the runtime."""
    return _XLAC._xla_real_devices(None)[0].partition(":")[0]


# The eager flag is the whole process's. While one thread has it off, no other reads or sets it.
_eager_flag = threading.RLock()


def is_eager() -> bool:
    with _eager_flag:
        return stock["_get_use_eager_mode"]()


def set_eager(eager: bool) -> None:
    with _eager_flag:
        stock["_set_use_eager_mode"](eager)


@contextlib.contextmanager
def lazy_mode() -> Iterator[None]:
    with _eager_flag:
        was_eager = is_eager()
        try:
            set_eager(False)
            yield
        finally:
            set_eager(was_eager)


def run_together(tensors: Sequence[torch.Tensor], wait: bool = False) -> None:
    """Runs the tensors' pending work as one graph, as eager mode does for one op."""
    stock["_xla_sync_multi"](tensors, [], wait, False)


def compile_only(tensors: Sequence[torch.Tensor]) -> None:
    """Compiles the tensors' pending work. Unlike a sync, it loses nothing when it fails."""
    stock["_xla_warm_up_cache"](tensors, [])


def try_compiling(trace: Callable[[], list[torch.Tensor]]) -> None:
    """Compiles what `trace` returns, and runs nothing, in eager mode either."""
    with lazy_mode():
        compile_only(trace())


def fetch(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Brings the tensors to the host in one transfer."""
    if not any(map(is_xla_tensor, tensors)):
        return list(tensors)
    return stock["_xla_get_cpu_tensors"](tensors)


def wait() -> None:
    stock["_xla_wait_device_ops"]([])


def pending(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Returns those of the tensors that have not been computed yet."""
    flags = _XLAC._check_tensor_need_materialization(tensors)
    return [tensor for tensor, flag in zip(tensors, flags, strict=True) if flag]


def graph_counts() -> tuple[int, int]:
    """Returns how many graphs the process has compiled, and how many it found compiled."""
    count = _XLAC._xla_counter_value
    return count("UncachedCompile") or 0, count("CachedCompile") or 0


def eager_compiles() -> int:
    return (_XLAC._xla_metric_data("EagerOpCompileTime") or [0])[0]


def alias_id(tensor: torch.Tensor) -> int:
    """Returns the id of the tensor that this one has updated in place, or else its own."""
    return int(_XLAC._get_xla_tensor_debug_info(tensor).partition("AliasID: ")[2].split()[0])


def has_siblings(tensor: torch.Tensor) -> bool:
    """Whether the tensor is one of several results of a pending op."""
    return "num_outputs=" in _XLAC._get_xla_tensor_debug_info(tensor)


def program_text(tensors: Sequence[torch.Tensor] | None) -> str:
    """Returns the program that computes `tensors`, or every live tensor for None."""
    if tensors is None:
        return _XLAC._get_stablehlo([], "", [], False).decode(errors="replace")
    return _XLAC._get_xla_tensors_hlo_proto(tensors).decode(errors="replace")


def placeholder(shape: Any) -> torch.Tensor:
    """Returns a tensor with no memory, for graphs that are compiled but never run."""
    return stock["_xla_create_placeholder_tensor"](shape)


def capture(
    name: str,
    function: Callable[[list[torch.Tensor]], list[torch.Tensor]],
    shapes: Sequence[Any],
) -> tuple[Computation, list[int]]:
    """Lowers `function` on tensors of these XLA shapes, without running it.

    Returns the computation, and for each of its parameters the position of its shape.
    """
    with lazy_mode():  # Eager mode would run the placeholders, which have no memory.
        inputs = [placeholder(shape) for shape in shapes]
        context = _XLAC.lowering.LoweringContext(name)
        context.build(function(inputs))
    order = sorted(range(len(inputs)), key=lambda i: context.tensor_parameter_id(inputs[i]))
    return _XLAC._xla_op_computation_from_module_proto(name, context.hlo()), order
