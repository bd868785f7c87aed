"""StableHLO is exported for other compilers."""

import re

import pytest
import torch
import torch.nn.functional as F
import torch_xla.core.xla_model as xm
from runtime.test_modes import network
from support import data, run_script
from torch_xla.experimental.mark_pattern_utils import StableHLOCompositeBuilder
from torch_xla.stablehlo import exported_program_to_stablehlo

import torch_xla_status


def export(function, x, **options):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return exported_program_to_stablehlo(torch.export.export(Module(), (x,), **options))


def ops_of(program):
    return re.findall(r"stablehlo\.\w+|call @", program.get_stablehlo_text())


def as_composite(x):
    builder = StableHLOCompositeBuilder("test.pool")
    return builder.mark_outputs(F.max_pool2d(F.avg_pool2d(builder.mark_inputs(x), 5), 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool1d(x[0], 2),
        lambda x: F.max_pool3d(x, 2),
        lambda x: F.avg_pool2d(x, 5),
        lambda x: F.adaptive_avg_pool2d(x, 2),
        lambda x: F.adaptive_max_pool2d(x, 4),
        as_composite,
    ],
)
def test_stocks_form_is_kept(function):
    x = data(1, 2, 16, 16)
    ours = export(function, x)
    with torch_xla_status.disabled():
        assert ops_of(ours) == ops_of(export(function, x))


@pytest.mark.parametrize(
    "function", [network, lambda x: F.max_pool3d(x, 3, 2, 1, return_indices=True)[1]]
)
def test_what_stock_gets_wrong_is_ours(function):
    x = data(4, 2, 4, 8, 8)
    torch.testing.assert_close(export(function, x)(x).cpu(), function(x))


def test_a_composite_outside_an_export_leaves_nothing_in_main():
    builder = StableHLOCompositeBuilder("test.op")
    pooled = F.max_pool2d(builder.mark_inputs(data(1, 1, 4, 4).to("xla")), 2)
    main = xm.get_stablehlo([builder.mark_outputs(pooled)]).split("func.func")[1]
    assert re.findall(r"stablehlo\.\w+|call @", main) == ["stablehlo.composite"]


def test_an_op_that_falls_back_on_stock_is_exported():
    def warp(x):
        grid = F.interpolate(x, 3, mode="bicubic").permute(0, 2, 3, 1) / 99
        return F.unfold(F.grid_sample(x, grid, align_corners=False), 2)

    x = data(1, 2, 16, 16)
    program = export(warp, x)
    torch.testing.assert_close(program(x).cpu(), warp(x), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(program(-x).cpu(), warp(-x), rtol=1e-4, atol=1e-3)


def test_a_dynamic_batch():
    run_script(
        """
        import torch, torch.nn.functional as F, torch_xla_status
        from support import data, error_of
        from ops.test_export import export
        x, batch = data(4, 2, 8, 8), {"dynamic_shapes": ({0: torch.export.Dim("batch")},)}
        for pool in [
            lambda x: F.avg_pool2d(x, 5),
            lambda x: F.avg_pool2d(x, 5, divisor_override=2),
            lambda x: F.adaptive_avg_pool2d(x, 2),
        ]:
            assert "?x2x8x8" in export(pool, x, **batch).get_stablehlo_text()
        scaled = export(lambda x: F.avg_pool2d(x, 2, divisor_override=8), x, **batch)
        assert "5.000000e-01" in scaled.get_stablehlo_text()
        error = error_of(export, lambda x: F.avg_pool2d(x, 3, 2, 0, True, True, 2), x, **batch)
        assert error.message == (
            "avg_pool2d(): expected no `divisor_override` with `ceil_mode` on a dynamic shape."
        )
        """,
        EXPERIMENTAL_XLA_UNBOUNDED_DYNAMISM="1",
    )
