"""Matrix products and linear algebra."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad
from torch.utils import _pytree as pytree

from .._lowerings import triangular
from .._lowerings.builder import hlo
from .._lowerings.pivots import first_zero_pivot
from .._xla import modes
from .._xla.emit import identity, xla_type
from .._xla.targets import CPUS, Compiler
from ._core import Guard, Layer, Op, Result, Scalar, aten, checks, methods, on, overloads, record
from ._core.degenerate import on_cpu_if_empty
from ._core.lowered import decomposed, decomposition, in_steps, of_floats
from ._core.precision import NARROW, half_in_f32
from ._core.specified import only
from ._core.values import Check, Checks

_BLOCK, _MOST_INVERTED = 128, 1 << 17


def promote_scalar(op: Op, input: Tensor) -> Tensor | None:
    """Lets a 0-d `input` widen the result, as it does on CPU but not in the meta kernel."""
    return op(input=input.reshape(1)) if input.dim() == 0 else None


def ignore_input(op: Op, input: Tensor, beta: Scalar) -> Tensor | None:
    """Ignores NaN in `input` when `beta` is 0."""
    return op.stock(input=torch.zeros_like(input)) if beta == 0 else None


def complex_inverse(op: Op, input: Tensor, check_errors: bool = False) -> Result:
    """Inverts a complex matrix as a real one of twice the size."""
    if not input.is_complex() or check_errors:  # Stock leaves that check to the CPU.
        return None
    real, imaginary = torch.view_as_real_copy(input).unbind(-1)
    blocks = torch.cat([torch.cat([real, -imaginary], -1), torch.cat([imaginary, real], -1)], -2)
    inverse = torch.linalg.inv_ex(blocks).inverse
    parts = inverse[..., : input.shape[-1]].chunk(2, -2)
    inverse = torch.view_as_complex_copy(torch.stack(parts, -1))
    if op.overload is aten.inverse.default:
        return inverse
    return inverse, op.emit(first_zero_pivot, [input, inverse], torch.int32)


def complex_on_the_host(op: Op, input: Tensor) -> Result:
    """Leaves complex matrices to the CPU, since XLA's algorithm is for real ones."""
    if not input.is_complex():
        return None
    # That counts as a fallback. Without one, torch.compile would take the results for constants.
    input.new_zeros(()).item()
    return pytree.tree_map(lambda result: result.to(input.device), op(input=input.cpu()))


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


def with_a_gradient(op: Op, input: Tensor) -> Result:
    """Has a gradient."""
    if input.numel() == 0:
        return op.overload.decompose(input)
    *sign, logarithm = pytree.tree_leaves(op.stock(input=input.detach()))
    # A kernel can apply no autograd.Function under torch.func, and ours has no forward mode.
    if is_functorch_wrapped_tensor(input) or forward_ad.unpack_dual(input).tangent is not None:
        pivots = torch.linalg.lu_factor_ex(input).LU.diagonal(dim1=-2, dim2=-1)
        from_pivots = pivots.abs().log().sum(-1)
        logarithm = torch.where(logarithm.isfinite(), from_pivots, logarithm)
    elif input.requires_grad and torch.is_grad_enabled():
        logarithm = _LogDeterminant.apply(input, logarithm)
    return (*sign, logarithm) if sign else logarithm


def inv_ex(op: Op, input: Tensor, check_errors: bool) -> tuple[Tensor, Tensor] | None:
    """Gives `info` one element for each matrix, which tells a singular one."""
    if check_errors:
        return None
    inverse = op.stock()[0]
    return inverse, op.emit(first_zero_pivot, [input, inverse], torch.int32)


def inv(input: Tensor) -> Tensor | None:
    """Does not read `info`, which would run the graph so far."""
    is_valid = input.dim() >= 2 and input.shape[-1] == input.shape[-2]
    return torch.linalg.inv_ex(input).inverse if is_valid else None


def shared_pivots(op: Op, LU_data: Tensor, LU_pivots: Tensor, unpack_pivots: bool) -> Result:
    """Repeats pivots that lack a batch dimension, on which CPU's kernel corrupts its memory."""
    if not unpack_pivots or LU_pivots.numel() == 0 or not 0 < LU_pivots.dim() < LU_data.dim() - 1:
        return None
    return op(LU_pivots=LU_pivots.expand(*LU_data.shape[:-2], -1))


