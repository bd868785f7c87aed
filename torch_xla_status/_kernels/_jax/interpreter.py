"""Switches the Pallas kernels of a jaxpr to JAX's HLO interpreter, which makes plain HLO of them.

That interpreter lacks a few things that are common in kernels for a TPU, so each kernel is first
traced again without them:
- `program_id` inside control flow, which is now read outside it;
- a loop whose condition reads a ref, which is now part of the loop's state;
- a masked store to a view of a ref, which is now a read, a select and a write;
- a write to a prefetched scalar, which the interpreter forgets at the next step of the grid;
- `debug_print`, which would call back into Python, and is now dropped.
"""

import dataclasses
import functools
import types
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src import state
from jax.experimental import pallas
from jax.extend import core

from ..jaxprs import PRINTS, Equation, Jaxpr, is_kernel

Grid = dict[str, list[Any]]  # The value of `program_id` and of `num_programs`, for each axis.


def _masked_store(ref: Any, transforms: Sequence[Any], value: Any, mask: Any) -> Any:
    view = state.TransformedRef(ref, tuple(transforms))
    old = view[...]
    view[...] = value if mask is None else jnp.where(mask, value, old)
    return old


def _while(test: Any, body: Any, start: list[Any]) -> list[Any]:
    def step(values: list[Any]) -> list[Any]:
        results = body(*values[1:])
        return test(*results) + results

    return lax.while_loop(lambda values: values[0], step, test(*start) + start)[1:]


def _scan(body: Any, start: list[Any], arrays: list[Any], length: int, reverse: bool) -> list[Any]:
    def step(carried: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(*carried, *slices)
        return results[: len(start)], results[len(start) :]

    carried, stacked = lax.scan(step, start, arrays, length, reverse)
    return carried + stacked


def _rewrite(grid: Grid, equation: Equation, inputs: list[Any]) -> Sequence[Any] | None:
    """Returns the equation's results, or None if it stays as it is."""
    name, params = equation.primitive.name, equation.params

    def function(closed: Any, *first: Any) -> Any:
        return functools.partial(_evaluate, grid, closed.jaxpr, closed.consts, *first)

    if name in grid:
        return [grid[name][params["axis"]]]
    if name in PRINTS:
        return []
    if name == "masked_swap" and len((args := params["args_tree"].unflatten(inputs))[1]) > 1:
        return [_masked_store(*args)]
    if name in ("jit", "pjit"):
        return function(params["jaxpr"])(*inputs)
    if name == "cond":
        return lax.switch(inputs[0], [function(each, *inputs[1:]) for each in params["branches"]])
    if name == "while":
        middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        test = function(params["cond_jaxpr"], *inputs[:middle])
        return _while(test, function(params["body_jaxpr"], *inputs[middle:end]), inputs[end:])
    if name == "scan":
        middle, end = params["num_consts"], params["num_consts"] + params["num_carry"]
        body = function(params["jaxpr"], *inputs[:middle])
        return _scan(body, inputs[middle:end], inputs[end:], params["length"], params["reverse"])
    if name == "run_scoped":
        inner = params["jaxpr"]
        refs = [types.SimpleNamespace(get_ref_aval=lambda v=v: v.aval) for v in inner.invars]
        return pallas.run_scoped(functools.partial(_evaluate, grid, inner, inputs), *refs)
    return None


def _evaluate(grid: Grid, jaxpr: Jaxpr, constants: Sequence[Any], *args: Any) -> list[Any]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *args], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _rewrite(grid, equation, list(map(read, equation.invars)))
        if results is None:  # Versions of JAX differ in how to bind an equation.
            used = [each for each in equation.invars if not isinstance(each, core.Literal)]
            parts = {"constvars": used, "outvars": equation.outvars, "eqns": [equation]}
            results = jax.core.eval_jaxpr(jaxpr.replace(invars=[], **parts), list(map(read, used)))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _written_scalars(body: Jaxpr, count: int) -> list[int]:
    """JAX 0.7 names a written ref by its position, and later versions by its variable."""
    writes = [each for each in body.effects if isinstance(each, state.WriteEffect)]
    written = [ref for each in writes for ref in vars(each).values()]
    return [i for i, ref in enumerate(body.invars[:count]) if i in written or ref in written]


