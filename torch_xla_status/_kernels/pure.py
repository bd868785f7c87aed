"""`assume_pure`, which traces with torchax, and `assume_pure_torch`, which traces lazily."""

import functools
import sys
import threading
from collections.abc import Hashable
from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._execution import placeholders
from .._xla.patches import Function, always, patch
from .caching import LruCache, key_of
from .packages import require

_MODULE = "torch_xla.experimental.assume_pure"
_OP = "assume_pure"


class _RefuseWrongPooling(TorchFunctionMode):
    """torchax has no gradient of a maximum's window, and divides wrongly under `ceil_mode`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if "pool" in name and not name.startswith("adaptive_avg"):
            rounds_up = kwargs.get("ceil_mode") or any(args[4:5])
            if rounds_up or "max" in name:
                detail = f"expected a function that torchax traces rightly, got one with `{name}`."
                raise python_error(_OP, detail, StatusCode.UNIMPLEMENTED)
        return func(*args, **kwargs)


@patch(_MODULE, _OP, when=always, is_imported_by_name=True)
def assume_pure(stock: Function, /, fn: Function, *, add_rng_seed_argument: bool = False) -> Any:
    """A function that cannot go through JAX is called as it is, which gives the same results."""
    require(_OP, "jax")
    require(_OP, "torchax")

    @functools.wraps(fn, updated=())
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with _RefuseWrongPooling():
            return fn(*args, **kwargs)

    through_jax = stock(guarded, add_rng_seed_argument=add_rng_seed_argument)
    if add_rng_seed_argument:  # Its random numbers must be JAX's.
        return through_jax
    is_refused = False

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_refused
        if not is_refused:
            try:
                return through_jax(*args, **kwargs)
            except StatusError as error:
                if error.op not in (_OP, "call_jax"):
                    raise
                is_refused = True
        return fn(*args, **kwargs)

    return call


@patch(f"{_MODULE}:PureModule", "forward", when=always)
def forward(stock: Function, pure: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stock keeps the trace from before `train()` or `eval()`."""
    training = tuple(each.training for each in nn.Module.modules(pure._module))
    forwards = vars(pure).setdefault("_pure_forwards", {training: pure._pure_forward})
    if training not in forwards:
        module = sys.modules[_MODULE]
        forwards[training] = module.assume_pure(
            functools.partial(module._pure_forward, pure._module)
        )
    pure._pure_forward = forwards[training]
    return stock(pure, *args, **kwargs)


_computations = LruCache[Any](512)
_lock = threading.RLock()


@patch(_MODULE, "assume_pure_torch", when=always, is_imported_by_name=True)
def assume_pure_torch(stock: Function, /, func: Function, use_cache: bool = False) -> Function:
    """Stock finds a computation by the function's name alone."""
    stocks, by_name = stock(func, use_cache), sys.modules[_MODULE]._XLA_COMPUTATION_CACHE

    def with_cache(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = pytree.tree_flatten((args, kwargs))
        keys = (key_of(each) if isinstance(each, Hashable) else repr(each) for each in leaves)
        key = func, structure, _C.current_target(), *keys
        with _lock:
            by_name[func.__name__] = _computations.get(key)
            results = stocks(*args, **kwargs)
            _computations.put(key, by_name[func.__name__])
            by_name[func.__name__] = None
        return results

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        trace = functools.partial(with_cache if use_cache else stocks, *args, **kwargs)
        return placeholders.trace_as_one_op("assume_pure_torch", trace)

    return call
