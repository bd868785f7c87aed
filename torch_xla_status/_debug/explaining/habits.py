"""Finds two things that slow a loop with no recompile: no sync, and a large upload at each step."""

import collections
from collections.abc import Callable, Iterable

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..._execution.steps import xla_weights
from ..._xla.tensor_info import pending_among
from ..observing.places import Place
from ..observing.tables import size_text

# A few steps in one graph may be meant, and so may an upload in the first steps.
_MOST_STEPS_IN_A_GRAPH, _MOST_UPLOADS = 4, 2
_MOST_PLACES = 1 << 12

# Takes a finding's kind, op, place, detail, seconds and count.
Add = Callable[[str, str, Place, str, float, int], None]


class Habits:
    def __init__(self, add: Add) -> None:
        self._add = add
        self._unsynced = WeakIdKeyDictionary()  # Each optimizer's steps since the last sync.
        self._uploads_of_step: dict[Place, int] = {}
        self._steps_with_upload = collections.Counter[Place]()

    def after_optimizer(self, optimizer: torch.optim.Optimizer, here: Callable[[], Place]) -> None:
        updated = next((each for each in xla_weights(optimizer) if each.grad is not None), None)
        if updated is not None and pending_among([updated]):
            steps = self._unsynced[optimizer] = self._unsynced.get(optimizer, 0) + 1
            if count := _newly_counted(steps, _MOST_STEPS_IN_A_GRAPH):
                detail = "the optimizer took step after step with no sync"
                self._add("no sync", "step", here(), detail, 0.0, count)

    def note_uploads(self, uploads: Iterable[tuple[Place, int]]) -> None:
        for place, size in uploads:
            self._uploads_of_step[place._replace(step=1, caller=None)] = size

    def after_sync(self) -> None:
        self._unsynced.clear()
        if len(self._steps_with_upload) > _MOST_PLACES:
            self._steps_with_upload.clear()
        for place, size in self._uploads_of_step.items():
            self._steps_with_upload[place] += 1
            if count := _newly_counted(self._steps_with_upload[place], _MOST_UPLOADS):
                detail = f"{size_text(size)} went to the device at each step"
                self._add("upload", "to", place, detail, 0.0, count)
        self._uploads_of_step.clear()


def _newly_counted(times: int, most: int) -> int:
    """The first time over the limit counts those before it too."""
    return times if times == most + 1 else int(times > most)
