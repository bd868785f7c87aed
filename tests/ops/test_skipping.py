"""TORCH_XLA_STATUS_SKIP."""

from support import python, run_script


def test_the_named_ops_are_stocks_and_the_rest_stay_ours():
    output = run_script(
        """
        import torch, torch.nn.functional as F, torch_xla_status
        from torch_xla.debug import metrics
        for _ in range(2):
            metrics.clear_counters()
            x = torch.tensor([-3.0]).to("xla").requires_grad_()
            F.elu(x).backward()
            x.hypot(x), x.logaddexp(x)
            too_wide = F.avg_pool2d(x.view(1, 1, 1), 2)
            print(x.grad.tolist(), metrics.executed_fallback_ops(), too_wide.numel())
            print(len(torch.arange(0, 1, 0.1, device="xla")))
            with torch_xla_status.disabled():
                pass
        """,
        TORCH_XLA_STATUS_SKIP="hypot, elu,avg_pool2d,",
    )
    assert output == "[-2.0] ['aten::hypot'] 0\n10\n" * 2


def test_an_unknown_name():
    result = python("-c", "import torch_xla_status", TORCH_XLA_STATUS_SKIP="sort,hypo")
    assert result.stderr.endswith(
        "ValueError: TORCH_XLA_STATUS_SKIP: expected the names of ops that the extension handles, "
        "got `hypo`. Did you mean `hypot`?\n"
    )


def test_doctor_shows_the_list():
    result = python("-m", "torch_xla_status", "doctor", TORCH_XLA_STATUS_SKIP="sort,hypot,roll")
    assert result.returncode == 0 and "left to stock: hypot, roll, sort\n" in result.stdout
