"""Ops that read or write at indices."""

import math

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._lowerings import extrema
from .._xla.targets import ACCELERATORS, CPUS, DEVICES, ONE_CPU, Compiler
from .._xla.tensor_info import is_dynamic, is_one_of_several_results, is_xla_tensor
from ._core import Guard, Layer, Op, Scalar, aten, checks, on, overloads, record
from ._core.degenerate import along_a_scalar, lift
from ._core.op import overwrite
from ._core.precision import counter_of, in_f32
from ._core.specified import only
from ._core.values import Check, Checks, in_range, outside, size_of


def gather_with_scalars(op: Op, input: Tensor, index: Tensor) -> Tensor | None:
    """Handles a 0-d `input` or `index`, and an empty `index`."""
    if index.numel() == 0:
        return input.new_zeros(index.shape)
    return None if input.dim() and index.dim() else op.mapped(lift).reshape(index.shape)


def gather_from_a_part(op: Op, input: Tensor, dim: int, index: Tensor) -> Tensor | None:
    """Takes an `index` that is shorter than `input` in other dimensions."""
    part = [*index.shape]
    part[dim] = input.shape[dim]
    if part == [*input.shape]:
        return None
    return op(input=input[tuple(map(slice, part))])


def write_scalars(op: Op, input: Tensor, index: Tensor) -> Tensor | None:
    """Handles a 0-d `index` or source, and an empty `index`."""
    if index.numel() == 0:
        return input.clone()
    return None if input.dim() != 1 or all(t.dim() for t in op.tensors) else op.mapped(lift)


def index_from_a_sort(op: Op) -> Tensor | None:
    """Takes an index that is one of an op's several results, on which stock aborts."""
    name = "index" if "index" in op.arguments else "indices"
    index = op.arguments[name]
    if index.dim() > 1 or not index.is_xla:
        return None
    return op.stock(**{name: index + 0 if is_one_of_several_results(index) else index})


def in_uneven_shards(op: Op) -> Tensor:
    """Takes uneven shards, as int32 indices: the partitioner aborts if it has to pad others."""

    def narrowed(index: Tensor) -> Tensor:
        return index.to(counter_of(op.tensors[0])) if index.dtype == torch.int64 else index

    name = "index" if "index" in op.arguments else "indices"
    if any(_is_mask(each) for each in pytree.tree_leaves(op.arguments[name]) if each is not None):
        return op.stock()  # It makes int64 indices of a mask, and all must have one type.
    return op.stock(**{name: pytree.tree_map_only(Tensor, narrowed, op.arguments[name])})


