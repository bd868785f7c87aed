import collections
import re
import runpy
import types
import typing
from pathlib import Path

import pytest
import torch
from support import evaluate, run_script

from torch_xla_status._C import Layer, checks, methods
from torch_xla_status._ops._core import TPU, Op, on, records
from torch_xla_status._ops._core.declared import declared
from torch_xla_status._ops._core.op import names_of
from torch_xla_status._ops._core.records import RECORDS, Record, record, record_of, table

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
    used |= {(True, each.when_changing.name) for each in table() if each.when_changing}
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
            "a composite op never reaches the backend; use Layer.ENTRY.",
        ),
        (
            aten.linear.default,
            {"layer": Layer.FUNCTIONAL, "corrections": [lambda op: None]},
            "corrections run only at the backend or the entry, on an op without a method.",
        ),
        (
            aten.tril.default,
            {"corrections": [lambda op, input, offset: None]},
            "`<lambda>` takes `offset`, but the op has input, diagonal.",
        ),
        (
            aten.sin.default,
            {"lowering": on(TPU, lambda input, *rest: None)},
            "`<lambda>` takes `rest`, but the op has input.",
        ),
        (
            aten.sin.default,
            {"values": lambda op: None},
            "`<lambda>` takes `op`, but the op has input.",
        ),
        (aten.sin.default, {}, "the table is in use; add the record in torch_xla_status/_ops."),
    ],
)
def test_a_bad_record(op, fields, message):
    with pytest.raises(ValueError) as caught:
        record(op, **fields)
    assert str(caught.value) == f"record of {op.name()}: {message}"


def unknown_parameters(table):
    """Returns each function's parameters that none of its ops has."""
    known = collections.defaultdict(set)
    for each in table:
        for function, names in each.functions():
            known[function] |= names
    return [
        (function.__name__, name)
        for function, names in known.items()
        for name in records.parameters_of(function).keys() - names
    ]


def test_a_default_does_not_hide_a_misspelt_parameter():
    def extreme(input, keepdims=False): ...

    wrong = Record(aten.amax.default, "amax", corrections=[declared(extreme)])
    assert unknown_parameters([*RECORDS.values(), wrong]) == [("extreme", "keepdims")]


def admits(hint, schema_type):
    """Whether an annotation allows for each kind of value that the schema's type does."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    members = typing.get_args(hint) if is_union else [hint]
    if isinstance(schema_type, torch.OptionalType):
        return type(None) in members and admits(hint, schema_type.getElementType())
    if isinstance(schema_type, torch.ListType):
        lists = [each for each in members if typing.get_origin(each) is list]
        return any(admits(typing.get_args(each)[0], schema_type.getElementType()) for each in lists)
    python_types = {
        "Tensor": [torch.Tensor],
        "number": [int, float],
        "int": [int],
        "SymInt": [int],
        "float": [float],
        "bool": [bool],
        "str": [str],
        "ScalarType": [torch.dtype],
        "Device": [torch.device],
        "Generator": [torch.Generator],
        "Layout": [torch.layout],
    }
    return any(each in members for each in python_types[str(schema_type)])


def test_op_functions_have_the_schemas_types_and_a_real_return_type():
    wrong, count = [], 0
    for each in RECORDS.values():
        schema = dict(zip(names_of(each.op), each.op._schema.arguments, strict=True))
        for function, _ in each.functions():
            hints = typing.get_type_hints(function)
            assert hints.pop("return") is not typing.Any and hints.get("op", Op) is Op
            for name in hints.keys() & schema.keys():
                count += 1
                if not admits(hints[name], schema[name].real_type):
                    wrong.append((each.op.name(), function.__name__, name))
    assert wrong == [] and count > 500


def test_no_op_file_or_builder_asks_for_the_device():
    package = Path(records.__file__).parents[2]
    files = [*package.glob("_ops/*.py"), *package.glob("_lowerings/**/*.py")]
    question = re.compile(r"hardware|device_type|is_spmd|current_target|current_export|\.target\b")
    assert len(files) > 50
    assert [file.name for file in files if question.search(file.read_text())] == []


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
