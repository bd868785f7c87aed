"""A report on the installation, fit for pasting into a bug report."""

import os
import platform
import traceback

import torch
import torch_xla

from .._errors import StatusError
from .._install.compat import installed_version
from .._ops._core.records import table
from .._ops._core.skipping import SKIPPED
from .._xla import runtime
from .trials import try_ops

_PACKAGES = ("torch_xla_status", "torch", "torch_xla", "libtpu", "xla-cpu-pjrt", "jaxlib")


def _try_calls() -> None:
    print(f"device: {runtime.platform()} x {torch_xla.runtime.global_runtime_device_count()}")
    x = torch.arange(16.0).view(1, 4, 4)
    actual, expected = (torch.max_pool2d(t.roll(1, 1), 2).cpu() for t in (x.to("xla"), x))
    torch.testing.assert_close(actual, expected)
    print("a good call: matches CPU")
    if "roll" in SKIPPED:
        return
    try:
        x.to("xla").roll(1, 5)
    except StatusError as error:
        print(f"a bad call: {error}")
    else:
        raise AssertionError("a bad call raised nothing")


def doctor(tries_ops: bool) -> int:
    print(f"python: {platform.python_version()} on {platform.platform()}")
    for package in _PACKAGES:
        print(f"{package}: {installed_version(package) or 'not installed'}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(("PJRT_", "XLA_", "CPU_NUM_", "LIBTPU_", "TPU_LIBRARY_")):
            print(f"{name}={value}")
    print("left to stock:", ", ".join(SKIPPED) or "nothing")
    records = table()
    counts = {
        "checked": sum(bool(r.checks or r.method or r.is_guarded) for r in records),
        "checked by value": sum(bool(record.values) for record in records),
        "corrected": sum(bool(record.corrections) for record in records),
        "lowered": sum(bool(record.lowering) for record in records),
    }
    print("op overloads:", ", ".join(f"{count} {kind}" for kind, count in counts.items()))
    try:
        _try_calls()
    except Exception:
        print(f"FAILED\n{traceback.format_exc()}")
        return 1
    return 1 if tries_ops and not try_ops() else 0
