"""Matrix products and linear algebra."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._C import Guard, Layer, checks, methods
from .._lowerings import triangular
from .._lowerings.builder import hlo
from .._lowerings.builder.emit import lower, xla_type
from .._xla import xlac
from .._xla.targets import is_for_the_cpu_device
from ._core.degenerate import of_nothing
from ._core.lazy_shapes import with_shape
from ._core.lowered import decomposition, in_true_f32, of_floats
from ._core.precision import NARROW, half_in_f32
from ._core.records import Op, aten, record
from ._core.specified import only
from ._core.values import Check, Checks

_BLOCK, _MOST_INVERTED = 128, 1 << 17


def promote_scalar(op: Op, input: Tensor, *rest: Any) -> Any:
    """Lets a 0-d `input` widen the result, as it does on CPU but not in the meta kernel."""
    return op(input.reshape(1), *rest) if input.dim() == 0 else None


def ignore_input(op: Op, input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Any:
    """Ignores NaN in `input` when `beta` is 0."""
    return op.stock(self=torch.zeros_like(input))[0] if beta == 0 else None


def half_sums_in_f32(op: Op, *args: Any) -> Any:
    """Adds up f16 in f32 on the CPU device."""
    return half_in_f32(op, *args) if is_for_the_cpu_device() else None


def complex_inverse(op: Op, input: Tensor, *check_errors: bool) -> Any:
    """Inverts a complex matrix as a real one of twice the size."""
    if not input.is_complex() or any(check_errors):  # Stock leaves that check to the CPU.
        return None
    real, imaginary = torch.view_as_real_copy(input).unbind(-1)
    blocks = torch.cat([torch.cat([real, -imaginary], -1), torch.cat([imaginary, real], -1)], -2)
    inverse, info = torch.linalg.inv_ex(blocks)
    parts = inverse[..., : input.shape[-1]].chunk(2, -2)
    inverse = torch.view_as_complex_copy(torch.stack(parts, -1))
    return (inverse, info) if check_errors else inverse


def complex_on_the_host(op: Op, input: Tensor, *rest: Any) -> Any:
    """Leaves complex matrices to the CPU, since XLA's algorithm is for real ones."""
    if not input.is_complex():
        return None
    # That counts as a fallback. Without one, torch.compile would take the results for constants.
    input.new_zeros(()).item()
    return pytree.tree_map(lambda result: result.to(input.device), op(input.cpu(), *rest))


class _LogDeterminant(torch.autograd.Function):
    """PyTorch's own gradient needs the LU factors, which stock does not compute."""

    generate_vmap_rule = True

    @staticmethod
    def forward(input: Tensor, logarithm: Tensor) -> Tensor:
        return logarithm.clone()

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(inputs[0])

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        (input,) = context.saved_tensors
        return grad[..., None, None] * torch.linalg.inv_ex(input).inverse.mH, None


def with_a_gradient(op: Op, input: Tensor) -> Any:
    """Has a gradient."""
    if input.numel() == 0:
        return op.overload.decompose(input)
    *sign, logarithm = op.stock(**{op.overload._schema.arguments[0].name: input.detach()})
    if input.requires_grad and torch.is_grad_enabled():
        logarithm = _LogDeterminant.apply(input, logarithm)
    return (*sign, logarithm) if sign else logarithm


def inv_ex(op: Op, input: Tensor, check_errors: bool) -> Any:
    """Gives `info` one element for each matrix."""
    if check_errors:
        return None
    info = torch.zeros(input.shape[:-2], dtype=torch.int32, device=input.device)
    return op.stock()[0], info


def shared_pivots(op: Op, factors: Tensor, pivots: Tensor, data: bool, with_pivots: bool) -> Any:
    """Repeats pivots that lack a batch dimension, on which CPU's kernel corrupts its memory."""
    if not with_pivots or pivots.numel() == 0 or not 0 < pivots.dim() < factors.dim() - 1:
        return None
    return op(factors, pivots.expand(*factors.shape[:-2], -1), data, with_pivots)


def _with_batch(values: Tensor, matrices: Tensor) -> Tensor:
    return with_shape(values, [*matrices.shape[:-2], min(matrices.shape[-2:])])


