"""Devices that do not exist or differ, and torch_xla's own autocast, optimizers and exports."""

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import assert_same, data, error_of, evaluate, run_script, table
from torch import nn
from torch_xla import stablehlo
from torch_xla.amp import syncfree


@pytest.mark.parametrize(
    ("call", "message"),
    table("""
        torch.ones(2).to("xla:5")
            to(): expected a device index in range [0, 0], got xla:5.
        xm.xla_device_hw("xla:1")
            xla_device_hw(): expected a device index in range [0, 0], got xla:1.
        xm.xla_device_kind("cpu")
            xla_device_kind(): expected an xla device, got cpu.
        xm.get_memory_info()
            get_memory_info(): expected a device that reports its memory, got platform CPU.
    """),
)
def test_a_bad_question(call, message):
    assert str(error_of(evaluate, call, "xla", xm=xm, torch_xla=torch_xla)) == message


def test_two_devices():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import error_of
        one, other = (torch.arange(2.0).to(f"xla:{i}") for i in (1, 2))
        print(error_of(torch.add, one, other * 2))
        print((one + other.to("xla:1") + torch.ones(2, device="xla:3")).tolist())
        print(other.copy_(one + 1).tolist(), one.fill_(other[1]).tolist())
        """,
        CPU_NUM_DEVICES="4",
    )
    assert output.splitlines() == [
        "add(): expected all tensors to be on one device, got one on xla:1 and f32[2] on xla:2.",
        "[1.0, 3.0]",
        "[1.0, 2.0] [2.0, 2.0]",
    ]


def test_autocast():
    x = data(2, 2).to("xla")
    with torch_xla.amp.autocast(torch_xla.device()):
        assert (x @ x).dtype == torch.bfloat16
        with torch_xla.amp.autocast("xla", enabled=False):
            assert (x @ x).dtype == torch.float32


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adam", {"weight_decay": 0.5, "decoupled_weight_decay": True}),
        ("AdamW", {"amsgrad": True}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.5, "maximize": True}),
    ],
)
def test_a_sync_free_optimizer(name, options, dtype):
    def trained(device):
        weights = [data(n, dtype=dtype).to(device).requires_grad_() for n in (3, 4)]
        groups = [{"params": weights[:1]}, {"params": weights[1:], "decoupled_weight_decay": False}]
        optimizer = getattr(torch.optim if device == "cpu" else syncfree, name)
        optimizer = optimizer(groups if name == "Adam" else weights, 0.1, **options)
        for step in range(4):
            for each in weights:
                each.grad = (each.detach() + step).cos()
            if device == "xla":
                optimizer.step(found_inf=torch.tensor(float(step == 1)).to(device))
            elif step != 1:
                optimizer.step()
        return weights

    assert_same(trained("xla"), trained("cpu"), at_least=1e-5)


@pytest.mark.parametrize("flag", [torch.bool, torch.int64, torch.bfloat16])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sync_free_adam_with_a_flag_of_any_dtype(dtype, flag):
    def trained(device, optimizer, **options):
        weight = data(3, dtype=dtype).to(device).requires_grad_()
        optimizer = optimizer([weight], 0.1)
        for step in range(3):
            weight.grad = (weight.detach() + step).cos()
            optimizer.step(**options)
        return [weight, optimizer.state[weight]["step"]]

    actual = trained("xla", syncfree.Adam, found_inf=torch.zeros((), dtype=flag).to("xla"))
    assert_same(actual, trained("cpu", torch.optim.Adam), at_least=1e-5)


def exported(module, *args, **options):
    return stablehlo.exported_program_to_stablehlo(torch.export.export(module, args, **options))


def test_an_export_in_bf16(tmp_path):
    module, ids = nn.Embedding(5, 3).bfloat16(), torch.tensor([1, 4])
    exported(module, ids).save(tmp_path)
    assert stablehlo.StableHLOGraphModule.load(tmp_path)(ids).equal(module(ids))


def test_an_exported_program_takes_what_stock_reads_rightly():
    module, mask = nn.Flatten(0), torch.tensor([[True, False], [False, True]])
    assert exported(module, mask.byte())(mask).tolist() == [1, 0, 0, 1]
    assert exported(module, data(2, 4))(data(8)).equal(data(8))


@pytest.mark.parametrize(
    ("bad", "shown"), [(data(2, 4).int(), "s32[2,4]"), (data(4, 2), "f32[4,2]")]
)
def test_an_exported_program_checks_its_arguments(bad, shown):
    assert str(error_of(exported(nn.Linear(4, 1), data(2, 4)), bad)) == (
        f"StableHLOGraphModule(): expected argument 0 to be f32[2,4], as it was exported, "
        f"got {shown}."
    )


@pytest.mark.parametrize(
    ("name", "function"),
    [("roll", lambda x: x.roll(1, 2)), ("max_pool2d", lambda x: F.max_pool2d(x, 2))],
)
def test_a_dynamic_batch_that_cannot_be_exported(name, function):
    module = type("Module", (nn.Module,), {"forward": lambda self, x: function(x)})()
    error = error_of(
        exported, module, data(3, 2, 4, 4), dynamic_shapes=[{0: torch.export.Dim("n")}]
    )
    assert str(error) == (
        f"exported_program_to_stablehlo(): expected static shapes for `{name}`, which torch_xla "
        "cannot export with a dynamic dimension. Export a program for each size."
    )
    assert_same(data(2).to("xla") * 3, data(2) * 3)
