import runpy
from pathlib import Path

import pytest
import torch
from support import evaluate, run_script

from torch_xla_status._C import Layer, checks, methods
from torch_xla_status._ops._core.records import record, record_of, table

DOCS = Path(__file__).parents[2] / "docs"
aten = torch.ops.aten


def test_the_table_of_ops_is_current():
    page = run_script("import generate_ops; print(end=generate_ops.render())", path=str(DOCS))
    assert page == (DOCS / "ops.md").read_text()


COMPOSITE_CALLS = {
    "adaptive_avg_pool1d": "aten.adaptive_avg_pool1d(T(1, 5), [2])",
    "adaptive_avg_pool2d": "aten.adaptive_avg_pool2d(T(1, 5, 5), [2, 2])",
    "adaptive_avg_pool3d": "aten.adaptive_avg_pool3d(T(1, 5, 5, 5), [2, 2, 2])",
    "adaptive_max_pool1d": "aten.adaptive_max_pool1d(T(1, 5), [2])",
    "avg_pool1d": "aten.avg_pool1d(T(1, 5), [2])",
    "linalg_inv": "aten.linalg_inv(T(2, 2))",
    "max_pool1d_with_indices": "aten.max_pool1d_with_indices(T(1, 5), [2])",
    "nll_loss_nd": "aten.nll_loss_nd(T(2, 3), L(2))",
}


def test_the_table_names_what_a_composite_op_runs_as():
    for op, inner in runpy.run_path(DOCS / "generate_ops.py")["BUILT_FROM"].items():
        with torch.autograd.profiler.profile() as profile:
            evaluate(COMPOSITE_CALLS[op], "xla")
        assert f"aten::{inner}" in {event.name for event in profile.function_events}


def test_every_exported_function_has_a_record():
    used = {(False, check.name) for each in table() for check in each.checks}
    used |= {(True, each.method.name) for each in table() if each.method}
    for is_method, exported in enumerate([checks, methods]):
        names = [name for name in dir(exported) if not name.startswith("__")]
        assert {(is_method, name) for name in names} - used == set()


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (aten.roll.default, {}, "the op has a record already."),
        (aten.sin.default, {"checks": [checks.bmm]}, "`bmm` takes 2 arguments, but the op has 1."),
        (
            aten.tril.default,
            {"checks": [checks.bmm]},
            "`bmm` takes `diagonal` as Tensor, but the op has int.",
        ),
        (
            aten.max_pool2d_with_indices.default,
            {"method": methods.max_pool2d},
            "`max_pool2d` gives 1 of the op's 2 results.",
        ),
        (aten.sin.default, {"checks": [methods.roll]}, "`roll` is a method, not a check."),
        (aten.sin.default, {"method": checks.bmm}, "`bmm` is a check, not a method."),
        (
            aten.linear.default,
            {},
            "a composite op never reaches the backend; meet it at its entry.",
        ),
        (
            aten.linear.default,
            {"layer": Layer.FUNCTIONAL, "corrections": [print]},
            "corrections run only at the backend or the entry, on an op without a method.",
        ),
        (aten.sin.default, {}, "the table is in use; add the record in torch_xla_status/_ops."),
    ],
)
def test_a_bad_record(op, fields, message):
    with pytest.raises(ValueError) as caught:
        record(op, **fields)
    assert str(caught.value) == f"record of {op.name()}: {message}"


@pytest.mark.parametrize("op", ["aten::sin", aten.sin])
def test_a_record_is_keyed_by_overload(op):
    with pytest.raises(TypeError) as caught:
        record(op)
    assert str(caught.value) == f"expected an overload such as aten.roll.default, got {op!r}"


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ("aten::_softmax", "softmax"),
        ("aten::__lshift__.Scalar", "__lshift__"),
        ("aten::select_copy.int", "select"),
        ("aten::index_copy", "index_copy"),
        ("aten::max_pool2d_with_indices", "max_pool2d"),
        ("aten::_linalg_svd", "linalg.svd"),
        ("aten::linalg_inv_ex", "linalg.inv"),
    ],
)
def test_display_name(op, name):
    assert record_of(op).name == name
