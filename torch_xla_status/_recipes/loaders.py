"""Lets torch_xla's loader stand where a DataLoader is expected."""

from typing import Any

from .._xla.patches import Function, always, patch


@patch("torch_xla.distributed.parallel_loader:MpDeviceLoader", "__init__", when=always)
def with_dataset(stock: Function, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
    """Accelerate's `save_state` and `load_state` ask each loader for these."""
    stock(wrapper, *args, **kwargs)
    for name in ("dataset", "get_sampler", "set_sampler"):
        if hasattr(wrapper._loader, name) and not hasattr(type(wrapper), name):
            vars(wrapper).setdefault(name, getattr(wrapper._loader, name))
