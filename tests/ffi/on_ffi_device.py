"""Tests that need the FFI device. test_ffi.py runs them in a process of their own."""

import concurrent.futures
import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_xla
from runtime import test_modes
from support import assert_same, data, error_of

import torch_xla_status
from torch_xla_status import StatusCode, ffi


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = Path(__file__).with_name("handlers.cc")
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["c++", *flags, "-isystem", ffi.include_dir(), source, "-o", path], check=True)
    for target in ("scale", "count", "echo"):
        ffi.register(target, path)
    return path


def capsule(function, name=None):
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return new(("PyCapsule_New", ctypes.pythonapi))(function, name, None)


def scale(x, by):
    return ffi.call("scale", ffi.Output(x.shape, x.dtype))(x, by=by)


def test_attributes_choose_the_program():
    x = data(2, 3)
    for by in (3.0, 5.0):
        assert_same(scale(x.to("xla").t() + 1, by) - 1, (x.t() + 1) * by - 1)


def test_attributes_arrive_whole():
    x, text = data(1).to("xla"), 'a "b", c = 1} \\ \n é'
    y = ffi.call("echo", x)(
        x,
        flag=True,
        big=-(2**63),
        small=np.float32("-inf"),
        byte=np.uint8(200),
        text=text,
        sizes=[1, -2],
        weights=torch.tensor([0.5, -2]),
        masks=np.array([2**32 - 1], np.uint32),
        nested={"inner": 1e-30},
    )
    assert str(error_of(y.cpu)) == (
        f"custom_call(echo): 1 {-(2**63)} -inf 200 {text} 1 -2 0.5 -2 {2**32 - 1} 1e-30"
    )


@pytest.mark.parametrize("trigger", [torch.Tensor.cpu, lambda _: torch_xla.sync()])
@pytest.mark.parametrize(
    ("by", "code", "text"),
    [
        (-1.0, StatusCode.OUT_OF_RANGE, "by must not be negative"),
        (0.0, StatusCode.UNKNOWN, "thrown by the kernel"),
    ],
)
def test_a_kernel_error_loses_no_other_tensor(by, code, text, trigger):
    x = data(3).to("xla")
    bystander, failed = x * 2, scale(x, by)
    error = error_of(trigger, failed)
    assert (error.code, str(error)) == (code, f"custom_call(scale): {text}")
    assert failed.cpu().isnan().all()
    assert_same(bystander, data(3) * 2)


def test_eager_mode_runs_a_call_once_and_fails_at_it(eager):
    x = torch.zeros(()).to("xla")
    first, second = ffi.call("count", [x, x], has_side_effect=True)(x)
    assert first.item() == second.item() == 1
    assert str(error_of(scale, x, -1.0)) == "custom_call(scale): by must not be negative"


def test_capsules_and_functions(library):
    function, x = ctypes.CDLL(library).scale, data(2)
    ffi.register("from_function", function)
    ffi.register("from_capsule", capsule(function))
    torch_xla._XLAC._xla_register_custom_call_target("from_binding", capsule(function), "CPU")
    for target in ("from_function", "from_capsule", "from_binding"):
        assert_same(ffi.call(target, x)(x.to("xla"), by=2.0), 2 * x)


def test_bad_registrations(library):
    ffi.register("scale", library)
    assert str(error_of(ffi.register, "scale", library, "echo")) == (
        "ffi.register(): expected a new target, but `scale` has another handler, which XLA keeps."
    )
    assert str(error_of(ffi.register, "absent", library)) == (
        f"ffi.register(): could not load `absent`: {library}: undefined symbol: absent."
    )
    legacy = capsule(ctypes.CDLL(library).scale, b"xla._CUSTOM_CALL_TARGET")
    assert str(error_of(ffi.register, "legacy", legacy)) == (
        "ffi.register(): expected a typed FFI handler, got the capsule of an untyped custom call. "
        "Define it with XLA_FFI_DEFINE_HANDLER_SYMBOL."
    )


