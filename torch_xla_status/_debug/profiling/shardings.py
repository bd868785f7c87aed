"""What the compiler has made of a step's shardings under SPMD."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch_xla.distributed.spmd import ShardingType

from ..._xla import xlac
from .labels import Label
from .memory import Reader
from .program import Program

_COLLECTIVES = "all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"


def of_results(program: Program) -> list[Any]:
    """Returns an OpSharding for each result, or None for one that is replicated."""
    return [_converted(each) if each.tiles else None for each in program.result_sharding.elements]


def _converted(sharding: Any) -> Any:
    devices = np.array(sharding.devices)
    if sharding.iota_sizes:  # The short form of a list of devices.
        sizes = tuple(sharding.iota_sizes)
        devices = np.arange(np.prod(sizes)).reshape(sizes).transpose(tuple(sharding.iota_order))
    tiles = devices.reshape(tuple(sharding.tiles))
    if not sharding.ends_with_copies:
        return xlac.XLAC.OpSharding(tiles.tolist(), [], [], ShardingType.TILED)
    groups = tiles.reshape(-1, tiles.shape[-1])
    numbers = np.arange(len(groups)).reshape(tiles.shape[:-1])
    return xlac.XLAC.OpSharding([], numbers.tolist(), groups.tolist(), ShardingType.PARTIAL)


def replicated_inputs(program: Program) -> Iterator[tuple[Label, int]]:
    """Yields each input that every device holds whole, with its bytes."""
    reader = Reader(program)
    for allocation in program.assignment.allocations if program.input_shardings else ():
        if allocation.is_parameter and not program.input_shardings[allocation.parameter].tiles:
            yield reader.of_input(allocation), allocation.size


def collectives(program: Program) -> Iterator[tuple[Label, int]]:
    """Yields each collective with the bytes of its result. Its label `holds` its kind."""
    sizes = collections.Counter[int]()
    for buffer in program.assignment.buffers:
        sizes[buffer.defined_at.instruction_id] += buffer.size
    for each in program.instructions.values():
        if (kind := each.opcode.removesuffix("-start")) in _COLLECTIVES:
            yield (program.maker(each) or Label())._replace(holds=kind), sizes[each.id]
