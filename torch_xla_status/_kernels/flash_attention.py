"""Makes `flash_attention` equal `scaled_dot_product_attention`, by fitting its tensors to it.

Stock pads the keys and then attends to the padding: https://github.com/pytorch/xla/issues/8869
Its backward pads nothing, and its kernels broadcast nothing. A call that fits reaches it unchanged.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils import _pytree as pytree

from .._C import describe
from .._xla.gradients import needs_gradient
from .._xla.patches import Function, always, outside_dynamo, patch
from .arguments import Arguments, has_xla_tensor
from .packages import require
from .payloads import CUSTOM_KERNEL

_OP = "flash_attention"
_LANES = 128
# The entries of stock's DEFAULT_BLOCK_SIZES, which programs tune, that must divide each length.
_KEY_BLOCKS = "block_k_major", "block_k"
_BACKWARD_KEY_BLOCKS = "block_k_major_dkv", "block_k_dkv", "block_k_major_dq", "block_k_dq"
_BACKWARD_QUERY_BLOCKS = "block_q_major_dkv", "block_q_dkv", "block_q_dq"
Blocks = dict[str, int]
_PADDING_ID = torch.iinfo(torch.int32).min


def _check(q: Any, k: Any, v: Any, q_ids: Any, kv_ids: Any, ab: Any) -> None:
    check = Arguments(_OP)
    check.tensor("q", q)
    count = max(q.dim() - 3, 0) if q.dim() > 2 else 1
    batch = "batch" if count == 1 else " ".join(f"batch{i}" for i in range(count))
    outer = f"{batch} heads"
    check.floats("q", q, f"{outer} queries head_dim")
    check.floats("k", k, f"{outer} keys head_dim", broadcasts=outer)
    check.floats("v", v, f"{outer} keys value_dim", broadcasts=outer)
    are_paired = (q_ids is None) == (kv_ids is None)
    check.require(
        are_paired, "both `q_segment_ids` and `kv_segment_ids`, or neither", AssertionError
    )
    if q_ids is not None:
        check.shaped("q_segment_ids", q_ids, f"{batch} queries", broadcasts=batch)
        check.shaped("kv_segment_ids", kv_ids, f"{batch} keys", broadcasts=batch)
    if ab is not None:
        check.tensor("ab", ab)
        dims = " ".join(f"{outer} queries keys".split()[max(q.dim() - ab.dim(), 0) :])
        check.shaped("ab", ab, dims, broadcasts=dims)
        if ab.dtype == torch.bool:
            check.require(False, f"`ab` to be a bias and not a mask, got {describe(ab)}")


def _round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


def _divide(blocks: Blocks, names: Sequence[str], length: int) -> bool:
    """A short sequence is a single block."""
    return all(length % min(blocks[name], length) == 0 for name in names)


def _padded(blocks: Blocks, names: Sequence[str], length: int) -> int:
    lengths = itertools.count(_round_up(int(length), _LANES), _LANES)
    return next(each for each in lengths if _divide(blocks, names, each))


def _lengths(
    blocks: Blocks, queries: int, keys: int, trains: bool, has_ids: bool, hides_padding: bool
) -> tuple[int, int]:
    """Returns the lengths to pad to. They are the given ones if stock is right with those."""
    query_blocks = ("block_q", *_BACKWARD_QUERY_BLOCKS * trains)
    padded_keys = _padded(blocks, _KEY_BLOCKS + _BACKWARD_KEY_BLOCKS * trains, keys)
    if trains:
        fits = keys == padded_keys and _divide(blocks, _BACKWARD_QUERY_BLOCKS, queries)
    elif keys <= min(blocks[name] for name in _KEY_BLOCKS):
        # JAX cannot lower the product with a single key in bf16.
        fits = keys == padded_keys or (keys > 1 and not has_ids)
    else:
        is_padded_by_stock = keys > blocks["block_k_major"]
        fits = keys == padded_keys or (is_padded_by_stock and hides_padding and not has_ids)
    return (queries, keys) if fits else (_padded(blocks, query_blocks, queries), padded_keys)


def _fit(tensor: Tensor, outer: tuple[int, ...], *sizes: int, value: float = 0) -> Tensor:
    """Pads the last dimensions to `sizes`, and broadcasts the others to `outer`."""
    gaps = [new - old for old, new in zip(tensor.shape[-len(sizes) :], sizes, strict=True)]
    if any(gaps):
        tensor = functional.pad(tensor, [n for gap in gaps[::-1] for n in (0, gap)], value=value)
    return tensor if tensor.shape == (*outer, *sizes) else tensor.expand(*outer, *sizes)


def _as_32_bits(ids: Tensor) -> Tensor:
    return ids.float() if ids.is_floating_point() else ids.int()


def _sees_a_key(ab: Tensor, causal: bool, q_ids: Tensor | None, kv_ids: Tensor | None) -> Tensor:
    visible = ab != -math.inf
    if q_ids is not None and kv_ids is not None:
        visible = visible & (q_ids[..., None, :, None] == kv_ids[..., None, None, :])
    return (visible.tril() if causal else visible).any(-1, keepdim=True)


def _on_batch_and_heads(spec: Any, mesh: Any, q: Tensor) -> Any:
    """Each device attends within its own shard, so only whole heads may be split, and evenly."""
    from torch_xla.distributed.spmd import get_global_mesh

    check, mesh = Arguments(_OP), get_global_mesh() or mesh
    check.require(mesh is not None, "a `mesh` or a global mesh with `partition_spec`")
    if len(spec) != q.dim():
        check.require(False, f"`partition_spec` {spec} to have the rank of `q` {describe(q)}")
    sizes, kept = mesh.shape(), []
    for dim, axes in enumerate(spec):
        names = [] if axes is None else [axes] if isinstance(axes, str | int) else axes
        known = f"the axes of the mesh, {tuple(sizes)}, in `partition_spec`, got {spec}"
        check.require(all(name in sizes for name in names), known)
        shards = math.prod(sizes[name] for name in names)
        is_whole = shards == 1 or (dim < q.dim() - 2 and q.shape[dim] % shards == 0)
        kept.append(axes if is_whole else None)
    return spec if kept == list(spec) else tuple(kept)


@patch(f"{CUSTOM_KERNEL}:FlashAttention", "apply", when=has_xla_tensor)
@outside_dynamo
def attend(
    stock: Function,
    function: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    q_ids: Tensor | None,
    kv_ids: Tensor | None,
    sm_scale: float,
    ab: Tensor | None,
    partition_spec: Any,
    mesh: Any,
) -> Tensor:
    _check(q, k, v, q_ids, kv_ids, ab)
    require(_OP, "jax")
    if q.numel() == 0 or v.numel() == 0:
        return q @ k.mT @ v
    outer, (queries, head_dim), (keys, value_dim) = q.shape[:-2], q.shape[-2:], v.shape[-2:]
    blocks, trains = function.DEFAULT_BLOCK_SIZES, needs_gradient([q, k, v, ab])
    hides_padding = causal and queries <= keys
    has_ids = q_ids is not None
    rows, columns = _lengths(blocks, queries, keys, trains, has_ids, hides_padding and ab is None)
    fits, is_one_block = (rows, columns) == (queries, keys), columns <= blocks["block_k"]
    width = max(head_dim, value_dim)
    width = width if width <= _LANES or is_one_block else _round_up(width, _LANES)

    sees_a_key = None
    if ab is not None:
        is_stocks = fits and is_one_block and ab.shape == (*outer, queries, keys)
        ab = ab if is_stocks else ab.expand(*ab.shape[:-2], queries, keys)
        if not is_stocks and ab.is_floating_point():
            # A block of keys with only -inf gives NaN. A query that sees no key gets PyTorch's 0.
            sees_a_key = _sees_a_key(ab, causal, q_ids, kv_ids)
            ab = ab.clamp(min=torch.finfo(ab.dtype).min / 4 / max(sm_scale, 1))
        ab = _fit(ab, outer, rows, columns)
    if columns > keys and not (has_ids or hides_padding):
        q_ids, kv_ids = (q.new_zeros(size, dtype=torch.int32) for size in (queries, keys))
    if q_ids is not None and kv_ids is not None:
        if not fits or {q_ids.element_size(), kv_ids.element_size()} != {4}:
            q_ids, kv_ids = _as_32_bits(q_ids), _as_32_bits(kv_ids)
        q_ids = _fit(q_ids, outer[:-1], rows, value=_PADDING_ID)
        kv_ids = _fit(kv_ids, outer[:-1], columns, value=_PADDING_ID)
    q, k, v = _fit(q, outer, rows, width), *(_fit(each, outer, columns, width) for each in (k, v))
    spec = None if partition_spec is None else _on_batch_and_heads(partition_spec, mesh, q)
    args = q, k, v, causal, q_ids, kv_ids, sm_scale, ab
    if spec is not partition_spec:  # Stock would try to change the sharding of these very tensors.
        args = pytree.tree_map_only(Tensor, lambda each: each * 1, args)
    output = stock(function, *args, spec, mesh)
    if (rows, width) != (queries, value_dim):
        output = output[..., :queries, :value_dim].clone()
    return output if sees_a_key is None else output.masked_fill(~sees_a_key, 0)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(*args: Any, **kwargs: Any) -> Tensor:
    return sys.modules[CUSTOM_KERNEL].flash_attention(*args, **kwargs)


@patch(CUSTOM_KERNEL, _OP, when=has_xla_tensor, is_imported_by_name=True)
def flash_attention(stock: Function, /, *args: Any, **kwargs: Any) -> Tensor:
    """Dynamo cannot trace stock's function, though AOTAutograd can. No graph holds a mesh."""
    if torch.compiler.is_dynamo_compiling() and kwargs.get("mesh") is None:
        return _in_graph(*args, **kwargs)
    return stock(*args, **kwargs)


