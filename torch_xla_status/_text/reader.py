"""Feeds tokens to a language model in fixed shapes: the prompt in chunks, then one at a time."""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import StaticCache
from transformers.cache_utils import StaticLayer, StaticSlidingWindowLayer

from .. import _C
from .._errors import StatusCode, python_error
from .._execution import entry
from .._xla.tensor_info import is_xla_tensor, pending_among

# The cache starts with room for this many new tokens, and grows if the text goes on.
_FIRST_TOKENS = 64


def _cache_size(tokens: int) -> int:
    """Each size costs two graphs, so there are few: 256, 1,024, and then each power of 2."""
    return 256 if tokens <= 256 else max(1024, 1 << (tokens - 1).bit_length())


def _chunk_size(cache_size: int) -> int:
    return min(cache_size // 8, 512)


def _compute(tensors: list[Tensor], donates: bool = False) -> None:
    """A whole sync would also compute what generate() has left pending, in the prompt's shape."""
    entry.compute("sync", pending_among(list(filter(is_xla_tensor, tensors))), donates)


class _Layer(StaticLayer):  # type: ignore[misc]
    """Its first contents are uploaded, so that the first chunk has the graph of the others."""

    keys: Tensor
    values: Tensor
    max_cache_len: int
    slots: Tensor  # Where the tokens of the next call go.

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        super().lazy_initialization(key_states, value_states)
        self.keys, self.values = (
            torch.zeros_like(each, device="cpu").to(each.device)
            for each in (self.keys, self.values)
        )

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        self.keys.index_copy_(2, self.slots, key_states)
        self.values.index_copy_(2, self.slots, value_states)
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.slots[0]

    def grow(self, size: int) -> None:
        if self.is_initialized:
            more = 0, 0, 0, size - self.max_cache_len
            self.keys, self.values = F.pad(self.keys, more), F.pad(self.values, more)
        self.max_cache_len = size


class Reader:
    def __init__(self, model: Any, ids: Tensor, mask: Tensor, max_length: int) -> None:
        self._model, self._used, self._ids = model, 0, ids
        self._positions = (mask.long().cumsum(1) - 1).masked_fill(mask == 0, 0)
        room = min(max(max_length - ids.shape[1], 1), _FIRST_TOKENS)
        self._size = size = _cache_size(ids.shape[1] + room)
        # The causal mask hides the slots to come. With zeros there, the model would drop the mask
        # for a first chunk that has no padding, which is another graph.
        self._mask = F.pad(mask.long(), (0, size - ids.shape[1]), value=1)

        # The model's own mask keeps a sliding window, so such a layer may hold every token too.
        self._cache = StaticCache(model.config, max_cache_len=size)
        kinds = {type(layer) for layer in self._cache.layers}
        if not model._can_compile_fullgraph or kinds - {StaticLayer, StaticSlidingWindowLayer}:
            detail = f"expected a model that takes a static cache, got {type(model).__name__}."
            raise python_error("decode", detail, StatusCode.UNIMPLEMENTED, ValueError)
        self._cache.layers = [_Layer(size) for _ in self._cache.layers]
        self._parameters = inspect.signature(model.forward).parameters
        _compute([*model.parameters(), *model.buffers()])

    def read_prompt(self) -> Tensor:
        """Returns the logits of the next token, on the host."""
        chunk, last = _chunk_size(self._size), self._ids.shape[1] - 1
        # The last chunk is padded. Later tokens take the slots of its padding.
        ids, positions = (
            F.pad(each[:, :last], (0, -last % chunk)) for each in (self._ids, self._positions)
        )
        for start in range(0, last, chunk):
            self._read(ids[:, start : start + chunk], positions[:, start : start + chunk])
            _compute(self._cached(), donates=True)
        self._used, self._positions = last, self._positions[:, last:] - 1
        return self.read_token(self._ids[:, last])

    def read_token(self, tokens: Tensor) -> Tensor:
        if self._used == self._size:
            self._grow()
        self._positions = self._positions + 1
        logits = self._read(tokens[:, None], self._positions)[:, -1]
        _compute([*self._cached(), logits], donates=True)
        return logits.cpu().float()

    def _grow(self) -> None:
        self._size = _cache_size(self._size + 1)
        self._mask = F.pad(self._mask, (0, self._size - self._used), value=1)
        for layer in self._cache.layers:
            layer.grow(self._size)
        _compute(self._cached())

    def _cached(self) -> list[Tensor]:
        layers = (layer for layer in self._cache.layers if layer.is_initialized)
        return [each for layer in layers for each in (layer.keys, layer.values)]

    def _read(self, ids: Tensor, positions: Tensor) -> Tensor:
        device = self._model.device
        slots = torch.arange(self._used, self._used + ids.shape[1], device="cpu").to(device)
        self._used += len(slots)
        for layer in self._cache.layers:
            layer.slots = slots
        optional = {
            "position_ids": positions.to(device),
            "cache_position": slots,
            "logits_to_keep": 1,
        }
        inputs = {name: value for name, value in optional.items() if name in self._parameters}
        inputs["cache" if "cache" in self._parameters else "past_key_values"] = self._cache
        inputs["attention_mask"] = self._mask.to(device)
        preferred = _C.prefer_the_host(True)  # The model asks about its mask and its offset.
        try:
            return self._model(ids.to(device), use_cache=True, return_dict=True, **inputs).logits
        finally:
            _C.prefer_the_host(preferred)
