"""The user's own Pallas kernels, on the CPU device and lowered for a TPU."""

import functools
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
import torch
import torch_xla
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu
from support import assert_same, error_of, python, run_script
from torch_xla.debug import metrics
from torch_xla.experimental.custom_kernel import make_kernel_from_pallas, trace_pallas

from torch_xla_status import checked, compare, disabled

from .common import (
    for_a_tpu,
    hlo,
    instructions,
    ints,
    like_first,
    on_xla,
    randn,
    subtract,
    with_gradients,
)

WHOLE_FUNCTIONS = {
    "bare": lambda sub, x, y: sub(x, y),
    "after": lambda sub, x, y: 3 * sub(x, y),
    "before": lambda sub, x, y: sub(x, y.T.reshape(8, 128)),
    "swapped": lambda sub, x, y: sub(y, x),
    "twice": lambda sub, x, y: sub(sub(x, y), y),
    "one operand": lambda sub, x, y: sub(x * 2, x),
}


def pair():
    return randn(8, 128), randn(8, 128)


def kernel_of(function):
    return make_kernel_from_pallas(function, like_first)


def tpu_call(inputs, payload, *outputs):
    return torch_xla._XLAC._xla_tpu_custom_call(inputs, payload, *zip(*outputs, strict=True))


@pytest.mark.parametrize("name", WHOLE_FUNCTIONS)
def test_the_whole_function_runs_in_the_graph(name):
    inputs, function = pair(), WHOLE_FUNCTIONS[name]
    metrics.clear_all()
    result = kernel_of(functools.partial(function, subtract))(*on_xla(*inputs))
    assert metrics.metric_data("ExecuteTime") is None
    assert_same(result, function(torch.sub, *inputs))


@pytest.mark.parametrize(
    ("name", "kernels", "others"),
    [("bare", 1, set()), ("after", 1, {"multiply"}), ("twice", 2, set())],
)
def test_a_tpus_graph_has_the_whole_function(name, kernels, others):
    with for_a_tpu():
        result = kernel_of(functools.partial(WHOLE_FUNCTIONS[name], subtract))(*on_xla(*pair()))
    ops = {op for _, op in instructions(result)} - {"constant", "broadcast"}
    assert (hlo(result).count('target="tpu_custom_call"'), ops) == (
        kernels,
        {"custom-call", *others},
    )


def test_only_a_bare_kernel_takes_stocks_call_on_a_tpu(monkeypatch):
    calls = []
    monkeypatch.setattr(torch_xla._XLAC, "_xla_tpu_custom_call", lambda *a: calls.append(a) or a[0])
    inputs = on_xla(*pair())
    with for_a_tpu():
        kernel_of(lambda x, y: subtract(y, x))(*inputs)
        kernel_of(functools.partial(subtract, input_output_aliases={0: 0}))(*inputs)
        kernel_of(jax.jit(subtract))(*inputs)
    ((operands, payload, shapes, dtypes),) = calls
    assert list(map(id, operands)) == list(map(id, inputs))
    assert (shapes, dtypes) == ([(8, 128)], [torch.float32])
    assert payload.startswith('{"custom_call_config": {"body": ')


def test_a_warm_call_traces_nothing(monkeypatch):
    kernel = kernel_of(lambda x, y, by: by * subtract(x, y))
    x, y = pair()
    kernel(*on_xla(x, y), 2, static_argnums=[2])
    assert_same(kernel(*on_xla(x, y), by=3.0, static_argnames=["by"]), 3 * (x - y))
    monkeypatch.delattr(jax, "jit")
    assert_same(kernel(*on_xla(y, x), 2, static_argnums=[2]), 2 * (y - x))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (
            [((4, 128), torch.float32)],
            "tpu_custom_call(): expected output 0 to be f32[8,128], as JAX traced the kernel, got "
            "f32[4,128].",
        ),
        (
            [((8, 128), torch.int32)],
            "tpu_custom_call(): expected output 0 to be f32[8,128], as JAX traced the kernel, got "
            "s32[8,128].",
        ),
        ([], "tpu_custom_call(): expected 1 output, as JAX traced the kernel, got 0."),
        (
            ((8, 128), torch.float32),
            "make_kernel_from_pallas(): expected `output_shape_dtype_fn` to return a list of "
            "(shape, dtype), got ((8, 128), torch.float32).",
        ),
    ],
)
def test_outputs_that_do_not_fit(outputs, message):
    kernel = make_kernel_from_pallas(subtract, lambda x, y: outputs)
    assert str(error_of(kernel, *on_xla(*pair()))) == message


def test_a_payload_knows_its_kernel():
    inputs = pair()
    payload, (x, y) = trace_pallas(subtract, *on_xla(*inputs))
    output = x.shape, x.dtype
    assert_same(tpu_call([y, x], payload, output), [inputs[1] - inputs[0]])
    assert type(pickle.loads(pickle.dumps(payload))) is str
    with for_a_tpu():
        error = error_of(tpu_call, [x, y[:, None]], payload, output)
    assert str(error) == (
        "tpu_custom_call(): expected operand 1 to be f32[8,128], as JAX traced the kernel, got "
        "f32[8,1,128]."
    )
    assert [each.function for each in error.trace] == ["CheckKernelArray", "check_tpu_custom_call"]
    assert str(error_of(tpu_call, [x], payload, output)) == (
        "tpu_custom_call(): expected 2 operands, as JAX traced the kernel, got 1."
    )


