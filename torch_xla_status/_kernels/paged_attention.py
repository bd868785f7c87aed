"""Checks the arguments of the attention kernels that read a paged cache."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .. import _C
from .._xla.gradients import without_gradient
from .._xla.patches import Function, patch
from .._xla.targets import CPUS
from .arguments import Arguments, has_xla_tensor
from .packages import require
from .payloads import CUSTOM_KERNEL

ADVICE = "Detach its inputs."
_CPU_BLOCKS = {"num_kv_pages_per_block": 16, "num_queries_per_block": 32}
_signature = functools.cache(inspect.signature)
Prepare = Callable[[Arguments, dict[str, Any]], None]


def forward_only(prepare: Prepare) -> Prepare:
    """Patches the kernel of the function's name. `prepare` checks or completes its arguments."""
    op = prepare.__name__

    @patch(CUSTOM_KERNEL, op, when=has_xla_tensor, is_imported_by_name=True)
    def call(stock: Function, /, *args: Any, **kwargs: Any) -> Tensor:
        given = _signature(stock).bind(*args, **kwargs).arguments
        if not given.get("use_kernel", True):
            return stock(*args, **kwargs)
        require(op, "jax")
        prepare(Arguments(op), given)
        return without_gradient(op, ADVICE, lambda: stock(**given), list(given.values()))

    return prepare


def _check_pages(check: Arguments, given: dict[str, Any]) -> None:
    for name in "k_pages", "v_pages":
        check.shaped(name, given[name], "kv_heads pages page_size head_dim")
    check.int32("lengths", given["lengths"], "batch")
    check.int32("page_indices", given["page_indices"], "batch pages_per_sequence")


@forward_only
def paged_attention(check: Arguments, given: dict[str, Any]) -> None:
    check.floats("q", given["q"], "batch heads head_dim")
    _check_pages(check, given)


@forward_only
def multi_queries_paged_attention(check: Arguments, given: dict[str, Any]) -> None:
    check.floats("q", given["q"], "batch queries heads head_dim")
    _check_pages(check, given)
    check.int32("effective_q_lens", given["effective_q_lens"], "batch")


@forward_only
def ragged_paged_attention(check: Arguments, given: dict[str, Any]) -> None:
    check.floats("q", given["q"], "tokens heads head_dim")
    check.shaped("kv_pages", given["kv_pages"], "pages page_size 2*kv_heads head_dim")
    check.int32("kv_lens", given["kv_lens"], "sequences")
    check.int32("page_indices", given["page_indices"], "sequences pages_per_sequence")
    check.int32("cu_q_lens", given["cu_q_lens"], "sequences+1")
    check.int32("num_seqs", given["num_seqs"], "1")
    if _C.current_target() in CPUS:  # Stock would ask for the TPU's version to choose these.
        limits = given["page_indices"].shape[1], len(given["q"])
        for (name, size), limit in zip(_CPU_BLOCKS.items(), limits, strict=True):
            if given.get(name) is None:
                given[name] = min(size, limit)
