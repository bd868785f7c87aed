"""torch_xla's kernels for a paged cache, for groups and for quantized weights."""

import jax
import pytest
import torch
from support import assert_same, error_of, run_script, table
from torch_xla.experimental import custom_kernel, xla_quantized_matmul  # noqa: F401

from .common import for_a_tpu, hlo, ints, needs_pinned_jax, on_xla, randn, with_gradients

NO_GRADIENT = (
    "(): expected no backward through this kernel, which has no gradient. Detach its inputs."
)


def cache():
    """The kernels round keys and values to bf16."""
    keys, values = randn(2, 2, 32, 16, 128, dtype=torch.bfloat16).float()
    return keys, values, ints(40, 200), torch.randperm(32).view(2, 16).int()


@pytest.mark.parametrize("megacore_mode", [None, "batch"])
def test_paged_attention(megacore_mode):
    q, pages = randn(2, 4, 128) / 8, cache()
    expected = custom_kernel._multi_queries_paged_attention_nonkernel(
        q[:, None], *pages, ints(1, 1)
    )
    (q_on_xla,) = on_xla(q.requires_grad_())
    actual = torch.ops.xla.paged_attention(q_on_xla, *on_xla(*pages), 4, megacore_mode)
    assert_same(actual, expected[:, 0])
    assert str(error_of(actual.sum().backward)) == f"paged_attention{NO_GRADIENT}"


@needs_pinned_jax
def test_multi_queries_paged_attention():
    inputs = randn(2, 16, 4, 128) / 8, *cache(), ints(16, 16)
    expected = custom_kernel.multi_queries_paged_attention(*inputs, 8, 8, use_kernel=False)
    actual = custom_kernel.multi_queries_paged_attention(*on_xla(*inputs), 8, 8)
    assert_same(actual, expected, at_least=1e-2)


def ragged(dtype):
    q, pages = randn(32, 4, 128, dtype=dtype) / 8, randn(32, 16, 4, 128, dtype=dtype)
    return q, pages, *cache()[2:], ints(0, 10, 32), ints(2)


@needs_pinned_jax
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.bfloat16, {}),
        (torch.float32, {"num_kv_pages_per_block": 4, "num_queries_per_block": 8}),
    ],
)
def test_ragged_paged_attention(dtype, options):
    inputs = ragged(dtype)
    expected = custom_kernel.ragged_paged_attention(*inputs, use_kernel=False)
    assert_same(custom_kernel.ragged_paged_attention(*on_xla(*inputs), **options), expected)


def test_a_kernel_for_another_version_of_jax(monkeypatch):
    monkeypatch.delattr(jax._src.dtypes, "bit_width", raising=False)
    inputs = on_xla(*ragged(torch.float16))
    assert str(error_of(custom_kernel.ragged_paged_attention, *inputs)) == (
        "trace_pallas(): expected JAX 0.7.1, for which torch_xla's kernel was written, got "
        f"{jax.__version__}: module 'jax._src.dtypes' has no attribute 'bit_width'."
    )


@pytest.mark.parametrize(
    ("interface", "dtype", "is_transposed"),
    [
        ("function", torch.float32, False),
        ("op", torch.bfloat16, True),
        ("compiled", torch.float32, True),
    ],
)
def test_gmm_and_its_gradients(interface, dtype, is_transposed):
    sizes = [100, 0, 150]  # The last six rows are in no group.
    lhs, rhs = randn(256, 32, dtype=dtype) / 4, randn(3, 32, 16, dtype=dtype) / 4
    expected = lhs.requires_grad_(), (rhs.mT.clone() if is_transposed else rhs).requires_grad_()
    weights = expected[1].mT if is_transposed else expected[1]
    product = torch.cat([a @ b for a, b in zip(lhs[:250].split(sizes), weights, strict=True)])
    gmm = custom_kernel.gmm if interface == "function" else torch.ops.xla.gmm
    if interface == "compiled":
        gmm = torch.compile(lambda *args: torch.ops.xla.gmm(*args), backend="openxla")
    inputs = on_xla(*expected, ints(*sizes))
    actual = gmm(*inputs, None, None, is_transposed)[:250]
    assert_same(with_gradients(actual, inputs), with_gradients(product, expected))


def test_gmm_for_a_tpu_and_its_shape_rule():
    inputs = randn(128, 128, dtype=torch.bfloat16), randn(2, 128, 256).bfloat16(), ints(1, 127)
    with for_a_tpu():
        real = torch.ops.xla.gmm(*on_xla(*inputs))
    assert hlo(real).count('target="tpu_custom_call"') == 1
    fake = torch.ops.xla.gmm(*(each.to("meta") for each in inputs))
    assert (fake.shape, fake.dtype) == (real.shape, real.dtype) == ((128, 256), torch.bfloat16)


