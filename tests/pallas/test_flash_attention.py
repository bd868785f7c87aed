"""`flash_attention` against `scaled_dot_product_attention`."""

import math
import random

import jax
import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, error_of, run_script, table
from torch._subclasses import FakeTensorMode
from torch_xla.experimental.custom_kernel import FlashAttention, fa_custom_forward, flash_attention

from torch_xla_status import disabled

from .common import for_a_tpu, hlo, instructions, on_xla, randn, with_gradients


def attend(q, k, v, ab=None, q_ids=None, kv_ids=None, causal=False, scale=0.25):
    if q.device.type == "xla":
        return flash_attention(q, k, v, causal, q_ids, kv_ids, scale, ab=ab)
    mask = torch.zeros(q.shape[-2], k.shape[-2]) + (0 if ab is None else ab.float() * scale)
    if q_ids is not None:
        mask = mask.where(q_ids[..., None, :, None] == kv_ids[..., None, None, :], -math.inf)
    if causal:
        mask = mask.where(torch.ones(mask.shape[-2:], dtype=torch.bool).tril(), -math.inf)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        wide = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask, scale=scale)
    return wide.to(q.dtype)


def assert_like_pytorch(*inputs, function=attend, **options):
    on_device = [each if each is None else on_xla(each)[0] for each in inputs]
    actual = with_gradients(function(*on_device, **options), on_device)
    expected = with_gradients(attend(*inputs, **options), inputs)
    assert_same(actual, expected, at_least=0.1 if inputs[0].dtype == torch.bfloat16 else 0)


def heads(queries, keys, trains=True):
    return [randn(1, 2, size, 16).requires_grad_(trains) for size in (queries, keys, keys)]


def draw(seed):
    choose = random.Random(seed).choice
    lengths = [1, 7, 100, 128, 129, 256, 384, 512, 577, 640, 1024, 1100]
    outer, queries = choose([(1, 1), (2, 2), (3, 1), (2,), (2, 1, 2)]), choose(lengths)
    keys, width = choose([queries, choose(lengths)]), choose([8, 16, 64, 160])
    dtype = choose([torch.float32, torch.float32, torch.bfloat16])
    shared = choose([outer, outer, (*outer[:-1], 1)])
    shapes = [(*outer, queries, width), (*shared, keys, width)]
    shapes.append((*shared, keys, choose([width, width, 24])))
    shapes.append(choose([None, None, (*outer, queries, keys), (1, queries, keys), (keys,)]))
    trains = choose([False, True, True])
    inputs = [
        shape and randn(*shape, dtype=dtype).requires_grad_(trains and choose([False, True, True]))
        for shape in shapes
    ]
    if choose([False, True]):  # Each query has a key in its segment, on or below the diagonal.
        count, kind = min(keys, 3), choose([torch.int32, torch.int64, torch.float32])
        inputs += [
            (torch.arange(n) % count).to(kind).expand(*outer[:-1], n) for n in (queries, keys)
        ]
    return inputs, {"causal": choose([False, True]), "scale": width**-0.5}


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(each, marks=pytest.mark.slow) for each in range(4, 24))]
)
def test_any_call_equals_pytorchs(seed):
    inputs, options = draw(seed)
    assert_like_pytorch(*inputs, **options)


def test_the_length_of_a_vision_transformer():
    assert_like_pytorch(*heads(577, 577, trains=False))


def test_blocks_that_the_program_has_tuned(monkeypatch):
    for name in "block_k_major", "block_k":
        monkeypatch.setitem(FlashAttention.DEFAULT_BLOCK_SIZES, name, 384)

    def apply(q, k, v):
        return FlashAttention.apply(q, k, v, False, None, None, 0.25, None, None, None)

    assert_like_pytorch(*heads(8, 512, trains=False), function=apply)


def test_only_the_bias_needs_a_gradient():
    assert_like_pytorch(*heads(128, 128, trains=False), randn(1, 2, 128, 128).requires_grad_())


def test_a_bias_that_hides_a_whole_block_of_keys_or_all_of_them():
    bias = torch.zeros(1, 2, 8, 1024)
    bias[..., :600] = bias[..., 3, :] = -math.inf
    assert_like_pytorch(*heads(8, 1024), bias)


@pytest.mark.parametrize(("queries", "keys"), [(0, 4), (4, 0)])
def test_empty(queries, keys):
    assert_like_pytorch(*heads(queries, keys))


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("name", ["function", "op"])
def test_in_a_residual_block(name, is_compiled):
    def block(x):
        kernel = flash_attention if name == "function" else torch.ops.xla.flash_attention
        return x + kernel(x, x[:, :, :50], x[:, :, :50])

    torch._dynamo.reset()
    x = (randn(1, 2, 100, 16) / 2).requires_grad_()
    run = torch.compile(block, backend="openxla", fullgraph=True) if is_compiled else block
    expected = with_gradients(x + attend(x, x[:, :, :50], x[:, :, :50], scale=1.0), [x])
    assert_same(with_gradients(run(*(inputs := on_xla(x))), inputs), expected)