@patch(CUSTOM_KERNEL, "generate_ctx_need_grad", when=has_xla_tensor)
def inputs_that_need_gradients(stock: Function, /, *args: Any) -> list[bool]:
    """Stock saves what its backward needs only if `q`, `k` or `v` needs a gradient."""
    needs = stock(*args)
    return [any(needs), *needs[1:]]


@patch(CUSTOM_KERNEL, "_fa_custom_backward_single_device", when=always)
def backward(stock: Function, /, *args: Any) -> tuple[Tensor | None, ...]:
    """Stock fails unless it computes the gradient of `q`. One that is dropped is never run."""
    needs = args[-1]
    grad_q, *others = stock(*args[:-1], [True, *needs[1:]])
    return grad_q if needs[0] else None, *others


@patch(f"{CUSTOM_KERNEL}:fa_custom_forward", "_abstract_fn", when=always)
def forward_shapes(stock: Function, /, q: Tensor, k: Tensor, v: Tensor, *args: Any) -> Any:
    """Stock's rule wants as many keys as queries, and is wrong about the softmax's statistics."""
    ab = args[4]
    sums, maxima = (q.new_empty(q.shape[:-1], dtype=torch.float32) for _ in range(2))
    copies = (each.new_empty(each.shape) for each in (q, q, k, v))
    return *copies, sums, maxima, None if ab is None else ab.new_empty(ab.shape)