def batched_svd(op: Op, input: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """Gives the singular values of a batch their batch dimensions."""
    if input.dim() == 2:
        return None
    with modes.lazy_mode():  # Eager mode would run the graph while the shape is still wrong.
        u, s, v = op.stock()  # It computes the right shape, and declares another.
        sizes = [*input.shape[:-2], min(input.shape[-2:])]
        return u, identity("xla::declare_shape", s, "declare_shape", sizes).to(s.dtype), v


def batched_linalg_svd(op: Op, input: Tensor, compute_uv: bool) -> Result:
    """Transposes the matrices of a batch, and not the batch."""
    with modes.lazy_mode():
        if (results := batched_svd(op, input)) is None or not compute_uv:
            return results
        u, s, vh = results
        return u, s, vh.transpose(0, 1).mH  # Stock has swapped the first two dimensions of V.


def scaled_product(op: Op, input: Tensor, beta: Scalar, alpha: Scalar) -> Tensor | None:
    """A product and a sum."""
    is_plain = op.overload is aten.addmm.default and beta == alpha == 1
    if is_plain or isinstance(beta * alpha, complex):
        return None
    _, left, right = op.tensors  # Each op has its own names for them.
    if left.dim() == 3:  # addbmm() sums over the batch too.
        if left.dtype in NARROW:  # CPU rounds after each matrix.
            return None
        left, right = left.transpose(0, 1).flatten(1), right.flatten(0, 1)
    product = left @ right
    if torch.broadcast_shapes(input.shape, product.shape) != product.shape:
        return None
    product = product * alpha if alpha != 0 else torch.zeros_like(product)
    return product if beta == 0 else product.add(input, alpha=beta)


def cross(op: Op, input: Tensor) -> Result:
    """PyTorch's decomposition, but for bf16 and f16, whose products CPU rounds."""
    return None if input.dtype in NARROW else decomposed(op)


def _is_slow_to_solve(matrix: Tensor) -> bool:
    """XLA inverts each block on a matrix's diagonal, which does not pay for many matrices."""
    return math.prod(matrix.shape[:-2]) * min(matrix.shape[-1], _BLOCK) ** 2 > _MOST_INVERTED


def solve_triangular(
    op: Op, input: Tensor, B: Tensor, upper: bool, left: bool, unitriangular: bool
) -> Tensor | None:
    """XLA's own solver."""
    if input.dtype in NARROW:
        return None
    if _is_slow_to_solve(input) and op.may_cut():
        return op.stock()
    options = {"upper": upper, "left": left, "unit_diagonal": unitriangular}
    return op.emit(triangular.solve, [input, B], B.dtype, **options)


def cholesky_solve(op: Op, input: Tensor, input2: Tensor, upper: bool) -> Tensor:
    """Two triangular solves."""
    if _is_slow_to_solve(input2) and op.may_cut():
        return op.stock()
    lower_factor = input2.mT if upper else input2
    halfway = torch.linalg.solve_triangular(lower_factor, input, upper=False)
    return torch.linalg.solve_triangular(lower_factor.mT, halfway, upper=True)


def _flagged(flags: hlo.Op, numbers: hlo.Op) -> tuple[hlo.Op, hlo.Op]:
    return flags, numbers


def _matrices(bad: Tensor, input: Tensor, expected: str) -> Check:
    """`bad` flags elements of a result. A matrix that came in with inf or NaN is not at fault."""
    flags = (bad.flatten(-2).any(-1) & input.isfinite().flatten(-2).all(-1)).flatten()
    numbers = torch.arange(len(flags), device=flags.device)
    message = f"expected {expected}, but matrix {{}} of the batch is not"
    return Check(_flagged, (), [flags, numbers], message, torch.linalg.LinAlgError)


def _exact_product(compiler: Compiler, left: Tensor, right: Tensor) -> Tensor:
    return left @ right if compiler.is_exact else (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)


def is_invertible(compiler: Compiler, outputs: list[Tensor], input: Tensor) -> Checks:
    inverse, size = outputs[0], input.shape[-1]
    if xla_type(input.dtype) in ("bf16", "f16"):  # Too coarse to undo even a regular matrix.
        undoes = inverse.isfinite()
    else:
        # XLA's inverse of a singular matrix may well be finite, but it does not undo the matrix.
        identity = torch.eye(size, dtype=input.dtype, device=input.device)
        undoes = (_exact_product(compiler, input, inverse) - identity).abs() < 1 / (2 * size)
    yield _matrices(~undoes, input, "invertible matrices")


def is_positive_definite(outputs: list[Tensor], input: Tensor) -> Checks:
    yield _matrices(~outputs[0].isfinite(), input, "positive-definite matrices")


record(aten.mm.default, checks=[checks.mm], guard=Guard.AFTER_STOCK)
record(aten.mv.default, checks=[checks.mm])
record(aten.bmm.default, checks=[checks.bmm], corrections=[on(CPUS, half_in_f32)])
record(
    aten.baddbmm.default, checks=[checks.baddbmm], corrections=[on(CPUS, half_in_f32), ignore_input]
)
record(aten.addmm.default, checks=[checks.addmm], lowering=in_steps(of_floats(scaled_product)))
record(aten.addmv.default, aten.addbmm.default, lowering=in_steps(of_floats(scaled_product)))
record(aten.vdot.default, lowering=decomposition)
record(aten.linalg_cross.default, lowering=in_steps(of_floats(cross)))
record(aten.linalg_solve_triangular.default, lowering=in_steps(of_floats(solve_triangular)))
# Its helper gets a copy of the factor for each system, and is left for the calls that we decline.
record(aten.cholesky_solve.default, lowering=in_steps(of_floats(cholesky_solve)))
record(aten.dot.default, checks=[checks.dot])
record(
    aten.scaled_dot_product_attention.default,
    aten.linalg_vecdot.default,
    layer=Layer.NONE,
    autocasts=True,
)
record(aten.addr.default, corrections=[promote_scalar])
record(aten.trace.default, guard=Guard.AFTER_STOCK, corrections=[on_cpu_if_empty])
SQUARE = [checks.square_matrices]
INVERSE = {"checks": SQUARE, "values": is_invertible}
record(aten.inverse.default, corrections=[on_cpu_if_empty, complex_inverse], **INVERSE)
# Called itself, inv_ex() raises nothing.
record(aten.linalg_inv.default, layer=Layer.ENTRY, corrections=[inv])
record(
    aten.linalg_inv_ex.default,
    corrections=[on_cpu_if_empty, complex_inverse, inv_ex],
    values_after=aten.linalg_inv.default,
    name="linalg.inv",
    **INVERSE,
)
record(
    aten._linalg_slogdet.default, checks=SQUARE, corrections=[on_cpu_if_empty], specified=only(0, 1)
)
record(
    aten.linalg_slogdet.default,
    aten.logdet.default,
    layer=Layer.ENTRY,
    checks=SQUARE,
    corrections=[complex_on_the_host, with_a_gradient],
)
SVD = {"checks": [checks.matrices], "specified": only(1)}
record(aten.svd.default, corrections=[on_cpu_if_empty, complex_on_the_host, batched_svd], **SVD)
record(
    aten._linalg_svd.default,
    corrections=[on_cpu_if_empty, complex_on_the_host, batched_linalg_svd],
    **SVD,
)
record(
    aten.cholesky.default,
    checks=[checks.floating_or_empty],
    corrections=[on_cpu_if_empty],
    values=is_positive_definite,
)
record(aten._linalg_eigh.default, corrections=[on_cpu_if_empty], specified=only(0))
record(
    aten.qr.default,
    corrections=[on_cpu_if_empty],
    specified=lambda results, _: {name: each.abs() for name, each in results.items()},
)
record(aten.linalg_pinv.atol_rtol_tensor, corrections=[on_cpu_if_empty])
record(aten.triangular_solve.default, checks=[checks.floating, checks.same_dtype])
record(
    aten.lu_unpack.default, checks=[checks.lu_unpack], guard=Guard.OFF, corrections=[shared_pivots]
)
# Stock leaves out the factors, which functionalization would write to hidden `out` tensors.
record(aten.linalg_slogdet.out, layer=Layer.ENTRY, method=methods.out_overload)
OUTS = "out out_tol_tensor atol_rtol_float_out atol_rtol_tensor_out"
record(*overloads("linalg_matrix_rank", OUTS), layer=Layer.ENTRY, method=methods.unwritten_out)
