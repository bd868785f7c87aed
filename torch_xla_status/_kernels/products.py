"""Grouped and quantized matrix products: their arguments, gradients and CPU routes."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._errors import python_error
from .._execution.tracking import patch_and_track
from .._xla.gradients import needs_gradient, without_gradient
from .._xla.patches import Function, patch
from .._xla.targets import CPUS
from . import calls
from .arguments import Arguments, has_xla_tensor
from .packages import require
from .paged_attention import ADVICE, forward_only
from .payloads import CUSTOM_KERNEL

_TILE = 512


def _row_tile(lhs: Tensor, rhs: Tensor, tiling: Sequence[int] | None) -> int:
    from torch_xla.experimental.custom_kernel import _get_tiling_size_for_gmm_kernel

    rows = len(lhs)
    return min((tiling or _get_tiling_size_for_gmm_kernel(rows, 1, 1, len(rhs)))[0], rows)


def _check_groups(check: Arguments, sizes: Any, offset: Any, rows: int, tile: int) -> None:
    # With an offset, a device has only some of the groups.
    check.int32("group_sizes", sizes, "all_groups")
    if offset is not None:
        check.int32("group_offset", offset, "")
    multiple = f"m to be a positive multiple of `tiling[0]`, got {rows} and {tile}"
    check.require(tile > 0 and rows % tile == 0, multiple)


@patch(CUSTOM_KERNEL, "gmm", when=has_xla_tensor, is_imported_by_name=True)
def gmm(
    stock: Function,
    /,
    lhs: Tensor,
    rhs: Tensor,
    group_sizes: Tensor,
    tiling: Sequence[int] | None = None,
    group_offset: Tensor | None = None,
    transpose_rhs: bool = False,
) -> Tensor:
    require("gmm", "jax")
    check = Arguments("gmm")
    check.floats("lhs", lhs, "m k")
    check.floats("rhs", rhs, "groups n k" if transpose_rhs else "groups k n")
    check.require(len(rhs) > 0, "`rhs` to have at least 1 group")
    _check_groups(check, group_sizes, group_offset, len(lhs), _row_tile(lhs, rhs, tiling))
    run = torch.ops.xla.gmm if needs_gradient([lhs, rhs]) else stock
    return run(lhs, rhs, group_sizes, tiling, group_offset, transpose_rhs)


@forward_only
def tgmm(check: Arguments, given: dict[str, Any]) -> None:
    check.floats("lhs", given["lhs"], "k m")
    check.floats("rhs", given["rhs"], "m n")
    rows = len(given["rhs"])
    tile = min(given.get("tiling", [_TILE])[0], rows)
    _check_groups(check, given["group_sizes"], given.get("group_offset"), rows, tile)


def _tgmm(
    lhs: Tensor, rhs: Tensor, sizes: Tensor, tile: int, offset: Tensor | None, groups: int
) -> Tensor:
    from torch_xla.experimental import custom_kernel

    return custom_kernel.tgmm(lhs, rhs, sizes, (tile, _TILE, _TILE), offset, groups)


@functools.cache
def _tgmm_op() -> Function:
    """Stock has no op for it, which torch.compile needs."""
    op = torch.library.custom_op("torch_xla_status::tgmm", _tgmm, mutates_args=())
    op.register_fake(lambda lhs, rhs, *rest: lhs.new_empty(rest[-1], len(lhs), rhs.shape[1]))
    return op


class GroupedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lhs: Tensor, rhs: Tensor, sizes: Tensor, *options: Any) -> Tensor:
        ctx.tiling, offset, ctx.is_transposed = options
        ctx.save_for_backward(lhs, rhs, sizes, offset)
        return torch.ops.xla.gmm(lhs, rhs, sizes, *options)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        lhs, rhs, sizes, offset = ctx.saved_tensors
        by_lhs = by_rhs = None
        if ctx.needs_input_grad[0]:
            by_lhs = torch.ops.xla.gmm(
                gradient, rhs, sizes, ctx.tiling, offset, not ctx.is_transposed
            )
            # The kernel leaves the rows after the last group unwritten.
            is_unused = torch.arange(len(lhs), dtype=sizes.dtype, device=lhs.device) >= sizes.sum()
            by_lhs = by_lhs.masked_fill(is_unused[:, None], 0)
        if ctx.needs_input_grad[1]:
            tile = _row_tile(lhs, rhs, ctx.tiling)
            by_rhs = _tgmm_op()(lhs.t(), gradient, sizes, tile, offset, len(rhs))
            by_rhs = by_rhs.mT if ctx.is_transposed else by_rhs
        return by_lhs, by_rhs, None, None, None, None


def gmm_shape(
    lhs: Tensor,
    rhs: Tensor,
    group_sizes: Tensor,
    tiling: Sequence[int] | None = None,
    group_offset: Tensor | None = None,
    transpose_rhs: bool = False,
) -> Tensor:
    """Stock's rule says f32 for every dtype."""
    if (lhs.dim(), rhs.dim()) != (2, 3):
        detail = (
            f"expected `lhs` to have 2 dimensions and `rhs` 3, got {lhs.dim()} and {rhs.dim()}."
        )
        raise python_error("gmm", detail, builtin=AssertionError)
    return lhs.new_empty(lhs.shape[0], rhs.shape[1 if transpose_rhs else 2])


@patch(CUSTOM_KERNEL, "quantized_matmul_int8", when=has_xla_tensor, is_imported_by_name=True)
def quantized_matmul_int8(
    stock: Function,
    /,
    x: Tensor,
    w: Tensor,
    scalar: Tensor,
    zero_point: Tensor | None = None,
    quant_block_size: Tensor | None = None,
    quantize_activation: bool = False,
    batch_block_size: int | None = None,
    out_block_size: int | None = None,
    in_block_size: int | None = None,
) -> Tensor:
    op = "quantized_matmul_int8"
    require(op, "jax")
    check = Arguments(op)
    check.floats("x", x, "batch in_features")
    check.shaped("w", w, "out_features in_features")
    check.shaped("scalar", scalar, "out_features")
    # Stock refuses these for the sizes that it has tuned, and ignores them for the others.
    is_symmetric = zero_point is None and quant_block_size is None
    unsupported = "no `zero_point` and no `quant_block_size`, which the kernel does not support"
    check.require(is_symmetric, unsupported, AssertionError)
    args = x, w, scalar, None, None, quantize_activation
    given = batch_block_size, out_block_size, in_block_size

    def run() -> Tensor:
        if _C.current_target() not in CPUS:
            return stock(*args, *given)
        # Stock looks its blocks up by the TPU's version, and takes XLA's product if it has none.
        if None in given:
            from torch_xla.experimental.xla_quantized_matmul import quantized_matmul_xla

            product = quantized_matmul_xla(x, w, scalar, quantize_activation=quantize_activation)
            return product.to(x.dtype)
        from torch_xla.experimental.pallas_kernels import quantized_matmul_kernel as kernel

        names = "batch_block_size", "out_block_size", "in_block_size"
        blocks = dict(zip(names, given, strict=True))
        return calls.call_function(op, kernel.quantized_matmul_int8, *args, **blocks)

    return without_gradient(op, ADVICE, run, args)


@patch_and_track("_xla_cast_int4")
def cast_int4(stock: Function, weight: Tensor, values: list[int]) -> Tensor:
    """XLA's CPU compiler refuses every product of int4, so there the values are kept in int8."""
    if _C.current_target() not in CPUS:
        return stock(weight, values)
    wrapped = (torch.tensor(values, device="cpu") + 8) % 16 - 8
    return wrapped.reshape(weight.shape).to(torch.int8).to(weight.device)
