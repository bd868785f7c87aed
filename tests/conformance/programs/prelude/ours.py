"""Stock's names, with the extension imported and its tools real."""

from . import interrupts, stock
from .stock import *

_unchecked_custom_call = torch_xla._XLAC._xla_custom_call  # Before the import stands in for it.

import torch_xla_status  # noqa: E402
from torch_xla_status import checked, compare, disabled, explain, profile  # noqa: E402

_OUT_OF_MEMORY = "XLA:TPU compile permanent error. Ran out of memory in memory space hbm."


def dry_run(work):
    with profile(run=False):
        work()


def _refused_by_the_compiler():
    """The CPU's compiler knows no such target, and quotes it as a TPU's would word its refusal."""
    operand = data(0, 2).to(device)
    call = [operand], _OUT_OF_MEMORY, [[2]], [operand.dtype], False, "", 1, {}
    return _unchecked_custom_call(*call)[0] + operand


def _out_of_range():
    return data(0, 2).to(device).index_select(0, torch.arange(3, device=device) + 1)


@contextlib.contextmanager
def _host_state_kept(optimizer):
    """A step also rebinds `grad`, adds state and counts on the host. No sync can undo those."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    gradients = [each.grad for each in parameters]
    states = {
        parameter: {key: t.clone() if t.is_cpu else t for key, t in state.items()}
        for parameter, state in optimizer.state.items()
    }
    yield
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    optimizer.state.clear()
    optimizer.state.update(states)


def _fail(work, optimizer, doomed):
    with _host_state_kept(optimizer) if optimizer else contextlib.nullcontext():
        work()
        result = doomed()
        try:
            sync(wait=True)
        except torch_xla_status.StatusError:
            del result
        else:
            raise AssertionError("the step did not fail")


def failed_step(work, optimizer=None):
    _fail(work, optimizer, _refused_by_the_compiler)


def failed_check(work, optimizer=None):
    with checked():
        _fail(work, optimizer, _out_of_range)


def finish():
    if interrupts.kept:
        assert torch_xla_status.is_enabled(), "the extension was left off"
        assert not torch._C._len_torch_dispatch_stack(), "a dispatch mode was left on"
        assert not torch._C._len_torch_function_stack(), "a function mode was left on"
        _out_of_range().cpu()  # It raises if checked() was left on.
        in_a_thread(sync)  # It hangs if a lock is still held.
    stock.finish()
