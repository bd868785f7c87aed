"""After this import, an op on `xla` gives CPU PyTorch's answer or a clear error at its line."""

from ._runtime import compat, flags

compat.import_supported_wheels()
flags.avoid_stale_weights()

from . import ffi  # noqa: E402
from ._cli.notebook import load_ipython_extension  # noqa: E402, F401
from ._debug.checking import checked  # noqa: E402
from ._debug.comparing import compare  # noqa: E402
from ._debug.explaining import explain  # noqa: E402
from ._errors import StatusCode, StatusError  # noqa: E402
from ._runtime.switch import disable, disabled, enable, is_enabled  # noqa: E402

__all__ = [
    "StatusCode",
    "StatusError",
    "checked",
    "compare",
    "disable",
    "disabled",
    "enable",
    "explain",
    "ffi",
    "is_enabled",
]

enable()
