"""Every use of torch_xla's private `_XLAC`, so that a new torch_xla is one file to review."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch_xla

_XLAC = torch_xla._XLAC

Computation = Any

# The bindings that we stand in for, as stock defines them.
stock = {name: getattr(_XLAC, name) for name in ("_xla_custom_call", "_xla_tpu_custom_call")}

user_computation = _XLAC._xla_user_computation
xla_shape = _XLAC._xla_op_tensor_shape
is_eager = _XLAC._get_use_eager_mode


def set_bindings(bindings: Mapping[str, Callable[..., Any]]) -> None:
    for name, function in bindings.items():
        setattr(_XLAC, name, function)


def hardware() -> str:
    """Returns the kind of the default device, such as "CPU". It starts the runtime."""
    return _XLAC._xla_real_devices(None)[0].partition(":")[0]


@contextlib.contextmanager
def lazy_mode() -> Iterator[None]:
    was_eager = is_eager()
    _XLAC._set_use_eager_mode(False)
    try:
        yield
    finally:
        _XLAC._set_use_eager_mode(was_eager)


def run_together(tensors: Sequence[torch.Tensor]) -> None:
    """Runs the tensors' pending work as one graph, as eager mode does for one op."""
    _XLAC._xla_sync_multi(tensors, [], False, False)


def capture(
    name: str,
    function: Callable[[list[torch.Tensor]], list[torch.Tensor]],
    like: Sequence[torch.Tensor],
) -> tuple[Computation, list[int]]:
    """Lowers `function` on tensors shaped `like` these, without running it.

    Returns the computation, and for each of its parameters the position of the tensor in `like`.
    """
    with lazy_mode():  # Eager mode would run the placeholders, which have no memory.
        inputs = [_XLAC._xla_create_placeholder_tensor(xla_shape(tensor, "")) for tensor in like]
        context = _XLAC.lowering.LoweringContext(name)
        context.build(function(inputs))
    order = sorted(range(len(inputs)), key=lambda i: context.tensor_parameter_id(inputs[i]))
    return _XLAC._xla_op_computation_from_module_proto(name, context.hlo()), order