def by_index_put(
    op: Op, input: Tensor, dim: int, index: Tensor, source: Tensor | None = None
) -> Tensor:
    """Takes uneven shards by way of `index_put`, since stock's own kernel insists on int64."""
    values = input.new_empty(()).fill_(op.arguments["value"]) if source is None else source
    result = aten.index_put(input, [*[None] * (dim % input.dim()), lift(index)], values)
    return overwrite(input, result) if op.overload._schema.is_mutable else result


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def through_a_mask(
    op: Op, input: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor | None:
    """Assigns a number or a row through a mask in fixed shapes, where stock counts the mask."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1 or values.dtype != input.dtype or not is_xla_tensor(input):
        return None
    first, mask = given[0]
    last = first + mask.dim()
    if mask.dtype != torch.bool or mask.dim() == 0 or mask.shape != input.shape[first:last]:
        return None
    row = [*input.shape[:first], 1, *input.shape[last:]]
    sizes = [1] * (len(row) - values.dim()) + [*values.shape]
    fits = len(sizes) == len(row) and all(a in (1, b) for a, b in zip(sizes, row, strict=True))
    if not fits or input.numel() == 0 or not (is_xla_tensor(values) or values.dim() == 0):
        return None
    rows = values.to(input.device).reshape([*sizes[:first], *[1] * mask.dim(), *sizes[first + 1 :]])
    mask = mask.to(input.device).reshape([*mask.shape, *[1] * (input.dim() - last)])
    result = torch.where(mask, input + rows if accumulate else rows, input)
    if not op.overload._schema.is_mutable:
        return result
    return overwrite(input, result) if op.is_below_functionalization else input.copy_(result)


def counted_masks(
    op: Op, input: Tensor, indices: list[Tensor | None], values: Tensor
) -> Tensor | None:
    """Turns masks into indices, as stock does, and checks `values` against their number."""
    ranks = [index.dim() for index in indices if index is not None and _is_mask(index)]
    if not (ranks and all(ranks)) or values.numel() == 1:
        return None
    positions: list[Tensor | None] = []
    for index in indices:
        if index is not None and _is_mask(index):
            found = index.nonzero()
            positions += (torch.select_copy(found, 1, dim) for dim in range(index.dim()))
        else:
            positions.append(index)
    if not any(map(is_dynamic, filter(is_xla_tensor, positions))):
        aten.index_put(input, positions, values)  # Only for its checks, so it joins no graph.
    return op.stock(indices=positions)


def scatter_a_number(
    input: Tensor, dim: int, index: Tensor, value: Scalar, reduce: str | None = None
) -> Tensor | None:
    """Takes more indices than `input` has elements along `dim`."""
    if index.shape[dim] <= input.shape[dim]:
        return None
    operands = input, dim, index, input.new_full(index.shape, value)
    return aten.scatter.reduce(*operands, reduce=reduce) if reduce else aten.scatter.src(*operands)


def scatter_extremes(
    op: Op, input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool
) -> Tensor | None:
    """Keeps NaN in "amax" and "amin"."""
    if not (reduce in ("amax", "amin") and include_self and input.is_floating_point()):
        return None
    nans = input.isnan().int().scatter_add(dim, index, src.isnan().int())
    return in_uneven_shards(op).masked_fill(nans > 0, torch.nan)


def dense_gradient(op: Op, sparse: bool) -> Tensor | None:
    """Gives a dense gradient for `sparse=True`, since the device has no sparse tensors."""
    return op(sparse=False) if sparse else None


def fill_a_scalar(op: Op, input: Tensor, index: Tensor, value: Tensor | Scalar) -> Tensor | None:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    if input.dim() > 0:
        return None
    target = input if op.overload._schema.is_mutable else input.clone()
    return target.fill_(value) if index.numel() else target


def masked_scatter(
    compiler: Compiler, input: Tensor, mask: Tensor, source: Tensor
) -> Tensor | None:
    """Broadcasts the mask, and takes a source of any shape."""
    source_fits = source.shape in (input.shape, (input.numel(),))
    if compiler.is_accelerator:  # Stock is right for these too, though slow on a CPU.
        source_fits = 0 < source.numel() <= input.numel()
    if input.shape == mask.shape and input.dim() and source_fits:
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
    include_last_offset: bool,
    padding_idx: int,
) -> tuple[Tensor, ...] | None:
    """Keeps negative maxima in max mode."""
    if mode != 2 or scale_grad_by_freq or sparse or padding_idx != -1:
        return None  # Stock sends the other options to the CPU.
    counter = counter_of(offsets)
    starts = torch.zeros(len(indices) + 1, dtype=counter, device=weight.device)
    starts.index_add_(0, offsets.long(), torch.ones_like(offsets, dtype=counter))
    bag_of = starts[:-1].cumsum(0, dtype=counter) - 1
    rows = weight[indices]
    # CPU keeps a NaN only from the first row of a bag.
    rows = rows.masked_fill(rows.isnan() & (starts[:-1, None] == 0), -math.inf)
    maxima = op.emit(extrema.by_group, [rows, bag_of], weight.dtype, count=len(offsets))
    ends = torch.cat([offsets[1:], offsets.new_full([1], len(indices))])
    maxima = maxima.where((ends > offsets)[:, None], 0)
    unused = indices.new_zeros(0)  # Only the backward reads them, and this op has none.
    return maxima[: len(offsets) - include_last_offset], unused, unused.clone(), unused.clone()


def rows_exist(weight: Tensor, indices: Tensor) -> Checks:
    yield in_range("every index", indices, size_of(weight, 0))


def elements_exist(input: Tensor, dim: int, index: Tensor) -> Checks:
    yield in_range("`index`", index, size_of(input, dim), RuntimeError)


def slices_exist(input: Tensor, dim: int, index: Tensor) -> Checks:
    yield in_range("`index`", index, size_of(input, dim))


def slices_exist_from_either_end(input: Tensor, dim: int, index: Tensor) -> Checks:
    yield in_range("`index`", index, size_of(input, dim), wraps=True)


def flat_elements_exist(input: Tensor, index: Tensor) -> Checks:
    yield in_range("`index`", index, input.numel(), wraps=True)


def indices_exist(input: Tensor, indices: list[Tensor | None]) -> Checks:
    dim = 0
    for index in indices:
        if index is not None and _is_mask(index):
            dim += index.dim()
            continue
        if index is not None:
            yield in_range(f"the index of dimension {dim}", index, input.shape[dim], wraps=True)
        dim += 1


def classes_exist(input: Tensor, num_classes: int) -> Checks:
    if num_classes > 0:
        yield in_range("every class", input, num_classes, RuntimeError)
    else:
        yield Check(outside, (0, 2**63 - 1, None), [input], "expected no negative class, got {}")


UNEVEN, PUT = (on(CPUS - ONE_CPU, each) for each in (in_uneven_shards, by_index_put))
record(
    aten.embedding.default,
    checks=[checks.embedding, checks.known_rows],
    corrections=[index_from_a_sort],
    values=rows_exist,
)
record(
    *overloads("embedding_bag", "default padding_idx"),
    layer=Layer.ENTRY,
    checks=[checks.known_bags],
    values=rows_exist,
)
record(
    aten._embedding_bag_forward_only.default,
    corrections=[in_f32, embedding_bag_max],
    specified=only(0),
    name="embedding_bag",
)
record(aten.embedding_backward.default, layer=Layer.ENTRY, corrections=[dense_gradient])
record(aten.embedding_dense_backward.default, corrections=[UNEVEN])
record(aten._embedding_bag_backward.default, corrections=[dense_gradient])
record(aten.one_hot.default, layer=Layer.ENTRY, values=classes_exist)
record(
    aten.gather.default,
    guard=Guard.AFTER_STOCK,
    corrections=[gather_with_scalars, on(ACCELERATORS, gather_from_a_part)],
    values=elements_exist,
)
SCATTER = {
    "checks": [checks.scatter, checks.integer_index, checks.same_dtype],
    "values": elements_exist,
}
SCALARS = [along_a_scalar, write_scalars]
OF_TENSORS, OF_NUMBERS = (overloads("scatter", f) for f in ("src reduce", "value value_reduce"))
record(*OF_TENSORS, aten.scatter_add.default, corrections=[*SCALARS, UNEVEN], **SCATTER)
record(*OF_NUMBERS, corrections=[*SCALARS, scatter_a_number, UNEVEN], **SCATTER)
EXTREMES = on(CPUS, scatter_extremes)
record(aten.scatter_reduce.two, corrections=[*SCALARS, EXTREMES, UNEVEN], **SCATTER)
SLICES, LONG = {"values": slices_exist}, [checks.long_index]
record(aten.index_select.default, corrections=[along_a_scalar, index_from_a_sort], **SLICES)
record(aten.index_add.default, corrections=[*SCALARS, UNEVEN, index_from_a_sort], **SLICES)
record(
    aten.index_copy.default, checks=LONG, corrections=[*SCALARS, PUT, index_from_a_sort], **SLICES
)
record(aten.index_add_.default, corrections=[UNEVEN, index_from_a_sort], **SLICES)
record(aten.index_copy_.default, checks=LONG, corrections=[PUT, index_from_a_sort], **SLICES)
record(
    *overloads("index_fill index_fill_", "int_Scalar int_Tensor"),
    checks=[checks.long_index],
    corrections=[fill_a_scalar, PUT, index_from_a_sort],
    values=slices_exist_from_either_end,
)
record(aten.take.default, checks=[checks.take], values=flat_elements_exist)
record(
    aten.put_.default,
    checks=[checks.put, checks.take],
    corrections=[UNEVEN],
    values=flat_elements_exist,
)
record(aten.index.Tensor, checks=[checks.indices], values=indices_exist)
PUTS = {
    "checks": [checks.index_put],
    "guard": Guard.ON,
    "corrections": [on(DEVICES, through_a_mask), on(DEVICES, counted_masks), UNEVEN],
    "values": indices_exist,
    "name": "index_put_",
}
# These two are met above autograd, since their own backward counts a mask too.
record(aten.index_put_.default, layer=Layer.ENTRY, **PUTS)
record(
    aten.index_put.default,
    layer=Layer.ENTRY,
    corrections=[on(DEVICES, through_a_mask)],
    values=indices_exist,
    name="index_put_",
)
record(aten._index_put_impl_.default, **PUTS)
record(aten.masked_fill.Scalar, aten.masked_fill.Tensor, checks=[checks.fill_value])
record(
    aten.masked_scatter.default,
    checks=[checks.boolean_mask, checks.same_dtype],
    corrections=[masked_scatter],
)
record(aten.gather.out, checks=[checks.exact_out], layer=Layer.NONE)