def test_a_target_can_be_registered_after_its_call_failed(library):
    y = ffi.call("late", data(2))(data(2).to("xla"), by=2.0)
    assert error_of(torch_xla.sync).code == StatusCode.NOT_FOUND
    ffi.register("late", library, "scale")
    torch_xla.sync()
    assert_same(y, 2 * data(2))


def test_a_handler_built_with_newer_headers(library):
    assert str(error_of(ffi.register, "newer", library, "from_the_future")) == (
        "ffi.register(): could not register `newer`: expected a handler built for FFI 0.1 to 0.6, "
        "got one for 0.99. Compile it with the headers of jaxlib 0.6.2 to 0.12.2."
    )
    ffi.register("newer", library, "scale")
    assert_same(ffi.call("newer", data(2))(data(2).to("xla"), by=2.0), 2 * data(2))


def test_a_late_target_reports_its_errors(library):
    def call():
        return ffi.call("later", data(2))(data(2).to("xla"), by=-1.0)

    results = [call()]
    ffi.register("later", library, "scale")
    for _ in range(20):
        results.append(call())
        assert str(error_of(torch_xla.sync)) == "custom_call(later): by must not be negative"


@pytest.mark.parametrize("trigger", [torch.Tensor.cpu, lambda _: torch_xla.sync()])
def test_errors_are_reported_while_disabled(trigger):
    with torch_xla_status.disabled():
        failed = scale(data(3).to("xla"), -1.0)
        assert str(error_of(trigger, failed)) == "custom_call(scale): by must not be negative"


def test_an_error_waits_for_the_thread_that_called_the_kernel():
    with concurrent.futures.ThreadPoolExecutor(1) as caller:
        failed = caller.submit(scale, data(3).to("xla"), -1.0).result()
        torch_xla.sync()
        error = caller.submit(error_of, failed.cpu).result()
    assert str(error) == "custom_call(scale): by must not be negative"


def test_threads_that_share_a_kernel_get_their_own_errors():
    def work(by):
        for _ in range(30):
            y = scale(data(3).to("xla"), by)
            if by < 0:
                assert str(error_of(y.cpu)) == "custom_call(scale): by must not be negative"
            else:
                assert_same(y, by * data(3))

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [-1.0, 2.0]))


def test_an_error_in_backward_goes_to_the_thread_that_syncs():
    x = data(3).to("xla").requires_grad_()
    y = x * 2
    y.register_hook(lambda grad: scale(grad, -1.0))
    y.sum().backward()
    assert str(error_of(torch_xla.sync)) == "custom_call(scale): by must not be negative"


def test_a_backward_through_a_call_is_refused(recwarn):
    x = data(3).to("xla").requires_grad_()
    y = x + scale(x, 2.0)
    assert_same(y, 3 * data(3))
    assert not recwarn
    assert str(error_of(y.sum().backward)) == (
        "custom_call(scale): expected no backward through this kernel, which has no gradient. "
        "Give it one with torch.library.custom_op, or detach its inputs."
    )
    assert_same(torch.autograd.grad((x + scale(x.detach(), 2.0)).sum(), x), [torch.ones(3)])


def test_a_kernel_that_fails_leaves_the_weights():
    weight, count = data(3).to("xla"), data(2).to("xla")
    torch_xla.sync()
    for by in (0.5, -1.0):
        weight -= scale(weight, by)
        count += 1
        if by > 0:
            torch_xla.sync()
    error = error_of(torch_xla.sync)
    assert str(error) == "custom_call(scale): by must not be negative"
    undone = "Updates in place that needed it were undone: 1 tensor has its value from before."
    assert undone in error.__notes__
    assert_same([weight, count], [data(3) / 2, data(2) + 2])


def test_roll_and_pooling():
    test_modes.check()


def test_a_profile_is_refused():
    error = error_of(torch_xla_status.profile().__enter__)
    assert error.code == StatusCode.FAILED_PRECONDITION
    assert str(error) == (
        "profile(): expected a device with a profiler, which that of ffi.use_cpu_plugin() lacks."
    )
