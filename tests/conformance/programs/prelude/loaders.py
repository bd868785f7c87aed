"""Loaders for `device_loader` to wrap. Each pass makes new tensors, as a move to a device does."""

import collections

import torch
from torch.utils.data import DataLoader

Batch = collections.namedtuple("Batch", "inputs labels")

_FORMS = {
    "tensor": lambda rows, inputs: inputs,
    "tuple": lambda rows, inputs: (inputs, torch.tensor(rows)),
    "named": lambda rows, inputs: Batch(inputs, torch.tensor(rows)),
    "dict": lambda rows, inputs: {"inputs": [inputs], "name": str(rows), "count": len(rows)},
    "none": lambda rows, inputs: None if 4 in rows else inputs,
    "empty": lambda rows, inputs: [] if 4 in rows else [inputs],
}


def loader(rows, form="tensor", unreadable=None):
    """Batches of four rows. The last may be shorter."""

    def collate(numbers):
        if unreadable in numbers:
            raise OSError(f"row {unreadable} cannot be read")
        inputs = torch.stack([torch.arange(4.0).add(4 * number).sin() for number in numbers])
        return _FORMS[form](numbers, inputs)

    return DataLoader(range(rows), batch_size=4, collate_fn=collate)


class Progress:
    """Says how far the loop has come, as Accelerate's loader does."""

    def __init__(self, batches):
        self.batches, self.position = batches, 0

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        for self.position, batch in enumerate(self.batches, 1):  # noqa: B020
            yield batch


def until_error(batches):
    seen = []
    try:
        for batch in batches:
            seen.append(batch)
    except OSError as error:
        seen.append(str(error))
    return seen
