"""Where an op is in the user's program: its line, its module, its pass and its step."""

import ast
import collections
import contextlib
import itertools
import linecache
import os
import sys
import textwrap
import traceback
import weakref
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..._errors.user_lines import Line, user_and_library_lines

_MOST_FORWARD_PLACES = 1 << 15
_MOST_CALLERS = 1 << 12
_CALLS_A_MODULE = nn.Module._wrapped_call_impl.__code__
_RUNS_A_BACKWARD = torch.autograd.graph._engine_run_backward.__code__
_FUNCTIONALS = (torch.nn.functional.__file__, torch.functional.__file__)
_BELOW_THE_CALL = (str(Path(__file__).parents[2]) + os.sep, torch._ops.__file__)


class Place(NamedTuple):
    line: Line | None = None
    module: str = ""
    step: int = 1
    caller: tuple[CodeType, int] | None = None  # The code that called the op, and how far it was.
    library: Line | None = None  # Where a library that the line has called made the op.
    backward_of: str = ""  # The autograd node. The other fields are then those of its forward.

    def __str__(self) -> str:
        words = f"at {self.line}" if self.line else "at an unknown line"
        if self.backward_of:
            words = f"in {self.backward_of}, the backward of the op {words}"
        if self.module:
            words += f", in module {self.module}"
        return words + (f", in step {self.step}" if self.module or self.step > 1 else "")

    def called_function_name(self, default: str) -> str:
        """Returns the function that the program called, such as `linear` for `addmm`."""
        if self.caller is None:
            return default
        code, offset = self.caller
        # A code object is slow to hash. The entry keeps it alive, and so its id its own.
        if (key := (id(code), offset)) not in _function_names:
            if len(_function_names) > _MOST_CALLERS:
                _function_names.clear()
            _function_names[key] = code, _function_name(code, offset)
        return _function_names.get(key, (code, ""))[1] or default


_function_names: dict[tuple[int, int], tuple[CodeType, str]] = {}


def _function_name(code: CodeType, offset: int) -> str:
    if code.co_filename in _FUNCTIONALS:
        return code.co_name.lstrip("_")
    name = _callee(code, offset)
    return name if name and hasattr(torch.ops.aten, name) else ""


def _callee(code: CodeType, offset: int) -> str:
    if sys.version_info < (3, 11):  # Its code has no columns.
        return ""
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    if first is None or last is None:
        return ""
    lines = [linecache.getline(code.co_filename, n).encode() for n in range(first, last + 1)]
    source = (b"".join(lines[:-1]) + lines[-1][:end])[start:].decode(errors="replace")
    with contextlib.suppress(SyntaxError):
        # Of a method call that has a line to itself, the text starts at the method's name.
        call = ast.parse(f"({textwrap.dedent(source)})", mode="eval").body
        if isinstance(call, ast.Call):
            return ast.unparse(call.func).rpartition(".")[2]
    return ""


class Steps:
    """Counts an optimizer's steps, and syncs until there is an optimizer."""

    def __init__(self) -> None:
        self.number = 1
        self._by_optimizer = WeakIdKeyDictionary()

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        self.number = self._by_optimizer[optimizer] = self._by_optimizer.get(optimizer, 1) + 1

    def after_sync(self) -> None:
        if not self._by_optimizer:
            self.number += 1


class Places:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._names: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()
        self.models = weakref.WeakSet[nn.Module]()  # The outermost modules that have run.
        # By autograd's number for a node. A checkpoint's recomputation has a count of its own.
        self._forward: collections.OrderedDict[tuple[bool, int], Place] = collections.OrderedDict()

    def here(self) -> Place:
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_filename.startswith(_BELOW_THE_CALL):
            frame = frame.f_back
        node: Any = torch._C._current_autograd_node()
        # Grad mode is on in a backward pass where it runs a forward again.
        if node and not (torch.is_grad_enabled() and _is_under(frame, _CALLS_A_MODULE)):
            number = node._sequence_nr()
            is_nested = _is_under(frame, _RUNS_A_BACKWARD)
            forward = self._forward.get((is_nested, number)) or self._forward.get((False, number))
            return Place(*(forward or Place(step=self.steps.number))[:-1], node.name())
        line, library = user_and_library_lines(frame)
        place = Place(line, self._module_of(frame), self.steps.number, _caller(frame), library)
        self._forward.setdefault((bool(node), torch.autograd._get_sequence_nr() - 1), place)
        if len(self._forward) > _MOST_FORWARD_PLACES:
            self._forward.popitem(last=False)
        return place

    def name_of(self, module: nn.Module) -> str:
        return self._names.get(module, "")

    def _module_of(self, frame: Any) -> str:
        """Returns the running module's path in the outermost one, or else its class."""
        running = []
        while frame:
            if frame.f_code is _CALLS_A_MODULE:
                running.append(frame.f_locals["self"])
                if len(running) == 1 and (name := self._names.get(running[0])):
                    return name
            frame = frame.f_back
        self.models.update(running[-1:])
        if len(running) < 2:
            return type(running[0]).__name__ if running else ""
        # An outer module need not own an inner one, as with a wrapper that closes over a model.
        for outer in reversed(running[1:]):
            for name, module in outer.named_modules(prefix=self._names.get(outer, "")):
                if name:
                    self._names.setdefault(module, name)
        return self._names.get(running[0]) or self._names.setdefault(
            running[0], type(running[0]).__name__
        )


def outermost_module_call() -> Any:
    """Returns its frame, or None."""
    frames = [f for f, _ in traceback.walk_stack(sys._getframe()) if f.f_code is _CALLS_A_MODULE]
    return frames[-1] if frames else None


def _is_under(frame: Any, code: CodeType) -> bool:
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame is not None


def _caller(frame: Any) -> tuple[CodeType, int] | None:
    while frame and frame.f_back and frame.f_back.f_code.co_filename in _FUNCTIONALS:
        frame = frame.f_back
    return (frame.f_code, frame.f_lasti) if frame else None
