"""Refuses, with advice, the wheels that the extension cannot work with."""

import importlib.metadata
import sys
import sysconfig

_SUPPORTED = {"torch": ("2.9.0", "2.9.1"), "torch_xla": ("2.9.0",)}


def import_supported_wheels() -> None:
    for name, versions in _SUPPORTED.items():
        needs = f"torch_xla_status needs {name} {' or '.join(versions)}"
        try:
            version = importlib.import_module(name).__version__
        except ImportError as error:
            # A torch_xla that was built for another torch fails on a missing symbol.
            version = installed_version(name)
            if version is None or _release(version) in versions:
                if "libpython" in str(error):
                    raise ImportError(_libpython_advice()) from error
                raise ImportError(f"{needs}, which failed to import. {_upgrade()}") from error
        if _release(version) not in versions:
            raise ImportError(f"{needs}, found {version}. {_upgrade()}")


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _release(version: str) -> str:
    return version.partition("+")[0]


def _upgrade() -> str:
    """libtpu and torch's companions each work with one release, so they must move too."""
    companions = {"torchvision": "0.24.*", "torchaudio": "2.9.*"}
    wanted = {"torch": "2.9.*"}
    wanted |= {name: version for name, version in companions.items() if installed_version(name)}
    wanted["torch_xla[tpu]" if installed_version("libtpu") else "torch_xla"] = "2.9.0"
    return "Run: pip install " + " ".join(f'"{name}=={pin}"' for name, pin in wanted.items())


def _libpython_advice() -> str:
    library = f"libpython{sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"torch_xla needs {library}.so.1.0, which was not found. On Debian or Ubuntu run: "
        f"apt install {library}. With conda or pyenv run: "
        f"export LD_LIBRARY_PATH={sysconfig.get_config_var('LIBDIR')}"
    )
