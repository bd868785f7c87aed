"""OpenXLA's CPU plugin, behind our adapter. torch_xla's own CPU client takes no handlers."""

import ctypes
import hashlib
import importlib.metadata
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch_xla
from torch_xla.experimental import plugins

from .._errors import StatusCode, StatusError, python_error
from .._xla import features, runtime
from .._xla.targets import FFI_DEVICE

API_VERSION = 4  # Of a custom call to a typed FFI handler.

_PLUGIN, _PLUGIN_VERSION = "xla-cpu-pjrt", "0.0.1"
# Only jaxlib's headers are used, so the user's own version serves.
_INSTALL = f"Run: pip install {_PLUGIN}=={_PLUGIN_VERSION} jaxlib"

_adapter: ctypes.CDLL | None = None
_handlers: dict[str, int] = {}


class _Plugin(plugins.DevicePlugin):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def library_path(self) -> str:
        return str(self._path)

    def configure_single_process(self) -> None:
        """There is nothing to set, but the base class raises."""


def _locate(op: str, package: str, path: str) -> Path:
    try:
        distribution = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        detail = f"expected the package {package} to be installed. {_INSTALL}"
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION) from None
    if package == _PLUGIN and distribution.version != _PLUGIN_VERSION:
        detail = f"expected {package} {_PLUGIN_VERSION}, got {distribution.version}. {_INSTALL}"
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION)
    return Path(str(distribution.locate_file(path)))


def include_dir() -> str:
    """Returns the folder to pass as `-I` when compiling a handler: it has xla/ffi/api/ffi.h.

    Example:
        flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", ffi.include_dir()]
        subprocess.run(["c++", *flags, "rms_norm.cc", "-o", "rms_norm.so"], check=True)
    """
    return str(_locate("ffi.include_dir", "jaxlib", "jaxlib/include"))


def use_cpu_plugin() -> None:
    """Makes `xla` a CPU device that can run FFI handlers. Call it before any use of the device.

    The first call on a machine compiles a small adapter with $CXX, or `c++`.

    Example:
        ffi.use_cpu_plugin()
        x = torch.randn(8, 64).to("xla")
    """
    global _adapter
    op = "ffi.use_cpu_plugin"
    if _adapter is not None:
        return
    if runtime.runtime_started():
        detail = (
            f"expected to be called before the XLA runtime starts, but it is running on "
            f"{runtime.platform()}. Move the call above the first use of the xla device."
        )
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION)
    folder = _locate(op, _PLUGIN, "xla_plugins/xla_cpu_pjrt")
    path = _build_adapter(op, [folder / "include", _locate(op, "jaxlib", "jaxlib/include")])
    adapter = ctypes.CDLL(str(path))
    for function in (adapter.LoadPlugin, adapter.RegisterHandler, adapter.TakeKernelError):
        function.restype = ctypes.c_char_p
    if problem := adapter.LoadPlugin(bytes(folder / "xla_cpu_pjrt.so")):
        raise python_error(op, f"{problem.decode()}. {_INSTALL}", StatusCode.FAILED_PRECONDITION)
    plugins.use_dynamic_plugins()
    plugins.register_plugin(FFI_DEVICE, _Plugin(path))
    torch_xla.runtime.set_device_type(FFI_DEVICE)
    _adapter = adapter
    features.add_users(features.Feature.EXECUTION, 1)


def is_loaded() -> bool:
    return _adapter is not None


def _build_adapter(op: str, include_dirs: list[Path]) -> Path:
    """Compiles at first use, because an extra's headers are not there when the wheel is built."""
    source = Path(__file__).with_name("adapter.cpp")
    versions = f"{_PLUGIN_VERSION} {importlib.metadata.version('jaxlib')}"
    digest = hashlib.sha256(source.read_bytes() + versions.encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torch_xla_status")
    library = cache / f"adapter-{digest}.so"
    if library.exists():
        return library
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", *(f"-isystem{d}" for d in include_dirs)]
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built = Path(scratch, library.name)
            subprocess.run([*compiler, *flags, source, "-o", built, "-ldl"], check=True)
            built.replace(library)  # Another process sees the whole file or none.
    except (OSError, subprocess.CalledProcessError) as failure:
        detail = (
            f"could not build the plugin's adapter in {cache} with `{shlex.join(compiler)}`. "
            "Set CXX to a C++17 compiler, and XDG_CACHE_HOME to a folder that can be written."
        )
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION) from failure
    return library


def add_handler(op: str, target: str, address: int) -> None:
    if _adapter is None:
        detail = (
            "expected torch_xla_status.ffi.use_cpu_plugin() to be called first, before the xla "
            "device is used: torch_xla's own CPU client cannot run custom kernels."
        )
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION)
    if _handlers.get(target) == address:
        return
    if target in _handlers:
        detail = f"expected a new target, but `{target}` has another handler, which XLA keeps."
        raise python_error(op, detail, StatusCode.ALREADY_EXISTS)
    if problem := _adapter.RegisterHandler(target.encode(), ctypes.c_void_p(address)):
        raise python_error(op, f"could not register `{target}`: {problem.decode()}.")
    _handlers[target] = address


def has_handler(target: str) -> bool:
    return target in _handlers


def take_kernel_error() -> tuple[str, StatusError] | None:
    """Returns a target whose kernel has failed since it was last returned, and its first error."""
    code, name = ctypes.c_int(), ctypes.c_char_p()
    text = _adapter and _adapter.TakeKernelError(ctypes.byref(code), ctypes.byref(name))
    if text is None or name.value is None:
        return None
    target, detail = name.value.decode(), text.decode(errors="backslashreplace")
    return target, python_error(f"custom_call({target})", detail, StatusCode(code.value))
