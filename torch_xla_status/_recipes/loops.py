"""torch_xla's while_loop, with any ops in its body.

Stock takes the tensors that the body reads, in the order of their first use, for the carried ones.
So a number that an op of ours adds to the graph, or another order of operands, would break it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from .._errors import python_error
from .._execution import hooks
from .._lowerings.builder.hlo import Op, dtype_of, shape_of
from .._xla import computations, modes, runtime, xlac
from .._xla.patches import Function, always, patch

_Results = tuple[Tensor, list[Tensor]]  # The condition, and the results of the body.


class _Traced(NamedTuple):
    computation: computations.Computation
    # For each parameter, its position among the inputs, or else the tensor that was closed over.
    sources: list[int | Tensor]


def _trace(name: str, results: Sequence[Tensor], inputs: Sequence[Tensor]) -> _Traced:
    computation, parameters, positions, _ = computations.lower_with_parameters(
        name, results, inputs
    )
    sources: list[int | Tensor] = list(parameters)
    for position, parameter in enumerate(positions):
        if parameter >= 0:
            sources[parameter] = position
    return _Traced(computation, sources)


def _buffer_like(tensor: Tensor) -> Tensor:
    """It has a dimension, since stock makes a 0-d zero a constant."""
    return torch.zeros(tensor.shape or [1], dtype=tensor.dtype, device="cpu").to(tensor.device)


def _build(
    *operands: Op, buffers: list[list[int]], carried: int, test: _Traced, body: _Traced
) -> Op:
    """The operands are the inputs, and then what the test and the body closed over."""
    closed = [each for each in (*test.sources, *body.sources) if isinstance(each, Tensor)]
    places = {id(each): place for place, each in enumerate(closed, len(buffers))}

    def call(traced: _Traced, state: Sequence[Op]) -> list[Op]:
        arguments = [
            state[each].reshape(buffers[each]) if isinstance(each, int) else state[places[id(each)]]
            for each in traced.sources
        ]
        result = xb.Op.call(traced.computation, arguments, builder=state[0].builder())
        if not result.shape().is_tuple():
            return [result]
        return [
            result.get_tuple_element(position) for position in range(result.shape().tuple_size())
        ]

    def turn(*state: Op) -> list[Op]:
        pairs = zip(call(body, state), state[:carried], strict=True)
        return [
            *(new.cast(dtype_of(old)).reshape(shape_of(old)) for new, old in pairs),
            *state[carried:],
        ]

    final = operands[0].mkwhile(
        operands, lambda *state: call(test, state)[0].cast("pred").reshape([]), turn
    )
    return xb.Op.tuple([final.get_tuple_element(position) for position in range(carried)])


def _check(results: Sequence[Tensor], carried: Sequence[Tensor]) -> None:
    given, expected = ([list(t.shape) for t in each] for each in (results, carried))
    if given != expected:
        detail = f"expected the body to return the carried shapes {expected}, got {given}."
        raise python_error("while_loop", detail)


@patch("torch_xla.experimental.fori_loop", "_xla_while_loop_wrapper", when=always)
def while_loop(
    stock: Function,
    cond_fn: Callable[..., Tensor],
    body_fn: Callable[..., Sequence[Tensor]],
    carried_inputs: Sequence[Tensor],
    additional_inputs: Sequence[Tensor] | None = None,
    fake_tensor: bool = False,
) -> list[Tensor]:
    carried, fixed = list(carried_inputs), list(additional_inputs or ())
    inputs = [*carried, *fixed]
    buffers = list(map(_buffer_like, inputs))

    def trace() -> _Results:
        pairs = zip(buffers, inputs, strict=True)
        # The body may write to its arguments, and a buffer must stay a parameter.
        stand_ins = [each.view(like.shape).clone() for each, like in pairs]
        return cond_fn(*stand_ins), list(body_fn(*stand_ins))

    seed = runtime.random_state()
    with modes.lazy_mode():
        traced = _unless_it_reads(trace)
    # An op runs on the CPU, or would draw the same numbers at every turn, and so perhaps for ever.
    if traced is None or runtime.random_state() != seed:
        while cond_fn(*carried, *fixed):
            carried = list(body_fn(*carried, *fixed))
        return carried
    goes_on, results = traced
    _check(results, carried)
    test, body = _trace("loop_test", [goes_on], buffers), _trace("loop_body", results, buffers)
    operands = [*inputs, *(t for t in (*test.sources, *body.sources) if isinstance(t, Tensor))]
    computation = xb.create_computation(
        "while_loop",
        _build,
        xb.tensor_shape(operands),
        buffers=[list(each.shape) for each in buffers],
        carried=len(carried),
        test=test,
        body=body,
    )
    finals = xlac.XLAC._xla_user_computation("xla::while_loop", operands, computation)
    return [final.to(like.dtype) for final, like in zip(finals, carried, strict=True)]


def _unless_it_reads(trace: Callable[[], _Results]) -> _Results | None:
    """Calls `trace`, and stops it at its first read: its tensors' values mean nothing."""
    reads = []

    def refuse(run: hooks.Run) -> None:
        reads.append(run.kind)
        raise python_error("read", "expected no use of a value that is only being traced.")

    try:
        with hooks.checking_reads(refuse):
            result = trace()
        return None if reads else result
    except Exception:
        if not reads:
            raise
        return None
