"""The checked() blocks of one thread, and whose checks are whose."""

import sys
import traceback
import warnings
from types import FrameType

import torch

from ..._errors.user_lines import Line, user_line
from ..record.running import may_run_now
from .ledger import Failure, Ledger

_MOST_UNREAD_CHECKS = 256


class Scope:
    """One `with checked()`. Generators and tasks may leave theirs in any order."""

    def __init__(self, nans: bool, frame: FrameType | None) -> None:
        self.nans = nans
        self.frame = frame
        self.is_open = True
        self.ledgers: dict[torch.device, Ledger] = {}
        self.failures: list[Failure] = []
        self.gaps: set[str] = set()


class Scopes(list[Scope]):
    """A closed scope stays for as long as its checks wait for a sync."""

    def mine(self) -> list[Scope]:
        """Returns the scopes that the running code is inside, the innermost last."""
        if len(self) < 2:
            return self
        # With its own frame the set would be a cycle, and keep the callers' tensors alive.
        frames = {frame for frame, _ in traceback.walk_stack(sys._getframe(1))}
        # The frame of a scope is unknown once it is closed, or if a helper entered it.
        return [scope for scope in self if scope.frame in frames or scope.frame is None] or self

    def open(self) -> list[Scope]:
        return [scope for scope in self.mine() if scope.is_open]

    def wants_nans(self) -> bool:
        return any(scope.nans and scope.is_open for scope in self.mine())

    def warn_of_gap(self, gap: str) -> None:
        for scope in self.open()[-1:]:
            if gap not in scope.gaps:
                scope.gaps.add(gap)
                line = user_line() or Line(__file__, 0)
                message = f"checked() does not see {gap}."
                warnings.warn_explicit(message, UserWarning, line.file, line.number)

    def is_piling_up(self) -> bool:
        ledgers = (ledger for scope in self for ledger in scope.ledgers.values())
        return any(len(ledger) >= _MOST_UNREAD_CHECKS for ledger in ledgers)

    def take_ledgers(self, is_sync: bool) -> list[tuple[Scope, Ledger]]:
        """Outside a sync, a ledger stays if running it would take other ranks, or is forbidden."""
        taken = []
        for scope in self:
            for device, ledger in list(scope.ledgers.items()):
                if is_sync or may_run_now(ledger.tensors):
                    taken.append((scope, scope.ledgers.pop(device)))
        return taken

    def drop_finished(self, has_ops: bool) -> None:
        self[:] = [
            scope
            for scope in self
            if scope.is_open or scope.ledgers or scope.failures or (scope.nans and has_ops)
        ]
