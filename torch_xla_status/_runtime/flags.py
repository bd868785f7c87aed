"""The one flag of XLA's that we change."""

import importlib.util
import os

# XNNPACK keeps its copy of a matmul's right operand for as long as the address stays the same, so
# it goes on multiplying by weights that have been updated in place.
_STALE_WEIGHTS = "--xla_cpu_use_xnnpack"


def avoid_stale_weights() -> None:
    """XLA reads its flags at its first compile. A TPU's library is not shown this one."""
    device = os.environ.get("PJRT_DEVICE")
    is_cpu = device == "CPU" if device else importlib.util.find_spec("libtpu") is None
    flags = os.environ.get("XLA_FLAGS", "")
    if is_cpu and _STALE_WEIGHTS not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_STALE_WEIGHTS}=false".strip()
