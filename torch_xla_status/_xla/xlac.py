"""torch_xla's private pybind11 module, `_XLAC`. To find what depends on it, search for this one."""

from typing import Any

import torch_xla

XLAC = torch_xla._XLAC
# Its bindings as they were before our patches.
stock: dict[str, Any] = dict(vars(XLAC))