def batched_svd(op: Op, input: Tensor, some: bool, compute_uv: bool) -> Any:
    """Gives the singular values of a batch their batch dimensions."""
    if input.dim() == 2:
        return None
    with xlac.lazy_mode():
        u, s, v = op.stock()
        return u, _with_batch(s, input), v


def batched_linalg_svd(op: Op, input: Tensor, full: bool, with_uv: bool, _: Any) -> Any:
    """Transposes the matrices of a batch, and not the batch."""
    if input.dim() == 2:
        return None
    with xlac.lazy_mode():
        u, s, vh = op.stock()
        # Stock has swapped the first two dimensions of V.
        return u, _with_batch(s, input), vh.transpose(0, 1).mH if with_uv else vh


@in_true_f32
@of_floats
def scaled_product(
    op: Op, input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any
) -> Any:
    """A product and a sum."""
    is_plain = op.overload is aten.addmm.default and beta == alpha == 1
    if is_plain or isinstance(beta * alpha, complex):
        return None
    if left.dim() == 3:  # addbmm() sums over the batch too.
        if left.dtype in NARROW:  # CPU rounds after each matrix.
            return None
        left, right = left.transpose(0, 1).flatten(1), right.flatten(0, 1)
    product = left @ right
    if torch.broadcast_shapes(input.shape, product.shape) != product.shape:
        return None
    product = product * alpha if alpha != 0 else torch.zeros_like(product)
    return product if beta == 0 else product.add(input, alpha=beta)


def cross(op: Op, input: Tensor, *rest: Any) -> Any:
    """PyTorch's decomposition, but for bf16 and f16, whose products CPU rounds."""
    return None if input.dtype in NARROW else decomposition(op, input, *rest)


def _solved_on_the_cpu(op: Op, matrix: Tensor, other: Tensor) -> Any:
    """XLA inverts each block on a matrix's diagonal, which does not pay for many matrices."""
    work = math.prod(matrix.shape[:-2]) * min(matrix.shape[-1], _BLOCK) ** 2
    return op.on_the_cpu_if_free(matrix, other) if work > _MOST_INVERTED else None


@in_true_f32
@of_floats
def solve_triangular(
    op: Op, matrix: Tensor, other: Tensor, upper: bool, left: bool, unit: bool
) -> Any:
    """XLA's own solver."""
    if matrix.dtype in NARROW:
        return None
    if (on_cpu := _solved_on_the_cpu(op, matrix, other)) is not None:
        return on_cpu
    options = {"upper": upper, "left": left, "unit_diagonal": unit}
    return lower(triangular.solve, [matrix, other], [other.dtype], **options)[0]


@in_true_f32
@of_floats
def cholesky_solve(op: Op, other: Tensor, factor: Tensor, upper: bool) -> Any:
    """Two triangular solves."""
    if (on_cpu := _solved_on_the_cpu(op, factor, other)) is not None:
        return on_cpu
    lower_factor = factor.mT if upper else factor
    halfway = torch.linalg.solve_triangular(lower_factor, other, upper=False)
    return torch.linalg.solve_triangular(lower_factor.mT, halfway, upper=True)


def _flagged(flags: hlo.Op, numbers: hlo.Op) -> tuple[hlo.Op, hlo.Op]:
    return flags, numbers


def _matrices(bad: Tensor, input: Tensor, expected: str) -> Check:
    """`bad` flags elements of a result. A matrix that came in with inf or NaN is not at fault."""
    flags = (bad.flatten(-2).any(-1) & input.isfinite().flatten(-2).all(-1)).flatten()
    numbers = torch.arange(len(flags), device=flags.device)
    message = f"expected {expected}, but matrix {{}} of the batch is not"
    return Check(_flagged, (), [flags, numbers], message, torch.linalg.LinAlgError)


def _exact_product(left: Tensor, right: Tensor) -> Tensor:
    """An accelerator's matmul may round its operands to bf16, and its other ops do not."""
    if is_for_the_cpu_device():
        return left @ right
    return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)


def is_invertible(outputs: Sequence[Tensor], input: Tensor, *rest: Any) -> Checks:
    inverse, size = outputs[0], input.shape[-1]
    if xla_type(input.dtype) in ("bf16", "f16"):  # Too coarse to undo even a regular matrix.
        undoes = inverse.isfinite()
    else:
        # XLA's inverse of a singular matrix may well be finite, but it does not undo the matrix.
        identity = torch.eye(size, dtype=input.dtype, device=input.device)
        undoes = (_exact_product(input, inverse) - identity).abs() < 1 / (2 * size)
    yield _matrices(~undoes, input, "invertible matrices")


