"""Ops that read or write at indices."""

from typing import Any

import torch
from torch import Tensor

from .._C import Guard, Layer, checks
from .._xla import xlac
from .._xla.targets import is_for_the_cpu_device
from ._core.degenerate import along_a_scalar, lift
from ._core.precision import in_f32
from ._core.records import Op, aten, record
from ._core.specified import only
from ._core.values import Check, Checks, in_range, outside, size_of


def gather_with_scalars(op: Op, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Any:
    """Handles a 0-d `input` or `index`, and an empty `index`."""
    if index.numel() == 0:
        return input.new_zeros(index.shape)
    if input.dim() and index.dim():
        return None
    return op(lift(input), dim, lift(index), *rest).reshape(index.shape)


def write_scalars(op: Op, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Any:
    """Handles a 0-d `index` or source, and an empty `index`."""
    if index.numel() == 0:
        return input.clone()
    if input.dim() != 1 or all(lift(arg) is arg for arg in (index, rest[0])):
        return None
    return op(input, dim, lift(index), lift(rest[0]), *rest[1:])


def index_from_a_sort(op: Op, *args: Any) -> Any:
    """Takes an index that is one of an op's several results, on which stock aborts."""
    names = [parameter.name for parameter in op.overload._schema.arguments]
    name = "index" if "index" in names else "indices"
    index = args[names.index(name)]
    if index.dim() > 1 or not index.is_xla:
        return None
    if xlac.has_siblings(index):
        index = index + 0
    return op.stock(**{name: index})[0]


def scatter_a_number(op: Op, input: Tensor, dim: int, index: Tensor, value: Any, *rest: Any) -> Any:
    """Takes more indices than `input` has elements along `dim`."""
    if torch.is_tensor(value) or index.shape[dim] <= input.shape[dim]:
        return None
    scatter = aten.scatter.reduce if rest else aten.scatter.src
    return Op(scatter, op.stock)(input, dim, index, input.new_full(index.shape, value), *rest)


def scatter_extremes(op: Op, input: Tensor, dim: int, index: Tensor, src: Any, *rest: Any) -> Any:
    """Keeps NaN in "amax" and "amin" on the CPU device."""
    is_lowered = rest in (("amax", True), ("amin", True))
    if not (is_lowered and input.is_floating_point() and is_for_the_cpu_device()):
        return None
    nans = input.isnan().int().scatter_add(dim, index, src.isnan().int())
    return op.stock()[0].masked_fill(nans > 0, torch.nan)


def dense_gradient(op: Op, *args: Any) -> Any:
    """Gives a dense gradient for `sparse=True`, since the device has no sparse tensors."""
    names = [parameter.name for parameter in op.overload._schema.arguments]
    position = names.index("sparse")
    return op(*args[:position], False, *args[position + 1 :]) if args[position] else None


def fill_a_scalar(op: Op, input: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    if input.dim() > 0:
        return None
    target = input if op.overload._schema.is_mutable else input.clone()
    return target.fill_(value) if index.numel() else target


def masked_scatter(op: Op, input: Tensor, mask: Tensor, source: Tensor) -> Any:
    """Broadcasts the mask, and takes a source of any shape."""
    if (
        input.shape == mask.shape
        and input.dim()
        and source.shape in (input.shape, (input.numel(),))
    ):
        return None
    input, mask = torch.broadcast_tensors(input, mask.bool())
    if source.numel() == 0 or input.numel() == 0:
        return input.clone()
    positions = (mask.flatten().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return source.flatten()[positions].view(input.shape).where(mask, input)


def embedding_bag_max(
    op: Op,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
) -> Any:
    """Keeps negative maxima in max mode."""
    if mode != 2 or scale_grad_by_freq or sparse or padding_idx != -1:
        return None  # Stock sends the other options to the CPU.
    starts = torch.zeros(len(indices) + 1, dtype=torch.int64, device=weight.device)
    starts.index_add_(0, offsets.long(), torch.ones_like(offsets, dtype=torch.int64))
    bag_of = starts[:-1].cumsum(0) - 1
    rows = weight[indices]
    floor = weight.new_full((len(offsets), weight.shape[1]), -torch.inf)
    maxima = floor.scatter_reduce(0, bag_of[:, None].expand_as(rows), rows, "amax")
    ends = torch.cat([offsets[1:], offsets.new_full([1], len(indices))])
    maxima = maxima.where((ends > offsets)[:, None], 0)
    unused = indices.new_zeros(0)  # Only the backward reads them, and this op has none.
    return maxima[: len(offsets) - include_last_offset], unused, unused.clone(), unused.clone()


def rows_exist(_: Any, weight: Tensor, indices: Tensor, *rest: Any) -> Checks:
    yield in_range("every index", indices, size_of(weight, 0))


def elements_exist(_: Any, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Checks:
    yield in_range("`index`", index, size_of(input, dim), RuntimeError)


def slices_exist(_: Any, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Checks:
    yield in_range("`index`", index, size_of(input, dim))


def slices_exist_from_either_end(
    _: Any, input: Tensor, dim: int, index: Tensor, *rest: Any
) -> Checks:
    yield in_range("`index`", index, size_of(input, dim), wraps=True)


def flat_elements_exist(_: Any, input: Tensor, index: Tensor, *rest: Any) -> Checks:
    yield in_range("`index`", index, input.numel(), wraps=True)


def indices_exist(_: Any, input: Tensor, indices: list[Tensor | None], *rest: Any) -> Checks:
    dim = 0
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            dim += index.dim()
            continue
        if index is not None:
            yield in_range(f"the index of dimension {dim}", index, input.shape[dim], wraps=True)
        dim += 1


def classes_exist(_: Any, labels: Tensor, classes: int) -> Checks:
    if classes > 0:
        yield in_range("every class", labels, classes, RuntimeError)
    else:
        yield Check(outside, (0, 2**63 - 1, None), [labels], "expected no negative class, got {}")


record(
    aten.embedding.default,
    checks=[checks.embedding],
    corrections=[index_from_a_sort],
    values=rows_exist,
)
record(
    aten.embedding_bag.default, aten.embedding_bag.padding_idx, layer=Layer.ENTRY, values=rows_exist
)
record(
    aten._embedding_bag_forward_only.default,
    corrections=[in_f32, embedding_bag_max],
    specified=only(0),
    name="embedding_bag",
)
record(aten.embedding_backward.default, layer=Layer.ENTRY, corrections=[dense_gradient])
record(aten._embedding_bag_backward.default, corrections=[dense_gradient])
record(aten.one_hot.default, layer=Layer.ENTRY, values=classes_exist)
record(
    aten.gather.default,
    guard=Guard.AFTER_STOCK,
    corrections=[gather_with_scalars],
    values=elements_exist,
)
record(
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter.reduce,
    aten.scatter.value_reduce,
    aten.scatter_add.default,
    aten.scatter_reduce.two,
    checks=[checks.scatter, checks.integer_index, checks.same_dtype],
    corrections=[along_a_scalar, write_scalars, scatter_a_number, scatter_extremes],
    values=elements_exist,
)
record(
    aten.index_select.default, corrections=[along_a_scalar, index_from_a_sort], values=slices_exist
)
record(
    aten.index_add.default,
    corrections=[along_a_scalar, write_scalars, index_from_a_sort],
    values=slices_exist,
)
record(
    aten.index_copy.default,
    checks=[checks.long_index],
    corrections=[along_a_scalar, write_scalars, index_from_a_sort],
    values=slices_exist,
)
record(aten.index_add_.default, corrections=[index_from_a_sort], values=slices_exist)
record(
    aten.index_copy_.default,
    checks=[checks.long_index],
    corrections=[index_from_a_sort],
    values=slices_exist,
)
record(
    aten.index_fill.int_Scalar,
    aten.index_fill.int_Tensor,
    aten.index_fill_.int_Scalar,
    aten.index_fill_.int_Tensor,
    checks=[checks.long_index],
    corrections=[fill_a_scalar, index_from_a_sort],
    values=slices_exist_from_either_end,
)
record(aten.take.default, checks=[checks.integer_index], values=flat_elements_exist)
record(aten.put_.default, checks=[checks.put, checks.integer_index], values=flat_elements_exist)
record(aten.index.Tensor, checks=[checks.indices], values=indices_exist)
record(
    aten.index_put_.default,
    aten._index_put_impl_.default,
    checks=[checks.index_put],
    values=indices_exist,
    name="index_put_",
)
record(aten.masked_fill.Scalar, aten.masked_fill.Tensor, checks=[checks.fill_value])
record(
    aten.masked_scatter.default,
    checks=[checks.boolean_mask, checks.same_dtype],
    corrections=[masked_scatter],
)
record(aten.gather.out, checks=[checks.exact_out], layer=Layer.NONE)
