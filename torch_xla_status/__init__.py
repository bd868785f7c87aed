"""After this import, an op on `xla` gives CPU PyTorch's answer or a clear error at its line."""

from ._install import checkout

__version__ = "0.4.0"

__all__ = [
    "StatusCode",
    "StatusError",
    "checked",
    "compare",
    "decode",
    "disable",
    "disabled",
    "enable",
    "explain",
    "ffi",
    "is_enabled",
    "profile",
]

if not checkout.is_built(__path__):
    checkout.import_installed_copy()
else:
    from ._install import compat

    compat.import_supported_wheels()

    from . import ffi
    from ._cli import notebook
    from ._cli.notebook import load_ipython_extension  # noqa: F401
    from ._debug.checking.block import checked
    from ._debug.comparing.block import compare
    from ._debug.explaining.block import explain
    from ._debug.profiling.block import profile
    from ._errors import StatusCode, StatusError
    from ._install import flags
    from ._install.switch import disable, disabled, enable, is_enabled
    from ._text.decoding import decode

    flags.avoid_stale_weights()
    flags.avoid_hub_kernels()
    enable()
    notebook.show_notes_if_hidden()
