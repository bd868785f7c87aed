import inspect
import re
import weakref

import pytest
import torch
import torch_xla
from support import assert_same, data, error_of, run_script
from torch_xla.debug import metrics
from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call

import torch_xla_status
from torch_xla_status import StatusCode
from torch_xla_status._custom_calls.emitting import build_custom_call

XLAC = torch_xla._XLAC
F32, S32 = torch.float32, torch.int32


def call(tpu=False, **changes):
    arguments = {
        "inputs": [data(2, 3).to("xla")],
        "target": "op",
        "shapes": [[2, 3]],
        "dtypes": [F32],
        "has_side_effect": False,
        "config": "",
        "api_version": 0,
        "attributes": {},
    }
    values = list((arguments | changes).values())
    return XLAC._xla_tpu_custom_call(*values[:4]) if tpu else XLAC._xla_custom_call(*values)


def top_k(x, k):
    return stablehlo_custom_call([x], "TopK", [[len(x), k]] * 2, [F32, S32])


def check_top_k(run=top_k):
    for k in (2, 3):
        values, indices = data(4, 5).topk(k)
        assert_same(run(data(4, 5).to("xla"), k), (values, indices.int()))


@pytest.mark.parametrize("tpu", [False, True])
@pytest.mark.parametrize(
    ("changes", "builtin", "message"),
    [
        ({"inputs": []}, RuntimeError, "expected at least 1 input tensor."),
        (
            {"shapes": [[1], [1]]},
            RuntimeError,
            "expected the given output shapes (size=2) to be of the same size as the given output "
            "dtypes (size=1).",
        ),
        ({"shapes": [], "dtypes": []}, RuntimeError, "expected at least 1 output."),
        (
            {"inputs": [torch.ones(2)]},
            RuntimeError,
            "expected `inputs[0]` to be on the xla device, got f32[2] on cpu.",
        ),
        ({"inputs": [None]}, TypeError, "expected `inputs[0]` to be a tensor, got None."),
        (
            {"shapes": [[-1]]},
            RuntimeError,
            "expected output 0 to have no negative size, got f32[-1].",
        ),
        (
            {"shapes": [[2**62]]},
            RuntimeError,
            f"expected output 0 to take less than 2^63 bytes, got f32[{2**62}].",
        ),
        (
            {"shapes": [2]},
            TypeError,
            "expected `output_shapes[0]` to be a list of 64-bit integers, got 2.",
        ),
        (
            {"dtypes": ["float32"]},
            TypeError,
            "expected `output_dtypes[0]` to be a torch.dtype, got 'float32'.",
        ),
        (
            {"dtypes": [torch.qint8]},
            RuntimeError,
            "expected output 0 to have a dtype that XLA supports, got torch.qint8.",
        ),
    ],
)
def test_bad_operands(tpu, changes, builtin, message):
    error = error_of(call, tpu, **changes)
    assert isinstance(error, builtin)
    assert str(error) == ("tpu_custom_call(): " if tpu else "custom_call(op): ") + message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": ""}, "custom_call(): expected a non-empty target."),
        ({"target": "", "tpu": True}, "tpu_custom_call(): expected a non-empty payload."),
        (
            {"target": "$x"},
            "custom_call($x): expected a target that does not start with `$`, which XLA reserves.",
        ),
        (
            {"api_version": 5},
            "custom_call(op): expected `api_version` to be in range [0, 4], got 5.",
        ),
        (
            {"target": "TopK"},
            "custom_call(TopK): expected the outputs (f32[2,3], s32[2,3]) for the input f32[2,3], "
            "got (f32[2,3]).",
        ),
        (
            {"target": "TopK", "shapes": [[2, 4]]},
            "custom_call(TopK): expected k, the last size of the outputs, to be at most 3 for the "
            "input f32[2,3], got 4.",
        ),
        (
            {"target": "Sharding", "shapes": [[7]]},
            "custom_call(Sharding): expected the outputs (f32[2,3]) for the input f32[2,3], "
            "got (f32[7]).",
        ),
        (
            {"target": "Qr"},
            "custom_call(Qr): expected the outputs (f32[2,3], f32[2]) for the input f32[2,3], "
            "got (f32[2,3]).",
        ),
        ({"target": "Eigh"}, "custom_call(Eigh): expected square matrices, got f32[2,3]."),
    ],
)
def test_bad_target(changes, message):
    assert str(error_of(call, **changes)) == message


def test_qr_and_eigh_run():
    x = data(3, 3) @ data(3, 3).T
    operands = {"inputs": [x.to("xla")], "shapes": [[3, 3], [3]], "dtypes": [F32, F32]}
    assert_same(call(target="Qr", **operands)[0].triu().abs(), torch.linalg.qr(x).R.abs())
    eigenvalues = call(target="Eigh", config="1,1,15,1e-6", **operands)[1]
    assert_same(eigenvalues, torch.linalg.eigvalsh(x))
    assert str(error_of(call, target="Eigh", **operands)) == (
        'custom_call(Eigh): expected `backend_config` to be "lower,sort_eigenvalues,max_iter,tol", '
        'such as "1,1,15,1e-6", got "".'
    )


