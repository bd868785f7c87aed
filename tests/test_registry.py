from pathlib import Path

import pytest
import torch
from support import data, run_script

import torch_xla_status
from torch_xla_status import _C
from torch_xla_status._debug.rules import RULES
from torch_xla_status._ops import CORRECTIONS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_table_of_ops_is_current():
    table = run_script("import generate_ops; print(end=generate_ops.render())", path=str(DOCS))
    assert table == (DOCS / "ops.md").read_text()


def test_every_correction_and_rule_can_be_reached():
    assert {*CORRECTIONS, *RULES} - {name for name, _ in _C.registry()} == set()


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_kernel_that_the_user_registers_survives_a_switch():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("erfinv", lambda x: x + 1, "XLA", allow_override=True)
        with torch_xla_status.disabled():
            pass
        assert torch.equal(data(2).to("xla").erfinv().cpu(), data(2) + 1)
    with torch_xla_status.disabled():
        pass