@pytest.mark.slow
def test_sharded():
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        from pallas.test_flash_attention import *
        torch_xla.runtime.use_spmd()
        mesh = spmd.Mesh(range(4), (2, 2), ("data", "model"))
        for batch, spec in [
            (2, ("data", "model", None, None)),
            (2, ("data", None, "model", None)),
            (3, (("data", "model"), None, None, None)),
        ]:
            def sharded(*qkv):
                for each in qkv:
                    spmd.mark_sharding(each, mesh, spec)
                return flash_attention(*qkv, sm_scale=0.25, partition_spec=spec, mesh=mesh)
            inputs = [randn(batch, 2, n, 16).requires_grad_() for n in (256, 200, 200)]
            assert_like_pytorch(*inputs, function=sharded)
        """,
        CPU_NUM_DEVICES="4",
        path=jax.__path__[0] + "/..",
    )


def graph(queries, keys, trains, **options):
    inputs = on_xla(*heads(queries, keys, trains))
    output = attend(*inputs, **options)
    return [output, *(torch.autograd.grad(output, inputs, output) if trains else ())]


@pytest.mark.parametrize(
    ("queries", "keys", "trains", "causal"),
    [
        (128, 128, True, False),
        (1024, 512, True, True),
        (600, 100, False, False),
        (600, 600, False, True),
    ],
)
def test_lengths_that_were_right_keep_stocks_graph(queries, keys, trains, causal, monkeypatch):
    lower = jax.stages.Traced.lower
    monkeypatch.setattr(
        jax.stages.Traced, "lower", lambda self, **_: lower(self, lowering_platforms=("tpu",))
    )
    with for_a_tpu():
        ours = instructions(*graph(queries, keys, trains, causal=causal))
    with disabled():
        assert ours == instructions(*graph(queries, keys, trains, causal=causal))
    assert [op for _, op in ours].count("custom-call") == (3 if trains else 1)


def test_padding_builds_no_array_of_queries_by_keys():
    with for_a_tpu():
        text = hlo(*graph(1100, 1100, trains=True))
    assert "f32[1,2,2048,16]" in text and "f32[1,2,1536,16]" in text
    assert "2048,1536" not in text and "1100,1100" not in text


def test_the_shape_rule():
    def shapes():
        q, k = (torch.zeros(1, 2, n, 16, dtype=torch.bfloat16, device="xla") for n in (8, 128))
        results = fa_custom_forward(
            q, k, k, False, None, None, 1.0, None, "None", "None", [True] * 3
        )
        return [each if each is None else (each.shape, each.dtype) for each in results]

    with FakeTensorMode():
        fake = shapes()
    assert fake == shapes()


@pytest.mark.parametrize(
    ("call", "message"),
    table("""
        q[0, 0], k, k
            expected `q` to be [batch, heads, queries, head_dim], got f32[4,8].
        q, k[..., :2], k
            expected `k` f32[1,2,6,2] and `q` f32[1,2,4,8] to agree in head_dim, got 2 and 8.
        q, k, k[:, :, 1:]
            expected `v` f32[1,2,5,8] and `k` f32[1,2,6,8] to agree in keys, got 5 and 6.
        q, k.cpu(), k
            expected `k` to be on the xla device, got f32[1,2,6,8] on cpu.
        q, k, None
            expected `v` to be a tensor, got NoneType.
        q.int(), k, k
            expected `q` to have a floating-point dtype, got s32[1,2,4,8].
        q, k, k, q_segment_ids=q[0, :1, :, 0]
            expected both `q_segment_ids` and `kv_segment_ids`, or neither.
        q, k, k, False, q[0, :1, :, 0], q[0, :1, :, 0]
            expected `kv_segment_ids` f32[1,4] and `k` f32[1,2,6,8] to agree in keys, got 4 and 6.
        q, k, k, ab=q
            expected `ab` f32[1,2,4,8] and `k` f32[1,2,6,8] to agree in keys, got 8 and 6.
        q, k, k, ab=q[..., :6] > 0
            expected `ab` to be a bias and not a mask, got pred[1,2,4,6].
        q, k, k, partition_spec=(None,) * 4
            expected a `mesh` or a global mesh with `partition_spec`.
    """),
)
def test_bad_arguments(call, message):
    names = dict(zip("qk", on_xla(randn(1, 2, 4, 8), randn(1, 2, 6, 8)), strict=True))
    error = error_of(eval, f"flash_attention({call})", names | globals())
    assert str(error) == f"flash_attention(): {message}"
    torch_xla.sync()
