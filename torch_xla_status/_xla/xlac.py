"""Every use of torch_xla's private `_XLAC`, so that a new torch_xla is one file to review."""

import contextlib
import functools
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard

import torch
import torch_xla
import torch_xla.core.xla_model as xm
from torch_xla.core import xla_builder as xb

from .. import _C
from .interrupts import uninterruptible
from .patches import Function, always, patch

module = _XLAC = torch_xla._XLAC

Computation = Any
_BYTES_A_CHARACTER = 8  # Of a computation's text, in the messages that hold it.

# The bindings as stock defines them, whichever we stand in for.
stock: dict[str, Any] = dict(vars(_XLAC))

user_computation = _XLAC._xla_user_computation
xla_shape = _XLAC._xla_op_tensor_shape
runtime_started = _XLAC._xla_runtime_is_initialized
computation_text = _XLAC._xla_computation_text
default_device = _XLAC._xla_get_default_device
tensor_id = _XLAC._xla_get_tensor_id
is_placeholder = _XLAC._is_placecholder
need_materialization = _XLAC._check_tensor_need_materialization
node_or_buffer_id = _XLAC._unique_id_for_ir_and_data
execution_is_allowed = _XLAC._get_allow_execution
replica_count = _XLAC._xla_get_replication_devices_count


def is_xla_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.device.type == "xla"


def is_dynamic(tensor: torch.Tensor) -> bool:
    return "dynamic_dimensions" in xla_shape(tensor, "")


def rank_label() -> str:
    """Returns words such as "rank 1", or nothing in a run with one rank."""
    if replica_count() > 1:
        return f"rank {torch_xla.runtime.global_ordinal()}"
    is_shared = torch_xla.runtime.process_count() > 1
    return f"process {torch_xla.runtime.process_index()}" if is_shared else ""


def finish_step() -> None:
    """Does what `torch_xla.sync()` does after its graph."""
    _XLAC._set_all_reduce_token(xm._run_step_closures().device, None)


def abandon_step(device: torch.device) -> dict[str, Any]:
    """Resets the token, which leads to the step's collectives, and takes its closures away."""
    _XLAC._set_all_reduce_token(str(device), None)
    context = vars(xm._get_device_context())
    return {name: context.pop(name) for name in list(context) if name.endswith("step_closures")}


def restore_closures(closures: dict[str, Any]) -> None:
    vars(xm._get_device_context()).update(closures)


def random_state(device: object = "") -> int:
    return stock["_xla_get_rng_seed"](str(device))


def set_random_state(seed: int, device: object) -> None:
    stock["_xla_set_rng_seed"](seed, str(device))


@contextlib.contextmanager
def preserving_random_state(device: torch.device) -> Iterator[None]:
    seed = random_state(device)
    try:
        yield
    finally:
        if random_state(device) != seed:
            set_random_state(seed, device)


@contextlib.contextmanager
def above_functionalization() -> Iterator[None]:
    """Lets code that runs inside a kernel use views and in-place ops, without autocast."""
    functionalize = torch._C.DispatchKey.Functionalize
    with torch._C._SetExcludeDispatchKeyGuard(functionalize, False), torch._C._DisableAutocast():
        yield


def platform() -> str:
    """Returns the kind of the default device, such as "CPU". It starts the runtime."""
    return _XLAC._xla_real_devices(None)[0].partition(":")[0]


# The eager flag is the whole process's. While one thread has it off, no other reads or sets it.
_eager_flag = threading.RLock()


def is_eager() -> bool:
    with _eager_flag:
        return stock["_get_use_eager_mode"]()


@patch(_XLAC, "_get_use_eager_mode", when=always)
def get_eager(binding: Function, /, *args: Any) -> Any:
    with _eager_flag:
        return binding(*args)


@patch(_XLAC, "_set_use_eager_mode", when=always)
def set_eager(binding: Function, /, *args: Any) -> None:
    with _eager_flag:
        binding(*args)
        _C.set_eager(is_eager())


def lazy_mode() -> contextlib.AbstractContextManager[None]:
    """The block must wait for no device: in eager mode, it holds the other threads up."""
    return _suspending_eager_mode() if is_eager() else contextlib.nullcontext()


