"""Valid calls that stock gets wrong."""

import pytest
import torch
import torch_xla
from support import assert_matches_cpu, assert_same, data, evaluate, lines, run_script

import torch_xla_status

WRONG_ON_STOCK = lines("""
T(2, 3, 5).amax(), T(2, 3).amin(keepdim=True), T(2, 3).mean(()), T(2, 3).sum(()), T(2, 3).var(())
[T(3, 5).norm(p) for p in (inf, -inf, 0)], V([[nan, 1.0], [inf, inf]]).norm(-inf, 1)
F.pdist(T(4, 3), inf), torch.cdist(T(2, 3), T(4, 5, 3), 1)
(T(32, 32).abs() / 1e3 + 0.5).bfloat16().sum(), (T(2, 32, 32).abs() * 8).half().mean((1, 2))
F.adaptive_avg_pool1d(T(1, 2, dtype=torch.complex64), 1)
V([True, True]).cumsum(0), V([200, 100]).byte().cumsum(0)
T(3, 5).count_nonzero(), T(3, 5).count_nonzero((0, 1)), T(3, 5).count_nonzero(-1)
T(2, 3, 5).diagonal(), T(4, 4, 4).diagonal(-2, 2, 0), grad(torch.diagonal, T(2, 3, 4))
T(3, 3, 2).diagonal_scatter(T(2, 3)), T(3, 4).diagonal_scatter(T(2), 1, 1, 0)
T(2, 3)[:, -8:], T(2, 3)[:, :-8], grad(lambda x: x[-9:2], T(3))
F.pad(T(1, 2, 4, 4), (-4, 5, 0, -1), "replicate")
F.embedding_bag(V([1, 4, 2, 5]), -T(6, 3).abs() - 1, V([0, 2, 2]), mode="max")
F.embedding_bag(V([1, 4, 2]), T(6, 3), V([0, 1, 3]), mode="max", include_last_offset=True)
torch.where(T(6) > 0, T(6, dtype=torch.long), T(6)), torch.xlogy(T(2), V(2.0).bfloat16())
torch.einsum("i,j->ij", T(3), T(4).double()), torch.einsum("i,j->ij", L(3) + 1, T(4))
T(2, 3, 5).clamp_min(T(3, 5)), L(3).clamp(T(2, 3), None), T(2, dtype=torch.long).erfc()
T(5).masked_scatter(T(5) > 0, T(5, 5)), T(2, 2).masked_scatter(V(True), T(5, 6))
torch.normal(T(), T(3) * 0)
torch._chunk_cat([T(2, 3), T(2, 2)], 0, 3)
torch.linalg.svdvals(T(2, 3, 4)), torch.linalg.pinv(T(2, 3, 2)), torch.svd(T(2, 1, 3, 2)).S
torch.linalg.inv_ex(T(2, 2, 2) + torch.eye(2).to(device) * 9)
T().amin(-1), T().max(0, True), T().softmax(0), T().topk(1), T().cummax(0), T().argmin(0)
T().gather(0, L(2)), T(2).gather(0, L()), T().scatter_add(0, L(), T()), T().index_select(0, L(1))
T(1).index_copy(0, L(1), T()), T().index_fill(0, L(1), 2.0)
T(5, 0, 5).cumsum(1), torch.linalg.svd(T(0, 3), False), T(2, 0, 0).logdet(), T(3).repeat(0)
F.nll_loss(T(3), V(2)), grad(lambda x: F.nll_loss(x, V(2), reduction="none"), T(3))
[F.interpolate(T(1, 2, 4, 5), scale_factor=s) for s in (0.6, 1.7)]
[F.interpolate(T(1, 2, 4, 5), scale_factor=s, mode="bilinear") for s in (0.6, 1.7)]
T(4).slice_scatter(L(2), 0, 0, 2), T(4).as_strided_scatter(T(2).double(), [2], [1])
torch.view_as_real_copy(T(2, 3).cfloat()).permute(2, 0, 1), F.pad(T(0, 2), (1, 1, 2, 0), value=3)
V([1, 1, nan, 2, nan, 0]).cummax(0), T(50, 3, 50).floor().cummax(-1), V([False, True]).cummax(0)
torch.linalg.slogdet(T(2, 3, 3), out=(T(2), T(2)))
T(1, 0, 5).resize_(1, 0, 5, 1), grad(lambda x: x.as_strided((0, 2), (2, 1)), T(3))
grad(torch.nn.BatchNorm2d(2).to(device).eval(), T(2, 2, 3, 3))
""")