def test_tgmm():
    lhs, rhs = randn(16, 128), randn(128, 8)
    actual = custom_kernel.tgmm(*on_xla(lhs.requires_grad_(), rhs, ints(28, 100)))
    assert_same(actual, torch.stack([lhs[:, :28] @ rhs[:28], lhs[:, 28:] @ rhs[28:]]))
    assert str(error_of(actual.sum().backward)) == f"tgmm{NO_GRADIENT}"


def quantized():
    return randn(5, 200), torch.randint(-8, 8, (30, 200), dtype=torch.int8), torch.rand(30) / 8


@pytest.mark.parametrize("blocks", [(), pytest.param((8, 128, 128), marks=needs_pinned_jax)])
def test_quantized_matmul_int8(blocks):
    x, w, scale = quantized()
    actual = torch.ops.xla.quantized_matmul_int8(*on_xla(x, w, scale), None, None, False, *blocks)
    assert_same(actual, x @ w.float().T * scale)


def test_int4_weights():
    x, w, scale = quantized()
    actual = torch.ops.xla.quantized_matmul(*on_xla(x, w, scale), int4_weight=True)
    assert_same(actual, x @ w.float().T * scale)
    with for_a_tpu():
        assert "s4[30,200]" in hlo(
            torch.ops.xla.quantized_matmul(*on_xla(x, w, scale), None, -1, True)
        )


def test_a_quantized_product_has_a_gradient_unless_it_rounds_its_input():
    x, w, scale = quantized()
    inputs = on_xla(x.requires_grad_(), w, scale.requires_grad_())
    expected = with_gradients(x @ w.float().T * scale, [x, scale])
    assert_same(with_gradients(torch.ops.xla.quantized_matmul(*inputs), inputs), expected)
    rounded = torch.ops.xla.quantized_matmul(*inputs, quantize_activation=True)
    assert str(error_of(rounded.sum().backward)) == f"quantized_matmul{NO_GRADIENT}"


@pytest.mark.slow
def test_splash_attention():
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        from torch_xla.experimental.splash_attention import SplashAttentionConfig, splash_attention
        from pallas.test_flash_attention import *
        torch_xla.runtime.use_spmd()
        config = SplashAttentionConfig(mesh=str(spmd.Mesh(range(2), (2, 1), ("data", "fsdp"))))
        def splash(*qkv, causal, scale):
            return splash_attention(*qkv, config.to_json())
        inputs = [(randn(2, 2, 128, 16) / 2).requires_grad_() for _ in range(3)]
        assert_like_pytorch(*inputs, function=splash, causal=True, scale=1.0)
        """,
        CPU_NUM_DEVICES="2",
        JAX_NUM_CPU_DEVICES="2",
        path=jax.__path__[0] + "/..",
    )


@pytest.mark.parametrize(
    ("call", "message"),
    table("""
        paged_attention(T(2, 4, 8), T(2, 3, 4, 8), T(2, 3, 4, 8), I(2).long(), I(2, 1), 1)
            paged_attention(): expected `lengths` to have the dtype int32, got s64[2].
        paged_attention(T(2, 4, 8), T(2, 3, 4, 8), T(2, 5, 4, 8), I(2), I(2, 1), 1)
            paged_attention(): expected `v_pages` f32[2,5,4,8] and `k_pages` f32[2,3,4,8] to agree
            in pages, got 5 and 3.
        multi_queries_paged_attention(T(2, 1, 4, 8), *T(2, 2, 3, 4, 8), I(2), I(2, 1), I(3), 1, 1)
            multi_queries_paged_attention(): expected `effective_q_lens` s32[3] and `q`
            f32[2,1,4,8] to agree in batch, got 3 and 2.
        ragged_paged_attention(T(2, 4, 8), T(3, 4, 2, 8), I(2), I(2, 1), I(3), 2)
            ragged_paged_attention(): expected `num_seqs` to be a tensor, got int.
        gmm(T(4, 8), T(2, 7, 3), I(2))
            gmm(): expected `rhs` f32[2,7,3] and `lhs` f32[4,8] to agree in k, got 7 and 8.
        gmm(T(6, 8), T(2, 8, 3), I(2), (4, 8, 3))
            gmm(): expected m to be a positive multiple of `tiling[0]`, got 6 and 4.
        tgmm(T(8, 4), T(5, 3), I(2))
            tgmm(): expected `rhs` f32[5,3] and `lhs` f32[8,4] to agree in m, got 5 and 4.
        quantized_matmul_int8(T(2, 8), I(3, 8), T(3), zero_point=T(3))
            quantized_matmul_int8(): expected no `zero_point` and no `quant_block_size`, which the
            kernel does not support.
    """),
)
def test_bad_arguments(call, message):
    names = {"T": lambda *shape: randn(*shape).to("xla")}
    names["I"] = lambda *shape: torch.ones(shape, dtype=torch.int32).to("xla")
    assert str(error_of(eval, call, vars(custom_kernel) | names)) == message