@uninterruptible
def _suspending_eager_mode() -> Iterator[None]:
    with _eager_flag:
        was_eager = is_eager()
        try:
            stock["_set_use_eager_mode"](False)
            yield
        finally:
            stock["_set_use_eager_mode"](was_eager)


def sync_tensors(tensors: Sequence[torch.Tensor]) -> None:
    """Runs the tensors' pending work as one graph, and donates no buffer. See `launching`."""
    stock["_xla_sync_multi"](tensors, [], False, False)


def start_live_tensors(device: torch.device) -> None:
    """Starts the graph of a sync, and does not end the step."""
    stock["_xla_sync_live_tensors"](str(device), [], False)


def compile_only(tensors: Sequence[torch.Tensor]) -> None:
    """Compiles the tensors' pending work. Unlike a sync, it loses nothing when it fails."""
    stock["_xla_warm_up_cache"](tensors, [])


def try_compiling(trace: Callable[[], list[torch.Tensor]]) -> None:
    """Compiles what `trace` returns, and runs nothing, in eager mode either."""
    with lazy_mode():
        compile_only(trace())


def fetch(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Brings computed tensors to the host in one transfer."""
    if not any(map(is_xla_tensor, tensors)):
        return list(tensors)
    return stock["_xla_get_cpu_tensors"](tensors)


def wait(device: object = None) -> None:
    """Waits for one device alone: another replica's may be waiting for this thread."""
    stock["_xla_wait_device_ops"](_XLAC._xla_real_devices([str(device or default_device())]))


def graph_hash(tensors: Sequence[torch.Tensor]) -> bytes:
    """Stock's binding would wait for the device while it holds the GIL."""
    wait(tensors[0].device)
    return stock["_get_graph_hash"](tensors)


def bytes_of(computation: Computation) -> int:
    """Estimates the memory that a computation takes, from its text."""
    text = computation_text(computation)
    elided = re.findall(r"\[([\d,]+)\]\S* constant\(\{\.\.\.\}\)", text)
    elements = sum(math.prod(map(int, sizes.split(","))) for sizes in elided)
    return _BYTES_A_CHARACTER * len(text) + 8 * elements


@functools.cache
def _any_computation() -> Computation:
    return xb.create_computation("roots", lambda x: x, [xb.mkshape("f32", ())])


def token_over(tensors: Sequence[torch.Tensor]) -> Any:
    """No binding gives a tensor's node, but a collective's token leads to it.

    It needs lazy mode, and no sync may run meanwhile: that would compute the collective.
    """
    (top,) = user_computation("xla::not_supported", tensors, _any_computation())
    _C.uncount_tensors(2)
    return stock["_xla_collective_permute"](top, _C.blank_token(), [])[1]


def replicas_are_threads() -> bool:
    """Whether other replicas may be running as threads of this process."""
    return _XLAC._xla_get_replication_devices_count() > torch_xla.runtime.process_count()


def pending(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Returns those of the tensors that have not been computed yet."""
    flags = need_materialization(tensors)
    return [tensor for tensor, flag in zip(tensors, flags, strict=True) if flag]


def has_node(tensor: torch.Tensor) -> bool:
    return "," in node_or_buffer_id(tensor)


def has_buffer(tensor: torch.Tensor) -> bool:
    return "XLAData: None" not in _XLAC._get_xla_tensor_debug_info(tensor)


def buffer_id(tensor: torch.Tensor) -> int:
    """The tensor must have been computed."""
    return stock["_get_tensors_handle"]([tensor])[0]


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Unlike to(), it gives a 0-d tensor a buffer of its own."""
    return _XLAC._xla_tensors_from_aten([tensor], [str(device)])[0]


def is_destroyed(tensor: torch.Tensor) -> bool:
    """Whether a failed run has left the tensor with neither a graph nor a buffer."""
    try:
        need_materialization([tensor])
    except RuntimeError:
        return True
    return False


def inputs_of(tensors: Sequence[torch.Tensor]) -> dict[int, torch.Tensor]:
    """Use `graphs.inputs_of()`: these take the buffers from the tensors that had them."""
    return dict(zip(*_XLAC._get_tensors_xla_device_data_node(tensors), strict=True))


def pin(tensor: torch.Tensor) -> object:
    """While the result lives, the CPU device copies the tensor's buffer rather than donate it.

    Stock aborts unless the buffer is ready and holds no error, which a fetch makes sure of.
    """
    return stock["_to_dlpack"](tensor)


def graph_counts() -> tuple[int, int]:
    """Returns how many graphs the process has compiled, and how many it found compiled."""
    count = _XLAC._xla_counter_value
    return count("UncachedCompile") or 0, count("CachedCompile") or 0


def eager_compiles() -> int:
    return (_XLAC._xla_metric_data("EagerOpCompileTime") or [0])[0]


def alias_id(tensor: torch.Tensor) -> int:
    """Returns the id of the tensor that this one has updated in place, or else its own."""
    return int(_XLAC._get_xla_tensor_debug_info(tensor).partition("AliasID: ")[2].split()[0])


def is_one_of_several_results(tensor: torch.Tensor) -> bool:
    """Whether the tensor is one of several results of a pending op."""
    return "num_outputs=" in _XLAC._get_xla_tensor_debug_info(tensor)


def program_text(tensors: Sequence[torch.Tensor]) -> str:
    return _XLAC._get_xla_tensors_hlo_proto(tensors).decode(errors="replace")


def placeholder(shape: Any) -> torch.Tensor:
    """Returns a tensor with no memory, for graphs that are compiled but never run."""
    return stock["_xla_create_placeholder_tensor"](shape)


def capture(
    name: str, function: Callable[[list[torch.Tensor]], list[torch.Tensor]], shapes: Sequence[Any]
) -> tuple[Computation, list[int], int]:
    """Lowers `function` on tensors of these XLA shapes, without running it.

    Returns the computation, for each of its parameters the position of its shape, and its bytes.
    """
    with lazy_mode():  # Eager mode would run the placeholders, which have no memory.
        inputs = [placeholder(shape) for shape in shapes]
        computation, _, positions, size = lower_with_parameters(name, function(inputs), inputs)
    return computation, sorted(range(len(inputs)), key=positions.__getitem__), size


def lower_with_parameters(
    name: str, results: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> tuple[Computation, list[torch.Tensor], list[int], int]:
    """Returns the computation, its parameters, each input's place there or -1, and its bytes."""
    context = _XLAC.lowering.LoweringContext(name)
    context.build(results)
    parameters, proto = context.device_parameter_id_tensor_mapping(), context.hlo()
    return (
        _XLAC._xla_op_computation_from_module_proto(name, proto),
        [parameters[place] for place in range(len(parameters))],
        list(map(context.tensor_parameter_id, inputs)),
        _BYTES_A_CHARACTER * len(proto),
    )


@contextlib.contextmanager
def keeping_scopes() -> Iterator[None]:
    """New nodes keep their thread's scopes, and a compile passes them on to XLA."""
    if _XLAC._get_ir_debug():
        yield
        return
    _C.skip_python_frames(True)
    _XLAC._set_ir_debug(True)
    try:
        yield
    finally:
        _XLAC._set_ir_debug(False)
        _C.skip_python_frames(False)


def start_profiler() -> Any:
    """The result's `stop()` gives a serialized XSpace."""
    return _XLAC.profiler.TslProfilerSessionWrapper()


def sync_live_tensors(device: torch.device) -> None:
    """A sync that leaves the random state and the step closures alone."""
    _XLAC._xla_sync_live_tensors(str(device), [], False)
    _XLAC._set_all_reduce_token(str(device), None)


@contextlib.contextmanager
def donating(tensors: Sequence[torch.Tensor], device: torch.device) -> Iterator[None]:
    """`compile_only` lets results take these tensors' memory, as a sync would."""
    was_on = _XLAC._xla_get_enable_alias_with_buffer_donor_config(str(device))
    others = [each for each in tensors if not _XLAC._get_buffer_donation(each)]
    try:
        _XLAC._xla_set_enable_alias_with_buffer_donor_config(True, str(device))
        for each in others:
            _XLAC._set_buffer_donation(each, True)
        yield
    finally:
        for each in others:
            _XLAC._set_buffer_donation(each, False)
        _XLAC._xla_set_enable_alias_with_buffer_donor_config(was_on, str(device))


def memory_limit(device: torch.device) -> int | None:
    """The CPU device does not report one."""
    try:
        return _XLAC._xla_memory_info(str(device))["bytes_limit"] or None
    except RuntimeError:
        return None
