"""Logical dtypes and dynamic shapes, where they are not what the device holds."""

from support import run_script


def test_32_bit_longs():
    run_script(
        """
        import torch, torch_xla_status
        from support import assert_matches_cpu, evaluate
        assert evaluate("V([1.0, 3, 2]).argmax().float()", "xla").item() == 1
        for expression in [
            "V([3, 4]).int().cumsum(0), T(2, 3).count_nonzero(), V([3, 4]).erf()",
            "torch.where(T(2) > 0, V([3, 4]), T(2)), V([1, 4]).sqrt()",
            "V([2**24 + 1]) // 3, T(2, 3).max(1)[1] // 2",
            "T(4).topk(2)[1] // V([1, 2]), V([-5]) >> 1",
            "T(5).masked_scatter(T(5) > 0, T(5, 5))",
            "F.max_pool2d(T(1, 4, 4), 2, return_indices=True)[1].float()",
            "grad(lambda x: F.max_pool2d(x, 2), T(1, 4, 4))",
        ]:
            assert_matches_cpu(expression)
        """,
        XLA_USE_32BIT_LONG="1",
    )


def test_floats_held_as_bf16():
    run_script(
        """
        import torch, torch_xla_status
        from support import assert_matches_cpu, assert_same, data, evaluate
        from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call
        for dtype in (torch.bfloat16, torch.float32, torch.float64):
            x = data(2, dtype=dtype)
            assert_same(stablehlo_custom_call([x.to("xla")], "Sharding", [[2]], [dtype]), x)
            assert_matches_cpu(f"F.max_pool2d(T(1, 4, 4, dtype={dtype}), 2, return_indices=True)")
            assert_matches_cpu(f"T(4, dtype={dtype}).relu().max(0), T(4, dtype={dtype}) // 2")
        assert evaluate("torch.fft.rfft(V([1.0, 2, 3, 2]))", "xla").shape == (3,)
        linear = "F.linear(T(2, 3), T(4, 3), T(4){})"
        mixed = evaluate(linear.format(".bfloat16()"), "xla")
        assert_same(mixed.float(), evaluate(linear.format(""), "cpu"), at_least=0.03)
        """,
        XLA_USE_BF16="1",
    )


def test_bf16_mode_does_not_round_the_constants_of_a_computation():
    run_script(
        """
        import torch_xla_status
        from support import assert_same, evaluate
        for expression in [
            "V([-3.0, -1.0, 0.5]).polygamma(1).clamp(max=2**40).log2()",
            "V([3.0, 40.0, 101.0]).sinc() * 1000",
        ]:
            assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"), at_least=0.01)
        """,
        XLA_USE_BF16="1",
    )


def test_dynamic_shapes_pass_the_checks():
    run_script(
        """
        import torch, torch.nn.functional as F, torch_xla_status
        found = torch.tensor([[0, 1, 1], [0, 0, 1]]).to("xla").nonzero().float()
        ones = torch.ones(3, 2).to("xla")
        assert F.linear(found, ones, ones[:, 0]).dim() == 2
        assert found[torch.tensor([0]).to("xla")].tolist() == [[0, 1]]
        """,
        XLA_EXPERIMENTAL="nonzero",
    )
