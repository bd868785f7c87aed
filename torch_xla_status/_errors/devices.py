"""Words a tensor on the wrong device as the user's call of torch.nn, and not as an op inside it."""

import inspect
import sys
from types import FrameType

from torch import Tensor, nn
from torch.nn import functional

from .._C import describe

_FUNCTIONS = {name.replace("_", ""): name for name in vars(functional) if name.islower()}


def _outermost_call() -> FrameType | None:
    """Returns the frame by which the user's code, or a container, has entered torch.nn."""
    frame: FrameType | None = sys._getframe()
    found = None
    while frame:
        module = frame.f_globals.get("__name__", "")
        is_layer = module.startswith("torch.nn.modules.") and module != nn.Module.__module__
        if is_layer or module == functional.__name__:
            found = frame
        elif not module.startswith(("torch_xla_status.", "torch._")):
            break
        frame = frame.f_back
    return found


def misplaced_argument() -> tuple[str, str] | None:
    """Returns the name of the call in progress, and what to say of its tensor on the CPU."""
    if (frame := _outermost_call()) is None:
        return None
    names, _, _, values = inspect.getargvalues(frame)
    arguments = {name: values.get(name) for name in names}
    op, advice, layer = frame.f_code.co_name, "", arguments.get("self")
    if isinstance(layer, nn.Module):
        kind = next(c for c in type(layer).__mro__ if c.__module__.startswith("torch.nn.modules."))
        op = _FUNCTIONS.get(kind.__name__.lower(), kind.__name__)
        if any(each.is_cpu for each in layer.parameters()):
            arguments = dict(layer.named_parameters())
            advice = f' Move the {kind.__name__} with `.to("xla")`.'
    for name, value in arguments.items():
        if isinstance(value, Tensor) and value.is_cpu and value.dim() > 0:
            found = f"{describe(value)} on cpu"
            return op, f"expected `{name}` to be on the xla device, got {found}.{advice}"
    return None