RIGHT_ON_STOCK = lines("""
T(2, 3).amax(1) + T(2, 3).mean() + T(2, 3).norm(2, 1) + T(4).bfloat16().sum()
T(3, 3).diagonal() + T(6)[-3:] + T(3).cumsum(0) + T(3).clamp_min(T(3))
torch.where(T(6) > 0, T(6), T(6) * 2) @ torch.einsum("ab,b->a", T(6, 2), T(2))
F.interpolate(T(1, 2, 4, 4), scale_factor=2.0, mode="bilinear")
grad(lambda x: F.layer_norm(x, [3]).relu().softmax(1), T(2, 3))[0]
grad(lambda x: F.batch_norm(x, None, None, training=True), T(4, 3))[0]
""")


@pytest.mark.parametrize("expression", WRONG_ON_STOCK)
def test_matches_cpu(expression):
    assert_matches_cpu(expression)


@pytest.mark.parametrize("expression", WRONG_ON_STOCK[::3])
def test_matches_cpu_in_eager_mode(expression, eager):
    assert_matches_cpu(expression)


def test_matches_cpu_without_functionalization():
    run_script(
        """
        import test_corrections, torch, torch_xla_status
        torch.zeros(1).to("xla")
        for expression in test_corrections.WRONG_ON_STOCK:
            results = (test_corrections.evaluate(expression, d) for d in ("xla", "cpu"))
            test_corrections.assert_same(*results)
        """,
        XLA_DISABLE_FUNCTIONALIZATION="1",
    )


@pytest.mark.parametrize("expression", RIGHT_ON_STOCK)
def test_other_calls_build_the_graph_that_stock_builds(expression):
    def graph():
        return torch_xla._XLAC._get_graph_hash([evaluate(expression, "xla")])

    with torch_xla_status.disabled():
        stock = graph()
    assert graph() == graph() == stock


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
@pytest.mark.parametrize("norm", [torch.nn.LayerNorm(3), torch.nn.GroupNorm(1, 3)])
def test_norms_in_inference_mode_on_an_outside_tensor(norm, rank):
    x = data(*[3] * rank)
    expected, on_xla = norm.cpu()(x), x.to("xla")
    norm.to("xla")
    with torch.inference_mode():
        assert_same(norm(on_xla), expected)


def test_views_in_inference_mode_on_an_outside_tensor():
    x = data(2, 3)
    on_xla = x.to("xla")
    with torch.inference_mode():
        assert_same([on_xla.t(), on_xla[0], *on_xla.split(1)], [x.t(), x[0], *x.split(1)])
        assert (on_xla.t() + 1).is_inference()


def test_complex128_keeps_its_imaginary_part_on_the_way_to_the_host():
    z = torch.tensor([1 + 2j, 3 - 4j], dtype=torch.complex128)
    on_xla = z.to("xla")
    assert on_xla[1].item() == 3 - 4j
    assert torch.equal(torch.empty_like(z).copy_(on_xla), z)
    assert_same(torch.fft.fft(on_xla), torch.fft.fft(z))


def test_a_valid_call_that_stock_refuses_goes_to_the_cpu():
    assert_matches_cpu("T(3, dtype=torch.complex64).var()", fallbacks=["aten::var.correction"])