def test_every_argument_counts_in_the_hash():
    changes = [{}, {"target": "other"}, {"shapes": [[3, 2]]}, {"dtypes": [S32]}]
    changes += [{**change, "tpu": True} for change in changes]
    changes += [{"has_side_effect": True}, {"config": b"\xff"}, {"api_version": 2}]
    changes += [{"attributes": {"a": "b"}}, {"attributes": {"ab": ""}}]
    hashes = [XLAC._get_graph_hash(call(**change)) for change in changes * 2]
    assert len(set(hashes)) == len(changes)


def test_lazy():
    check_top_k()
    metrics.clear_counters()
    check_top_k()
    assert not metrics.counter_value("UncachedCompile")


def test_eager(eager):
    check_top_k()
    assert error_of(call).code == StatusCode.NOT_FOUND


def test_compiled():
    @torch.library.custom_op("tests::top_k", mutates_args=())
    def op(x: torch.Tensor, k: int) -> list[torch.Tensor]:
        return top_k(x, k)

    op.register_fake(lambda x, k: [x.new_empty(len(x), k, dtype=dtype) for dtype in (F32, S32)])
    check_top_k(torch.compile(lambda x, k: op(x, k), backend="openxla"))


def test_sharding_marks_around_a_call():
    run_script(
        """
        import torch_xla, torch_xla_status, torch_xla.distributed.spmd as xs
        from support import assert_same, data
        from ffi.test_custom_call import check_top_k, top_k
        torch_xla.runtime.use_spmd()
        check_top_k()
        xs.set_global_mesh(xs.Mesh(range(4), (4,)))
        shard = xs.enable_manual_sharding(data(8, 5).to("xla"), (0, None)).global_tensor
        whole = xs.disable_manual_sharding(top_k(shard, 2)[0], (0, None), (8, 2)).global_tensor
        assert_same(whole, data(8, 5).topk(2).values)
        """,
        CPU_NUM_DEVICES="4",
    )


def test_processes_share_the_persistent_cache(tmp_path):
    code = f"""
        import torch_xla, torch_xla_status, ffi.test_custom_call as t
        torch_xla.runtime.initialize_cache({str(tmp_path)!r})
        print(t.XLAC._get_graph_hash(t.call(attributes=dict(a="1", b="2", c="3"))))
        t.check_top_k()
    """
    first, files = run_script(code), sorted(tmp_path.iterdir())
    assert run_script(code) == first
    assert sorted(tmp_path.iterdir()) == files


def test_export_keeps_the_call():
    def exported():
        outputs = call(has_side_effect=True, config='a"b', api_version=2, attributes={"k": "v"})
        text = torch_xla.core.xla_model.get_stablehlo(outputs)
        return re.findall(r"stablehlo.custom_call .*", text)

    with torch_xla_status.disabled():
        (stock,) = exported()
    assert exported() == [stock]


def test_repeated_inputs_and_unsigned_outputs():
    x, y = data(2).to("xla"), data(3).to("xla")
    (output,) = call(inputs=[x, y, x], dtypes=[torch.uint16])
    assert output.dtype == torch.uint16
    text = torch_xla.core.xla_model.get_stablehlo([output])
    assert re.search(r"custom_call @op.*\(tensor<2xf32>, tensor<3xf32>, tensor<2xf32>\)", text)


def test_an_unknown_target_with_a_json_config_does_not_end_the_process():
    y = stablehlo_custom_call([data(3).to("xla")], "absent", [[3]], [F32], False, '{"a": 1}', 4)
    assert error_of(torch_xla.sync).code == StatusCode.NOT_FOUND
    del y
    torch_xla.sync(wait=True)


@pytest.mark.parametrize("api_version", [0, 1, 2, 3, 4])
@pytest.mark.parametrize("trigger", [torch.Tensor.cpu, lambda _: torch_xla.sync()])
def test_an_unknown_target_loses_nothing(trigger, api_version):
    bystander = data(3).to("xla") * 2
    line = inspect.currentframe().f_lineno + 1
    y = stablehlo_custom_call([bystander], "absent", [[3]], [F32], False, "", api_version) + 1
    error = error_of(trigger, y)
    assert error.code == StatusCode.NOT_FOUND
    assert str(error) == (
        "custom_call(absent): expected a target that platform CPU can run, got `absent` from the "
        f'call at {__file__}:{line} (`y = stablehlo_custom_call([bystander], "absent", [[3]], '
        '[F32], False, "", api_version) + 1`). Register a kernel with torch_xla_status.ffi '
        "(api_version=4), or delete the tensors that depend on it; the others are intact."
    )
    assert_same(bystander, data(3) * 2)
    del y, error
    torch_xla.sync(wait=True)
    assert_same(bystander, data(3) * 2)


def test_a_reinterpreting_sharding_call_fails_before_it_runs():
    outputs = call(target="Sharding", shapes=[[3, 2]])
    assert error_of(outputs[0].cpu).op == "custom_call"


def test_a_call_that_leaves_the_cache_is_freed_with_no_garbage_collection():
    emit, _ = build_custom_call([data(2).to("xla")], True, b"kernel", [[2]], [F32])
    reference = weakref.ref(emit)
    del emit
    assert reference() is None
