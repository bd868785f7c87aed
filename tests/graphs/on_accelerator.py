"""Run on the stand-in accelerator, by runtime/test_modes.py."""

import functools
import re

import pytest
import torch
import torch_xla
from support import evaluate
from torch_xla.debug import metrics

import torch_xla_status
from graphs import calls, generated, models
from graphs.reading import faults_of, read

pytestmark = pytest.mark.filterwarnings("ignore")

# What a right result cannot do without.
NEEDED = {
    "bernoulli": {"stored_bytes"},  # bf16 probabilities of any size need 32 random bits.
    "isin": {"stored_bytes"},  # The indices of a sort are wider than bf16 values.
    "linalg.inv_ex": {"loops"},  # `info` needs pivots. A program that drops it has no loop.
    "nn.functional.adaptive_max_pool3d": {"stored_bytes"},  # Indices are wider than bf16 too.
    "nn.functional.ctc_loss": {"stored_bytes"},  # A target can have more states than classes.
    "scatter": {"single_indices"},  # They are stock's, which fails on these samples' backward.
}


def traced(expression):
    """Returns the operands too."""
    operands = []

    def ones(*shape, dtype=torch.float32):
        operands.append(torch.ones(shape, dtype=dtype).to("xla"))
        return operands[-1]

    names = {"T": ones, "L": functools.partial(ones, dtype=torch.long), "bf16": torch.bfloat16}
    return evaluate(expression, "xla", **names), operands


def test_every_op_whose_graph_we_change_has_a_case():
    reached = set(generated.simplest_reaching())
    changing = [each.replace("NUMBER", "2") for each in calls.CHANGING]
    for expression in calls.POOLING + calls.OTHERS + changing:
        reached |= generated.ops_reached_by(functools.partial(traced, expression))
    for optimizer in torch.optim.Adam, torch.optim.AdamW, torch.optim.Adagrad, torch.optim.SGD:
        step = functools.partial(models.update, optimizer)
        reached |= generated.ops_reached_by(step)
        assert faults_of(step) == []
    transfers = {"aten::_copy_from", "aten::_copy_from_and_resize", "aten::_to_cpu"}
    assert generated.changed_ops() - reached == transfers


@pytest.mark.parametrize("name", sorted(set(generated.simplest_reaching().values())))
def test_enlarged_samples(name):
    info, faults = generated.OPS[name], []
    for dtype in generated.DTYPES:
        for inputs in generated.samples_of(info, dtype):
            torch_xla_status._C.forget_history()
            large = generated.enlarged(info, inputs)
            try:
                found = faults_of(functools.partial(generated.run, info, large, "xla"))
            except RuntimeError:  # A size that the meta kernel does not check is out of step.
                found = faults_of(functools.partial(generated.run, info, inputs, "xla"))
            faults.append({fault.partition(":")[0] for fault in found})
    assert faults
    assert set().union(*faults) == NEEDED.get(name, set())


@pytest.mark.parametrize("expression", calls.POOLING + calls.OTHERS)
def test_a_realistic_call(expression):
    call = functools.partial(traced, expression)
    assert not read(call)[0].falls_back
    assert faults_of(call, stock_crashes="_grouped_mm" in expression) == []


@pytest.mark.parametrize(("expression", "op"), calls.LEFT_TO_THE_CPU)
def test_a_call_with_too_many_indices_is_left_to_the_cpu(expression, op):
    metrics.clear_counters()
    traced(expression)
    assert metrics.executed_fallback_ops() == [op]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model", list(models.BATCHES))
def test_a_training_step(model, dtype):
    step = functools.partial(models.step, model, dtype)
    assert not read(step)[0].falls_back
    assert faults_of(step) == []


def test_the_reading_finds_each_fault():
    def dear():
        x, index = torch.ones(300, 300).to("xla"), torch.ones(1 << 17, dtype=torch.long).to("xla")
        if not torch_xla_status.is_enabled():
            return x + 1, index
        outer, looped = x.view(-1, 1) @ x[:1, :50], torch.linalg.inv_ex(x).info
        return x.long().cumsum(0), x.flatten()[index], outer.sum(), looped

    wide, *others = (fault.partition(":")[0] for fault in faults_of(dear))
    assert wide == "a 64-bit reduce-window"
    assert others == ["single_indices", "loops", "stored_bytes", "elements"]


@pytest.mark.parametrize("expression", calls.CHANGING)
def test_a_number_as_an_operand(expression):
    for n in range(3):
        torch_xla.sync()
        call = functools.partial(traced, expression.replace("NUMBER", str(n + 2)))
        demands, tensors = read(call)
        hlo = torch_xla._XLAC._get_xla_tensors_hlo(tensors)
        if n == 1:
            assert (demands.falls_back, demands.single_indices, demands.loops) == (False, 0, 0)
            assert not demands.wide_ops
            assert demands.elements <= 2 * max(tensor.numel() for tensor in tensors)
            at_first = re.sub(r"\.\d+", "", hlo)
        del tensors
    assert re.sub(r"\.\d+", "", hlo) == at_first
