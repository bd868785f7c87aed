"""The checked() blocks of one thread, and which of them the running code is inside."""

import sys
import traceback
import warnings
from types import FrameType

import torch

from ..._errors.user_lines import Line, user_line
from ..observing.probing import may_run_now
from .error_state import ErrorState, Failure

_MOST_UNREAD_CHECKS = 256


class Scope:
    """One `with checked()`. Generators and tasks may leave theirs in any order."""

    def __init__(self, nans: bool, frame: FrameType | None) -> None:
        self.nans = nans
        self.frame = frame
        self.is_open = True
        self.error_states: dict[torch.device, ErrorState] = {}
        self.failures: list[Failure] = []
        self.blind_spots: set[str] = set()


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

    def warn_of_blind_spot(self, blind_spot: str) -> None:
        for scope in self.open()[-1:]:
            if blind_spot not in scope.blind_spots:
                scope.blind_spots.add(blind_spot)
                line = user_line() or Line(__file__, 0)
                message = f"checked() does not see {blind_spot}."
                warnings.warn_explicit(message, UserWarning, line.file, line.number)

    def has_too_many_unread(self) -> bool:
        error_states = (
            error_state for scope in self for error_state in scope.error_states.values()
        )
        return any(len(error_state) >= _MOST_UNREAD_CHECKS for error_state in error_states)

    def take_error_states(self, is_sync: bool) -> list[tuple[Scope, ErrorState]]:
        """Outside a sync, it leaves those whose graph needs other ranks, or may not run now."""
        taken = []
        for scope in self:
            for device, error_state in list(scope.error_states.items()):
                if is_sync or may_run_now(error_state.tensors):
                    taken.append((scope, scope.error_states.pop(device)))
        return taken

    def drop_finished(self, has_ops: bool) -> None:
        self[:] = [
            scope
            for scope in self
            if scope.is_open or scope.error_states or scope.failures or (scope.nans and has_ops)
        ]
