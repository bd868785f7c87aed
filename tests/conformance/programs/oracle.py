"""CPU's results for a program, if it has a single answer that a device could give too."""

import contextlib
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .prelude import cpu
from .program import execute, namespace, source
from .results import are_finite, difference, results_of

_SKIPPED = ("dry_run", "failed_check", "failed_step")
_ONE_VALUE_FOR_ALL = ("fill_", "zero_")


class NoSingleAnswer(Exception):
    pass


def _overlap(tensors):
    """Whether two of all their elements share an address."""
    addresses = []
    for tensor in tensors:
        starts = [tensor.data_ptr()]
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
            starts = [at + i * stride * tensor.itemsize for at in starts for i in range(size)]
        addresses += starts
    return len(set(addresses)) < len(addresses)


class _OtherChoices(TorchDispatchMode):
    """Chooses otherwise where PyTorch promises nothing: in rounding, and in the order of writes."""

    def __init__(self):
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
            return self._write(op, args, kwargs)
        result = op(*args, **kwargs)
        rounds = name == "randn" or (torch.Tag.pointwise in op.tags and name != "clone")
        if rounds and torch.is_tensor(result) and result.is_floating_point():
            result.mul_(1 + 1e-6 * torch.randn(result.shape, generator=self._generator))
        return result

    def _write(self, op, args, kwargs):
        """Reads every operand before it writes. CPU may read one that it has half overwritten."""
        written = {each.name for each in op._schema.arguments if each.is_write}
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        targets = filter(torch.is_tensor, pytree.tree_leaves([given.get(name) for name in written]))
        if op.overloadpacket.__name__ not in _ONE_VALUE_FOR_ALL and _overlap(targets):
            raise NoSingleAnswer
        for name in given.keys() - written:
            given[name] = pytree.tree_map_only(torch.Tensor, torch.clone, given[name])
        return op(*list(given.values())[: len(args)], **{name: given[name] for name in kwargs})


@contextlib.contextmanager
def other_choices():
    """Also makes a module's move copy it, as a move from any other device does."""
    copying = mock.patch.object(torch.nn.Module, "cpu", lambda module: module._apply(torch.clone))
    with copying, _OtherChoices():
        yield


def rehearsal_namespace():
    """Here CPU does the work that it otherwise skips, which shows whether that is valid."""
    return namespace(cpu) | dict.fromkeys(_SKIPPED, lambda work, *held: work())


def expected_results(program):
    """Returns None if CPU refuses the program, or it has no single answer."""
    try:
        expected = results_of(execute(program, namespace(cpu)))
        with other_choices():
            names = execute(program, namespace(cpu))
            if any(name in source(program) for name in _SKIPPED):
                # Autograd refuses some views only as they are read, after an update.
                results_of(execute(program, rehearsal_namespace()))
        is_single = are_finite(expected) and not difference(expected, results_of(names), 10)
    except Exception:
        return None
    return expected if is_single else None
