import ctypes
import importlib.metadata
import subprocess
from pathlib import Path

import pytest
import torch
from support import data, error_of, fake_distribution, python, run_script

from torch_xla_status import ffi

ROOT = Path(__file__).parents[2]
INSTALL = "Run: pip install xla-cpu-pjrt==0.0.1 jaxlib"
CHOOSE_THE_PLUGIN = """
import support, torch_xla_status
print(support.error_of(torch_xla_status.ffi.use_cpu_plugin))
"""


def test_on_the_ffi_device():
    result = python("-m", "pytest", "-q", ROOT / "tests/ffi/on_ffi_device.py", TEST_DEVICE="ffi")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_example():
    result = python(ROOT / "examples/ffi_rms_norm.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "custom_call(rms_norm): eps must be positive" in result.stdout


@pytest.mark.parametrize("source", ["torch_xla_status/ffi/adapter.cpp", "examples/rms_norm.cc"])
def test_code_compiled_at_run_time_has_no_warnings(source):
    plugin = importlib.metadata.distribution("xla-cpu-pjrt").locate_file("xla_plugins/xla_cpu_pjrt")
    includes = [f"-isystem{ffi.include_dir()}", f"-isystem{plugin}/include"]
    flags = ["-std=c++17", "-fsyntax-only", "-fopenmp-simd", "-Wall", "-Wextra", "-Werror"]
    assert subprocess.run(["c++", *flags, *includes, ROOT / source]).returncode == 0


def test_choosing_the_plugin_too_late():
    assert str(error_of(ffi.use_cpu_plugin)) == (
        "ffi.use_cpu_plugin(): expected to be called before the XLA runtime starts, but it is "
        "running on CPU. Move the call above the first use of the xla device."
    )


def test_registering_without_the_plugin():
    assert str(error_of(ffi.register, "cos", ctypes.CDLL("libm.so.6").cos)) == (
        "ffi.register(): expected torch_xla_status.ffi.use_cpu_plugin() to be called first, before "
        "the xla device is used: torch_xla's own CPU client cannot run custom kernels."
    )


def test_a_missing_package(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.path", [])
        error = error_of(ffi.include_dir)
    assert (
        str(error) == f"ffi.include_dir(): expected the package jaxlib to be installed. {INSTALL}"
    )


def test_any_jaxlib_serves(tmp_path, monkeypatch):
    fake_distribution(tmp_path, "jaxlib", "9")
    monkeypatch.syspath_prepend(tmp_path)
    assert ffi.include_dir() == str(tmp_path / "jaxlib/include")


def test_another_plugin(tmp_path):
    fake_distribution(tmp_path, "xla_cpu_pjrt", "9")
    assert run_script(CHOOSE_THE_PLUGIN, path=str(tmp_path)) == (
        f"ffi.use_cpu_plugin(): expected xla-cpu-pjrt 0.0.1, got 9. {INSTALL}\n"
    )


def test_a_missing_compiler(tmp_path):
    output = run_script(CHOOSE_THE_PLUGIN, CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path))
    assert output == (
        f"ffi.use_cpu_plugin(): could not build the plugin's adapter in {tmp_path}/"
        "torch_xla_status with `no-such-compiler`. Set CXX to a C++17 compiler, and XDG_CACHE_HOME "
        "to a folder that can be written.\n"
    )


@pytest.mark.parametrize("value", [None, 2**63, [[1]], 1j, [1, "a"]])
def test_a_bad_attribute(value):
    x = data(1).to("xla")
    error = error_of(ffi.call("kernel", x), x, size=value)
    assert isinstance(error, TypeError)
    assert str(error) == (
        "custom_call(kernel): expected attribute `size` to be a bool, a 64-bit integer, a float, a "
        f"string, a 1-D array of numbers on the host or a dict of these, got {value!r}."
    )


def test_a_bad_output():
    error = error_of(ffi.call, "kernel", ([2], torch.float32))
    assert isinstance(error, TypeError)
    assert str(error) == (
        "custom_call(kernel): expected each output to be an ffi.Output or a tensor, "
        "got ([2], torch.float32)."
    )
