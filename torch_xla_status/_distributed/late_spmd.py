"""`use_spmd()` after the device has been used.

Stock's tensors then stay on one real device, and a graph that reads any buffer which was never
sharded ends the process. So each operand is marked as replicated, and numbers become constants.
"""

from typing import Any

import torch_xla
from torch_xla.distributed.spmd import ShardingType

from .. import _C
from .._errors import StatusCode, python_error
from .._errors.user_lines import user_line
from .._execution import graphs, hooks
from .._xla import modes, runtime, xlac
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_placeholder, pending_among


def _is_late(*args: Any, **kwargs: Any) -> bool:
    return xlac.XLAC._xla_get_spmd_config_is_locked() and not runtime.is_spmd()


def _is_on_one_device(tensor: Any) -> bool:
    return "XLAShardedData" not in xlac.XLAC._get_xla_tensor_debug_info(tensor)


def _replicate(operands: Any) -> None:
    if (observer := _C.get_observer()) and observer.runs_nothing:  # It may have no data to mark.
        return
    replicated = xlac.XLAC.OpSharding([], [], [], ShardingType.REPLICATED)
    for each in operands:
        if not (pending_among([each]) or is_placeholder(each)) and _is_on_one_device(each):
            xlac.stock["_xla_mark_sharding"](each, replicated)


@patch(torch_xla.runtime, "use_spmd", when=_is_late, is_imported_by_name=True)
def use_spmd(stock: Function, /, *args: Any, **kwargs: Any) -> None:
    line = user_line()

    def refuse(graph: graphs.Graph) -> None:
        # To list a buffer that is on its way can crash. Stock counts a run on either device.
        runtime.wait()
        xlac.stock["_xla_wait_device_ops"]([])
        if any(map(_is_on_one_device, graphs.inputs_of(graph.roots).values())):
            detail = (
                f"expected the call at {line} to come before any use of the device. This graph "
                "reads a value, such as the seed, that is on one device only."
            )
            raise python_error("use_spmd", detail, StatusCode.FAILED_PRECONDITION)

    stock(*args, **kwargs)
    xlac.XLAC._set_xla_all_numbers_special_scalars(True)
    modes.operand_hooks.append(_replicate)
    _C.set_eager(True)
    hooks.switch(hooks.Stage.REFUSE, lambda run: run.on_graph.append(refuse), True)
