"""Helpers that compare the xla device with CPU PyTorch."""

import inspect
import linecache
import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree
from torch_xla.debug import metrics

from torch_xla_status import StatusError

TOLERANCES = {torch.float64: 1e-9, torch.bfloat16: 3e-2, torch.float16: 4e-3}


def data(*shape, dtype=torch.float32):
    """Distinct values of both signs, the same at every call."""
    count = math.prod(shape)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(count))
    scale = 4 if dtype.is_floating_point or dtype.is_complex else 1
    return ((order - count // 2) / scale).reshape(shape).to(dtype)


def evaluate(expression, device, **others):
    """Evaluates a case in which T(*shape), L(*shape) and V(values) make tensors on `device`."""
    names = {
        "torch": torch,
        "F": F,
        "aten": torch.ops.aten,
        "inf": math.inf,
        "nan": math.nan,
        "device": device,
        "T": lambda *shape, dtype=torch.float32: data(*shape, dtype=dtype).to(device),
        "L": lambda *shape: torch.zeros(shape, dtype=torch.long).to(device),
        "V": lambda values, dtype=None: torch.tensor(values, dtype=dtype).to(device),
        "grad": gradient,
        "both": value_and_gradient,
    }
    return eval(expression, names | others)


def gradient(function, x, **options):
    return value_and_gradient(function, x, **options)[1:]


def value_and_gradient(function, x, **options):
    y = function(x.requires_grad_())
    weights = data(*y.shape, dtype=y.dtype).to(y.device)
    return y, *torch.autograd.grad(y, x, weights, **options)


def assert_same(actual, expected, at_least=0):
    """Compares values, dtypes, and shapes both before and after the tensors are computed."""
    for lazy, want in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
        assert (lazy.device.type, lazy.shape, lazy.dtype) == ("xla", want.shape, want.dtype)
        exact = not (want.is_floating_point() or want.is_complex())
        tolerance = 0 if exact else max(TOLERANCES.get(want.dtype, 1e-4), at_least)
        torch.testing.assert_close(
            lazy.detach().cpu(), want.detach(), rtol=tolerance, atol=tolerance, equal_nan=True
        )


def assert_matches_cpu(expression, fallbacks=()):
    metrics.clear_counters()
    assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"))
    assert metrics.executed_fallback_ops() == list(fallbacks)


def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except StatusError as error:
        return error
    pytest.fail("no StatusError was raised")


def assert_fails_like_cpu(expression, message):
    with pytest.raises(Exception) as on_cpu:
        evaluate(expression, "cpu")
    error = error_of(evaluate, expression, "xla")
    assert str(error) == message
    assert isinstance(error, on_cpu.type)


def here(offset=0):
    """Returns a line of the caller as errors show it."""
    caller = inspect.currentframe().f_back
    file, number = caller.f_code.co_filename, caller.f_lineno + offset
    return f"{file}:{number} (`{linecache.getline(file, number).strip()}`)"


def table(text):
    """Parses cases written as an expression, then its message on indented lines."""
    cases = []
    for line in textwrap.dedent(text).strip().splitlines():
        if line.startswith(" "):
            cases[-1][1].append(line.strip())
        else:
            cases.append((line, []))
    return [pytest.param(code, " ".join(message), id=code) for code, message in cases]


def lines(text):
    return textwrap.dedent(text).strip().splitlines()


def fake_distribution(folder, name, version):
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def python(*args, cwd=None, input=None, **env):
    """Runs a fresh interpreter that can import this module."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [env.pop("path", "")])])
    environment = {**os.environ, "PYTHONPATH": path, **env}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, env=environment, cwd=cwd, input=input, capture_output=True, text=True, timeout=600
    )


def run_script(code, **env):
    """Runs `code` in a fresh process, which must succeed, and returns its output."""
    result = python("-c", textwrap.dedent(code), **env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