def _sequential_axes(compiler_params: Any, rank: int) -> list[int]:
    """The other axes may be split between cores, each of which has its own scalars."""
    if hasattr(compiler_params, "get"):  # JAX 0.7 has one for each backend.
        compiler_params = compiler_params.get("mosaic_tpu")
    semantics = getattr(compiler_params, "dimension_semantics", None) or ["arbitrary"] * rank
    return [axis for axis, each in enumerate(semantics) if "parallel" not in str(each).lower()]


def _with_scratch(mapping: Any, avals: list[Any]) -> Any:
    if "scratch_avals" in vars(mapping):
        return dataclasses.replace(mapping, scratch_avals=(*mapping.scratch_avals, *avals))
    return dataclasses.replace(
        mapping, num_scratch_operands=mapping.num_scratch_operands + len(avals)
    )


def _load_blocks(blocks: Sequence[Any], never: Any) -> None:
    """Keeps XLA from fusing the read of a block into the kernel, with a loop that never turns.

    The interpreter writes each block back. If the two are not in order, XLA copies the whole array
    at each step of the grid.
    """

    def overwrite(*_: Any) -> None:
        for each in blocks:
            each[...] = jnp.zeros_like(each)

    lax.fori_loop(0, never, overwrite, None)


def _rewritten(equation: Equation) -> dict[str, Any]:
    params = equation.params
    body, mapping = params["jaxpr"], params["grid_mapping"]
    rank = len(mapping.grid) - len(mapping.vmapped_dims)
    arrays = [*equation.invars[len(equation.invars) - mapping.num_inputs :], *equation.outvars]
    written = _written_scalars(body, mapping.num_index_operands)
    copies = [body.invars[i].aval.update() for i in written]

    def kernel(*given: Any) -> list[Any]:
        queries = pallas.program_id, pallas.num_programs
        grid = {each.__name__: list(map(each, range(rank))) for each in queries}
        refs = list(given[: len(body.invars)])
        steps = [grid["program_id"][i] for i in _sequential_axes(params["compiler_params"], rank)]
        for position, copy in zip(written, given[len(refs) :], strict=True):
            copy[...] = jnp.where(sum(steps) == 0, refs[position][...], copy[...])
            refs[position] = copy
        pairs = zip(refs[mapping.num_index_operands :], arrays, strict=False)
        if rank and (blocks := [ref for ref, array in pairs if ref.size < array.aval.size]):
            _load_blocks(blocks, jnp.minimum(grid["program_id"][0], 0))
        return _evaluate(grid, body, [], *refs)

    with mapping.trace_env():
        traced = jax.make_jaxpr(kernel)(*(each.aval for each in body.invars), *copies)
    return {"jaxpr": traced.jaxpr, "grid_mapping": _with_scratch(mapping, copies)}


def _switched(equation: Equation) -> Equation:
    params = equation.params
    if not is_kernel(equation):
        return equation.replace(params={name: interpreted(each) for name, each in params.items()})
    changed = _rewritten(equation) if equation.primitive.name == "pallas_call" else {}
    return equation.replace(params=params | changed | {"interpret": True})


def interpreted(value: Any) -> Any:
    """Takes a jaxpr, or a parameter that may hold some."""
    if type(value) is tuple:
        return tuple(map(interpreted, value))
    if isinstance(value, core.ClosedJaxpr):
        return value.replace(jaxpr=interpreted(value.jaxpr))
    if isinstance(value, core.Jaxpr):
        return value.replace(eqns=list(map(_switched, value.eqns)))
    return value