def test_tensors_that_jax_cannot_take():
    x, y = pair()
    error = error_of(kernel_of(subtract), *on_xla(x.long(), y.long()))
    assert isinstance(error, TypeError)
    assert str(error) == (
        "make_kernel_from_pallas(): expected no 64-bit tensor while JAX's `jax_enable_x64` is off, "
        "got s64[8,128]. Convert it, or switch that on."
    )
    assert str(error_of(kernel_of(subtract), x, y)) == (
        "tpu_custom_call(): expected `inputs[0]` to be on the xla device, got f32[8,128] on cpu."
    )


def test_a_gradient_is_jaxs_or_an_error():
    differentiable = jax.custom_vjp(lambda x, y: subtract(x, y))
    differentiable.defvjp(lambda x, y: (subtract(x, y), None), lambda _, g: (g, subtract(0 * g, g)))
    inputs = [each.requires_grad_() for each in pair()]
    x, y = on_xla(*inputs)
    expected = with_gradients(inputs[0] * 2 - inputs[1], inputs)
    assert_same(with_gradients(x + kernel_of(differentiable)(x, y), [x, y]), expected)
    assert str(error_of((x + kernel_of(subtract)(x, y)).sum().backward)) == (
        "make_kernel_from_pallas(): expected no backward through this function, which JAX cannot "
        "differentiate. Give it a gradient with jax.custom_vjp, or detach its inputs."
    )


def test_a_complex_gradient():
    x = torch.randn(3, dtype=torch.complex64, requires_grad=True)
    assert_same(
        with_gradients(kernel_of(jnp.sin)(*(a := on_xla(x))), a), with_gradients(x.sin(), [x])
    )


def test_a_kernel_that_was_made_before_the_import():
    with disabled():
        kernel = kernel_of(lambda x, y: 3 * subtract(y, x))
    x, y = pair()
    assert_same(kernel(*on_xla(x, y)), 3 * (y - x))


def on_rows(body, *scalars, **options):
    """Runs `body` on each of four blocks of zeros, and returns a number from each."""
    block = pl.BlockSpec((8, 128), lambda i, *_: (i, 0))
    grid = tpu.PrefetchScalarGridSpec(len(scalars), (4,), [block], block)
    call = pl.pallas_call(
        body, jax.ShapeDtypeStruct((32, 128), "float32"), grid_spec=grid, **options
    )
    kernel = make_kernel_from_pallas(call, lambda *args: like_first(args[-1]))
    return kernel(*on_xla(*scalars, torch.zeros(32, 128)))[::8, 0].tolist()


def test_a_program_id_inside_control_flow():
    def body(x_ref, out_ref):
        out_ref[...] = x_ref[...]
        pl.debug_print("step {}", pl.program_id(0))

        @pl.when(pl.program_id(0) > 0)
        def _():
            def scoped(_):
                out_ref[...] += lax.fori_loop(0, 2, lambda i, n: n + pl.program_id(0), 0)

            pl.run_scoped(scoped, tpu.VMEM((8, 128), jnp.float32))

    assert on_rows(body) == [0, 2, 4, 6]


def test_a_prefetched_scalar_keeps_what_is_written_to_it():
    def body(count_ref, x_ref, out_ref):
        count_ref[0] += 1
        out_ref[...] = x_ref[...] + lax.while_loop(lambda n: n < count_ref[0], lambda n: n + 1, 0)

    assert on_rows(body, ints(5)) == [6, 7, 8, 9]
    cores = tpu.CompilerParams(dimension_semantics=["parallel"])
    assert on_rows(body, ints(5), compiler_params=cores) == [6, 6, 6, 6]


def test_a_kernel_that_the_interpreter_cannot_run():
    def body(x_ref, out_ref):
        tpu.prng_seed(0)
        out_ref[...] = x_ref[...]

    error = error_of(on_rows, body)
    assert isinstance(error, NotImplementedError)
    assert str(error) == (
        "make_kernel_from_pallas(): expected a kernel that JAX's interpreter can run, since the "
        f"device is no TPU. JAX {jax.__version__} says: MLIR translation rule for primitive "
        "'prng_seed' not found for platform cpu"
    )


@pytest.mark.parametrize("mode", [checked, compare, torch.inference_mode])
def test_in_a_mode(mode):
    x, y = pair()
    with mode():
        assert_same(kernel_of(subtract)(*on_xla(x, y))[1:] * 2, (x - y)[1:] * 2)


def test_in_eager_mode(eager):
    x, y = pair()
    assert_same(kernel_of(subtract)(*on_xla(x, y)), x - y)


def test_switched_off_a_kernel_is_stocks():
    kernel = kernel_of(subtract)
    with disabled(), pytest.raises(ValueError) as caught:
        kernel(*on_xla(*pair()))
    assert str(caught.value) == "Only interpret mode is supported on CPU backend."


def test_the_order_of_imports_does_not_matter_and_jax_is_optional():
    output = run_script(
        """
        import sys, torch
        from torch_xla.core.xla_builder import call_jax
        from torch_xla.experimental.custom_kernel import flash_attention
        import torch_xla_status
        print("jax" in sys.modules)
        sys.modules["jax"], x = None, torch.ones(1, 1, 1, 1).to("xla")
        for call in lambda: flash_attention(x, x, x), lambda: call_jax(abs, (x,)):
            try:
                call()
            except ImportError as error:
                print(error)
        """
    )
    missing = "(): expected the package `jax` to be installed. Run `pip install jax`.\n"
    assert output == f"False\nflash_attention{missing}call_jax{missing}"


@pytest.mark.slow
def test_the_example():
    result = python(Path(__file__).parents[2] / "examples/pallas_swiglu.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith("The losses and the weights are PyTorch's.\n")
