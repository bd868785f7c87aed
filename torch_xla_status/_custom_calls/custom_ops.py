"""Runs the body of a `torch.library.custom_op` with functionalization, as all other code on xla.

The dispatcher calls a body below functionalization, where a view of an xla tensor is a copy and a
write through it is lost. It refuses an op with `mutates_args` altogether. A kernel at the
Functionalize key could mend both, but torch.compile would then handle the op otherwise, on CPU too.
"""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops import auto_functionalize
from torch._library.custom_ops import OPDEFS, CustomOpDef
from torch.jit._builtins import _register_builtin
from torch.utils import _pytree as pytree

from .._xla import features
from .._xla.features import Feature
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_plain_xla_tensor, is_xla_tensor

_FUNCTIONALIZE = torch._C.DispatchKey.Functionalize


def _xla_tensors(args: Any, kwargs: Any) -> list[Tensor]:
    """A schema nests a tensor in one list at most. Subclasses see to their own dispatch."""
    if not features.users[Feature.EXTENSION]:
        return []
    values = (each if type(each) in (list, tuple) else [each] for each in (*args, *kwargs.values()))
    return list(filter(is_plain_xla_tensor, itertools.chain.from_iterable(values)))


def _unwrapped(tensor: Tensor) -> Tensor:
    if not (is_xla_tensor(tensor) and torch._is_functional_tensor(tensor)):
        return tensor
    torch._functionalize_sync(tensor)
    return torch._from_functional_tensor(tensor)


def _run_body(body: Function, /, *args: Any, **kwargs: Any) -> Any:
    is_below = torch._C._dispatch_tls_is_dispatch_key_excluded(_FUNCTIONALIZE)
    if not (is_below and (tensors := _xla_tensors(args, kwargs))):
        return body(*args, **kwargs)
    bare = {
        each: torch._to_functional_tensor(each)
        for each in tensors
        if not torch._is_functional_tensor(each)
    }
    args, kwargs = pytree.tree_map_only(Tensor, lambda each: bare.get(each, each), (args, kwargs))
    with torch._C._SetExcludeDispatchKeyGuard(_FUNCTIONALIZE, False):
        results = body(*args, **kwargs)
        if not bare:
            return results
        results = pytree.tree_map_only(Tensor, _unwrapped, results)
        written = [
            (old, _unwrapped(new))
            for old, new in bare.items()
            if torch._functionalize_has_data_mutation(new)  # type: ignore[attr-defined]
        ]
    for tensor, value in written:
        torch.ops.aten._copy_from(value, tensor)
    return results


class _Bodies(dict[Any, Function]):
    """An op's functions for each type of device."""

    def __getitem__(self, device_type: Any) -> Function:
        body = super().__getitem__(device_type)
        if device_type not in (None, "xla"):
            return body
        return functools.update_wrapper(functools.partial(_run_body, body), body)


def _call_mutating(dispatch: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Skips functionalization's fallback, so that the body gets the caller's own tensors."""
    has_wrappers = any(map(torch._is_functional_tensor, _xla_tensors(args, kwargs)))
    if not has_wrappers or torch._C._is_tracing():  # TorchScript would not come back here.
        return dispatch(*args, **kwargs)
    with torch._C._SetExcludeDispatchKeyGuard(_FUNCTIONALIZE, True):
        return dispatch(*args, **kwargs)


def _has_xla_bases(*args: Any, _all_bases: Any = (), **kwargs: Any) -> bool:
    return any(map(torch._is_functional_tensor, filter(is_plain_xla_tensor, _all_bases)))


@patch(auto_functionalize.AutoFunctionalizedV2, "__call__", when=_has_xla_bases)
def write_to_views(stock: Function, higher_order_op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled graph gives a mutating op views of copies of the bases. They must be views."""
    return auto_functionalize.auto_functionalized_v2_dense(*args, **kwargs)


def _has_a_permuted_base(*args: Any, **kwargs: Any) -> bool:
    is_op = len(args) == 4 and isinstance(args[1], torch._ops.OpOverload)
    tensors = filter(is_xla_tensor, pytree.tree_leaves(args[2:]) if is_op else ())
    bases = map(auto_functionalize.get_base, tensors)
    return any(base is not None and not base.is_contiguous() for base in bases)


@patch(auto_functionalize, "do_auto_functionalize_v2", when=_has_a_permuted_base)
def write_to_copies(stock: Function, /, *args: Any) -> Any:
    """Those views are made by strides, and an xla tensor is always laid out contiguously."""
    return auto_functionalize.do_auto_functionalize(*args)


def _adapt(definition: CustomOpDef) -> None:
    if definition._namespace == "xla" or isinstance(definition._backend_fns, _Bodies):
        return  # Stock's own ops keep their graphs.
    definition._backend_fns = _Bodies(definition._backend_fns)
    if (overload := definition._opoverload)._schema.is_mutable:
        for each in overload, overload.overloadpacket:
            each._op = functools.wraps(each._op)(functools.partial(_call_mutating, each._op))
        _register_builtin(overload.overloadpacket._op, definition._qualname)  # For TorchScript.


def _is_a_definition(*args: Any, **kwargs: Any) -> bool:
    return bool(args) and isinstance(args[0], CustomOpDef)


@patch(CustomOpDef, "_register_to_dispatcher", when=_is_a_definition)
def register(stock: Function, definition: CustomOpDef, /, *args: Any, **kwargs: Any) -> None:
    stock(definition, *args, **kwargs)
    _adapt(definition)


def _adapt_earlier_ops() -> None:
    for definition in list(OPDEFS.values()):
        _adapt(definition)


features.on_change.append(_adapt_earlier_ops)
