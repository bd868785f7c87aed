"""`call_jax`, `assume_pure` and `assume_pure_torch`."""

import dataclasses
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_xla.core.xla_builder as xb
from support import assert_same, error_of, run_script
from torch_xla.experimental.assume_pure import assume_pure_torch

from torch_xla_status._kernels import tracing

from .common import on_xla, randn


def test_each_call_has_its_own_keys_and_dtype():
    def named(x, name, by):
        return {name: x * by}

    x = torch.arange(3, dtype=torch.int32)
    for name, by in [("a", 1), ("b", 1), ("a", 1.0), ("a", 1), ("a", np.float32([1, 2, 3]))]:
        results = xb.call_jax(named, (*on_xla(x), name), {"by": by})
        assert list(results) == [name]
        assert_same(results[name], x * torch.as_tensor(by))


def test_an_object_that_has_changed_is_traced_again():
    @dataclasses.dataclass(eq=False)
    class Settings:
        scales: list

    def scaled(x, settings):
        return x * settings.scales[0]

    x, settings = randn(3), Settings([0.0])
    for settings.scales[0] in 2.0, 3.0:
        assert_same(xb.call_jax(scaled, (*on_xla(x), settings)), x * settings.scales[0])


def test_the_cache_is_bounded_and_holds_no_tensor(monkeypatch):
    monkeypatch.setattr(tracing, "cache", tracing.LruCache(2))
    (x,) = on_xla(randn(3))
    for by in range(4):
        xb.call_jax(jnp.multiply, (x, by))
    assert len(tracing.cache) == 2
    tensor = weakref.ref(x)
    del x
    gc.collect()
    assert tensor() is None


def test_unsigned_results_can_be_passed_on():
    bits = xb.call_jax(lambda x: x.astype("uint32") - 1, on_xla(torch.zeros(2)))
    assert_same(xb.call_jax(lambda x: (x >> 31).astype("float32"), (bits,)), torch.ones(2))


def test_a_result_is_a_constant_and_a_shape_is_static():
    like, (x,) = jax.ShapeDtypeStruct([1], "float16"), on_xla(torch.ones(3, requires_grad=True))
    result = xb.call_jax(lambda x, like: x.astype(like.dtype), (x, like))
    assert (result.requires_grad, result.dtype, result.tolist()) == (False, torch.half, [1] * 3)


def test_longs_that_the_device_holds_in_32_bits():
    output = run_script(
        """
        import torch, torch_xla_status, torch_xla.core.xla_builder as xb
        print(xb.call_jax(lambda x: x + 1, (torch.arange(3).to("xla"),)).tolist())
        """,
        XLA_USE_32BIT_LONG="1",
    )
    assert output.splitlines()[-1] == "[1, 2, 3]"


def through_numpy(x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


@pytest.mark.parametrize(
    ("function", "others", "message"),
    [
        (
            jnp.linalg.cholesky,
            [],
            "expected a function that platform CPU can run, got one that JAX lowers to the custom "
            "call `lapack_spotrf_ffi`.",
        ),
        (
            through_numpy,
            [],
            "expected a function that does not call back into Python, which torch_xla cannot run, "
            "got one with `pure_callback`.",
        ),
        (jnp.add, [torch.ones(1)], "expected tensors on the xla device, got f32[1] on cpu."),
        (
            jnp.add,
            [{1}],
            "expected each argument to be a tensor or hashable, got an unhashable type: 'set'.",
        ),
    ],
)
def test_what_cannot_run_is_refused_at_the_call(function, others, message):
    error = error_of(xb.call_jax, function, [*on_xla(torch.eye(2)), *others])
    assert str(error) == f"call_jax(): {message}"


def test_assume_pure():
    """torchax changes PyTorch as it is imported, so this has a process of its own."""
    output = run_script(
        """
        import sys, types, torch, torch.nn.functional as F, torch_xla_status
        from torch_xla.experimental import assume_pure as pure
        from pallas.common import on_xla, randn, with_gradients
        from support import assert_same, error_of
        sys.modules["flax"] = None
        print(error_of(pure.assume_pure, abs))
        sys.modules["flax"] = types.ModuleType("flax")  # torchax only saves checkpoints with it.
        sys.modules["flax.training"] = types.SimpleNamespace(checkpoints=None)

        x, labels = randn(2, 2, 6, 6).requires_grad_(), torch.ones(2, 6, 6).long()
        for function, others in [
            (lambda x: F.avg_pool2d(x.roll(1, -1), 3, 2, 1, count_include_pad=False), []),
            (lambda x: F.adaptive_avg_pool2d(x, (4, 5)), []),
            (lambda x: x.median(), []),
            (lambda x: F.avg_pool2d(x, 3, 2, 1, True), []),
            (lambda x: F.lp_pool2d(x, 2, 3, 2, ceil_mode=True), []),
            (lambda x: F.max_pool2d(x, 2), []),
            (F.cross_entropy, [labels]),
        ]:
            calls = []
            traced = pure.assume_pure(lambda *args: calls.append(0) or function(*args))
            for _ in range(2):
                calls.clear()
                inputs = on_xla(x, *others)
                actual = with_gradients(traced(*inputs), inputs)
                assert_same(actual, with_gradients(function(x, *others), [x]))
            print(len(calls), end="")

        print()
        seeded = pure.assume_pure(lambda x: F.max_pool2d(x, 2), add_rng_seed_argument=True)
        print(error_of(seeded, *on_xla(x), rng_seed=0))
        dropout = pure.PureModule(torch.nn.Dropout())
        dropout(*on_xla(x))
        assert_same(dropout.eval()(*on_xla(x)), x)
        """,
        path=jax.__path__[0] + "/..",
    )
    assert output.splitlines() == [
        "assume_pure(): expected the package `flax` to be installed. Run `pip install flax`.",
        "0001111",
        "assume_pure(): expected a function that torchax traces rightly, got one with "
        "`max_pool2d`.",
    ]


@torch.no_grad()
def test_assume_pure_torch_tells_functions_and_calls_apart():
    calls = []
    functions = [lambda x, by: calls.append(by) or x * by, lambda x, by: F.relu(x) + by]
    for function in functions:
        cached = assume_pure_torch(function, use_cache=True)
        for size, by in (3, 2), (4, 2), (3, 5), (3, 2):
            x = randn(size)
            expected = x * by if function is functions[0] else x.relu() + by
            assert_same(cached(*on_xla(x), by), expected)
    assert calls == [2, 2, 5]


@torch.no_grad()
def test_assume_pure_torch_refuses_a_read():
    assert str(error_of(assume_pure_torch(lambda x: x - x.median()), *on_xla(randn(7)))) == (
        "assume_pure_torch(): expected a function whose ops all run on the device, got one that "
        "reads a value."
    )


@torch.no_grad()
def test_assume_pure_torch_in_eager_mode(eager):
    x = randn(3)
    assert_same(assume_pure_torch(lambda x: x.sin() * 2)(*on_xla(x)), x.sin() * 2)