def is_positive_definite(outputs: Sequence[Tensor], input: Tensor, *rest: Any) -> Checks:
    yield _matrices(~outputs[0].isfinite(), input, "positive-definite matrices")


record(aten.mm.default, checks=[checks.mm], guard=Guard.AFTER_STOCK)
record(aten.mv.default, checks=[checks.mm])
record(aten.bmm.default, checks=[checks.bmm], corrections=[half_sums_in_f32])
record(aten.baddbmm.default, checks=[checks.baddbmm], corrections=[half_sums_in_f32, ignore_input])
record(aten.addmm.default, checks=[checks.addmm], lowering=scaled_product)
record(aten.addmv.default, aten.addbmm.default, lowering=scaled_product)
record(aten.vdot.default, lowering=decomposition)
record(aten.linalg_cross.default, lowering=cross)
record(aten.linalg_solve_triangular.default, lowering=solve_triangular)
# Its helper gets a copy of the factor for each system, and is left for the calls that we decline.
record(aten.cholesky_solve.default, lowering=cholesky_solve)
record(aten.dot.default, checks=[checks.dot])
record(
    aten.scaled_dot_product_attention.default,
    aten.linalg_vecdot.default,
    layer=Layer.NONE,
    autocasts=True,
)
record(aten.addr.default, corrections=[promote_scalar])
record(aten.trace.default, guard=Guard.AFTER_STOCK, corrections=[of_nothing])
record(
    aten.inverse.default,
    checks=[checks.square_matrices],
    corrections=[of_nothing, complex_inverse],
    values=is_invertible,
)
# inv() is inv_ex() and a look at its `info`. Called itself, inv_ex() raises nothing.
record(aten.linalg_inv.default, layer=Layer.ENTRY)
record(
    aten.linalg_inv_ex.default,
    checks=[checks.square_matrices],
    corrections=[of_nothing, complex_inverse, inv_ex],
    values=is_invertible,
    values_after=aten.linalg_inv.default,
    name="linalg.inv",
)
record(
    aten._linalg_slogdet.default,
    checks=[checks.square_matrices],
    corrections=[of_nothing],
    specified=only(0, 1),
)
record(
    aten.linalg_slogdet.default,
    aten.logdet.default,
    layer=Layer.ENTRY,
    checks=[checks.square_matrices],
    corrections=[complex_on_the_host, with_a_gradient],
)
record(
    aten.svd.default,
    checks=[checks.matrices],
    corrections=[of_nothing, complex_on_the_host, batched_svd],
    specified=only(1),
)
record(
    aten._linalg_svd.default,
    checks=[checks.matrices],
    corrections=[of_nothing, complex_on_the_host, batched_linalg_svd],
    specified=only(1),
)
record(
    aten.cholesky.default,
    checks=[checks.floating_or_empty],
    corrections=[of_nothing],
    values=is_positive_definite,
)
record(aten._linalg_eigh.default, corrections=[of_nothing], specified=only(0))
record(
    aten.qr.default,
    corrections=[of_nothing],
    specified=lambda results, _: {name: each.abs() for name, each in results.items()},
)
record(
    aten.linalg_pinv.atol_rtol_tensor,
    corrections=[of_nothing],
)
record(aten.triangular_solve.default, checks=[checks.floating, checks.same_dtype])
record(
    aten.lu_unpack.default, checks=[checks.lu_unpack], guard=Guard.OFF, corrections=[shared_pivots]
)
# Stock leaves out the factors, which functionalization would write to hidden `out` tensors.
record(aten.linalg_slogdet.out, layer=Layer.ENTRY, method=methods.out_overload)
record(
    aten.linalg_matrix_rank.out,
    aten.linalg_matrix_rank.out_tol_tensor,
    aten.linalg_matrix_rank.atol_rtol_float_out,
    aten.linalg_matrix_rank.atol_rtol_tensor_out,
    layer=Layer.ENTRY,
    method=methods.unwritten_out,
)
