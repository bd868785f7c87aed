"""Traces a JAX function once for each kind of call, and lowers it for the current target."""

import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_xla._internal.jax_workarounds import jax_env_context
from torch_xla.core import xla_builder as xb

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._xla import computations, runtime
from .._xla.targets import CPUS, EXPORT, TPU
from ..ffi import _plugin
from . import jaxprs
from .caching import LruCache, held_type, key_of
from .packages import require

_FFI_TARGETS = re.compile(r'custom_call_target="([^"]+)".*API_VERSION_TYPED_FFI')


@dataclasses.dataclass(eq=False)
class Traced:
    """A function of a flat list of arrays. Its other arguments have become constants."""

    op: str  # For errors.
    function: Callable[..., Any]  # Kept alive, since the cache's key holds its address.
    stage: Any  # JAX's own `Traced`.
    results: Any  # The structure of the function's results.
    derived: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def kernels(self) -> list[jaxprs.Equation]:
        return list(filter(jaxprs.is_kernel, jaxprs.equations(self.stage.jaxpr.jaxpr)))

    def for_a_tpu(self) -> Any:
        with jax_env_context():
            return self.stage.lower(lowering_platforms=("tpu",))

    @functools.cached_property
    def computation(self) -> computations.Computation:
        target = _C.current_target()
        for equation in jaxprs.equations(self.stage.jaxpr.jaxpr):
            if equation.primitive.name in jaxprs.CALLBACKS:
                raise self._unsupported(
                    "expected a function that does not call back into Python, which torch_xla "
                    f"cannot run, got one with `{equation.primitive.name}`."
                )
        with jax_env_context():
            if self.kernels and target in CPUS:
                lowered = self._interpreted()
            elif self.kernels and target in TPU | EXPORT:
                lowered = self.for_a_tpu()
            else:
                lowered = self.stage.lower()
            module = lowered.compiler_ir("hlo")
        # JAX gives its kernels, such as LAPACK's, to its own runtime alone.
        for name in _FFI_TARGETS.findall(module.as_hlo_text()) if target in CPUS else []:
            if not (_plugin.is_loaded() and _plugin.has_handler(name)):
                raise self._unsupported(
                    f"expected a function that platform {runtime.platform()} can run, got one "
                    f"that JAX lowers to the custom call `{name}`."
                )
        proto = module.as_serialized_hlo_module_proto()
        return xb.computation_from_module_proto("jax_callable", proto)

    def _interpreted(self) -> Any:
        import jax
        from jax.extend.core import jaxpr_as_fun

        from ._jax.interpreter import interpreted

        jaxpr = self.stage.jaxpr
        inputs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in jaxpr.in_avals]
        try:
            function = jaxpr_as_fun(interpreted(jaxpr))
            return jax.jit(function, keep_unused=True).lower(*inputs)
        except Exception as error:
            raise self._unsupported(
                "expected a kernel that JAX's interpreter can run, since the device is no TPU. "
                f"JAX {jax.__version__} says: {first_line(error)}"
            ) from error

    def _unsupported(self, detail: str) -> StatusError:
        return python_error(self.op, detail, StatusCode.UNIMPLEMENTED, NotImplementedError)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


cache = LruCache[Traced](512)


def jax_dtype(dtype: torch.dtype) -> Any:
    import jax.numpy as jnp

    return jnp.dtype(getattr(jnp, str(dtype).removeprefix("torch.")))


def _abstract(op: str, tensor: Tensor) -> Any:
    import jax

    dtype, held = jax_dtype(tensor.dtype), held_type(tensor)
    if held[0] in "su":
        dtype = np.dtype(f"{'uint' if held[0] == 'u' else 'int'}{held[1:]}")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        detail = (
            f"expected no 64-bit tensor while JAX's `jax_enable_x64` is off, got "
            f"{_C.describe(tensor)}. Convert it, or switch that on."
        )
        raise python_error(op, detail, builtin=TypeError)
    if dtype.itemsize >= 4 and not held.endswith(str(8 * dtype.itemsize)):
        found = f"{_C.describe(tensor)}, which it holds as {held}"
        raise python_error(op, f"expected the device to keep each dtype, got {found}.")
    return jax.ShapeDtypeStruct(tensor.shape, dtype)


def _trace(op: str, function: Callable[..., Any], leaves: Sequence[Any], structure: Any) -> Traced:
    jax = require(op, "jax")
    # The closure must hold no tensor: it stays in the cache.
    given = [_abstract(op, each) if isinstance(each, Tensor) else each for each in leaves]
    given = [jax_dtype(each) if isinstance(each, torch.dtype) else each for each in given]
    arrays = Tensor | jax.ShapeDtypeStruct if op == "trace_pallas" else Tensor
    places = [i for i, each in enumerate(leaves) if isinstance(each, arrays)]

    def flat_call(*tracers: Any) -> Any:
        traced = dict(zip(places, tracers, strict=True))
        args, kwargs = structure.unflatten(traced.get(i, each) for i, each in enumerate(given))
        return function(*args, **kwargs)

    try:
        with jax_env_context():
            stage = jax.jit(flat_call, keep_unused=True).trace(*(given[i] for i in places))
    except AttributeError as error:
        if not getattr(function, "__module__", "").startswith("torch_xla.experimental.pallas"):
            raise
        detail = (
            f"expected JAX 0.7.1, for which torch_xla's kernel was written, got {jax.__version__}: "
            f"{error}."
        )
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION) from error
    return Traced(op, function, stage, jax.tree.structure(stage.out_info))


def trace(
    op: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    identity: Hashable = None,
) -> tuple[Traced, list[Tensor]]:
    """Returns the traced function, and the tensors among the arguments."""
    jax = require(op, "jax")
    leaves, structure = jax.tree.flatten((args, kwargs))
    settings = jax._src.config.trace_context(), _C.current_target()
    key = op, identity or id(function), structure, settings, *map(key_of, leaves)
    try:
        traced = cache.get(key)
    except TypeError as error:
        detail = f"expected each argument to be a tensor or hashable, got an {error}."
        raise python_error(op, detail, builtin=TypeError) from error
    if traced is None:
        cache.put(key, traced := _trace(op, function, leaves, structure))
    return traced, [each for each in leaves if isinstance(each, Tensor)]
