"""A stand-in accelerator: OpenXLA's CPU plugin, which torch_xla takes for a Neuron device.

It runs our accelerator branches and the device's downcasts, and nothing of a vendor's compiler.
Under the name of a TPU, torch_xla would query a cloud metadata address.
"""

import ctypes
import importlib.metadata
import subprocess
import tempfile
from pathlib import Path

import torch_xla
from torch_xla.experimental import plugins

from torch_xla_status.ffi import _plugin

_folder = tempfile.TemporaryDirectory()


def use_stand_in_accelerator():
    """Call it before any use of the xla device."""
    _plugin.use_cpu_plugin()
    package = importlib.metadata.distribution("xla-cpu-pjrt")
    headers = package.locate_file("xla_plugins/xla_cpu_pjrt/include")
    source, library = Path(__file__).with_suffix(".cpp"), Path(_folder.name, "plugin.so")
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-isystem{headers}"]
    subprocess.run(["c++", *flags, source, "-o", library], check=True)
    _plugin._adapter.GetPjrtApi.restype = ctypes.c_void_p
    ctypes.CDLL(library).Rename(ctypes.c_void_p(_plugin._adapter.GetPjrtApi()))
    plugins.register_plugin("NEURON", _plugin._Plugin(library))
    torch_xla.runtime.set_device_type("NEURON")
