"""Refuses, with advice, the wheels that the extension cannot work with."""

import importlib
import sys
import sysconfig

_SUPPORTED = {"torch": ("2.9.0", "2.9.1"), "torch_xla": ("2.9.0",)}
_INSTALL = 'pip install "torch==2.9.*" torch_xla==2.9.0'


def import_supported_wheels() -> None:
    for name, versions in _SUPPORTED.items():
        needs = f"torch_xla_status needs {name} {' or '.join(versions)}"
        try:
            version = importlib.import_module(name).__version__
        except ImportError as error:
            if "libpython" in str(error):
                raise ImportError(_libpython_advice()) from error
            raise ImportError(f"{needs}, which failed to import. Run: {_INSTALL}") from error
        if version.partition("+")[0] not in versions:
            raise ImportError(f"{needs}, found {version}. Run: {_INSTALL}")


def _libpython_advice() -> str:
    library = f"libpython{sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"torch_xla needs {library}.so.1.0, which was not found. On Debian or Ubuntu run: "
        f"apt install {library}. With conda or pyenv run: "
        f"export LD_LIBRARY_PATH={sysconfig.get_config_var('LIBDIR')}"
    )
