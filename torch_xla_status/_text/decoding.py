"""decode(): the loop of `generate`, with all that grows kept on the host."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import StatusCode, python_error
from .._xla.tensor_info import is_xla_tensor

# What generate() makes by itself for a model of text. The model is given ours in their place.
_REMADE = (
    "attention_mask",
    "position_ids",
    "cache",
    "past_key_values",
    "logits_to_keep",
    "use_cache",
)


def decode(
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **model_kwargs: Any,
) -> Any:
    """A loop for transformers' `generate` that compiles twice, where its own does at each token.

    The device runs only the model, on a cache of a fixed size. Logits processors, sampling and
    stopping rules run on the host, and so pick the tokens that they would on CPU.

    Example:
        output = language_model.generate(**inputs, custom_generate=torch_xla_status.decode)
    """
    from transformers.generation import GenerateDecoderOnlyOutput

    from .reader import Reader

    # generate() passes no streamer to a custom loop, though it has given that one the prompt.
    # https://github.com/huggingface/transformers/blob/v5.0.0/src/transformers/generation/utils.py
    call = dict(sys._getframe(1).f_locals)
    streamer = call.get("streamer")
    try:
        _refuse_what_it_cannot_do(model, generation_config, model_kwargs, call)
        ids, mask = _on_host(input_ids), model_kwargs.get("attention_mask")
        mask = torch.ones_like(ids) if mask is None else _on_host(mask)
        with _moved_to_host([*logits_processor, *stopping_criteria]), torch.no_grad():
            reader = Reader(model, ids, mask, generation_config.max_length)
            ids, scores, logits = _generate(
                reader, ids, logits_processor, stopping_criteria, generation_config, streamer
            )
    finally:
        if streamer is not None:  # After an error too, or a thread that reads it would hang.
            streamer.end()
    ids, scores, logits = pytree.tree_map_only(
        Tensor, lambda each: each.to(input_ids.device), (ids, scores, logits)
    )
    if generation_config.return_dict_in_generate:
        return GenerateDecoderOnlyOutput(sequences=ids, scores=scores, logits=logits)
    return ids


Kept = tuple[Tensor, ...] | None


def _generate(
    reader: Any, ids: Tensor, process: Any, stops: Any, config: Any, streamer: Any
) -> tuple[Tensor, Kept, Kept]:
    all_scores: Kept = () if config.return_dict_in_generate and config.output_scores else None
    all_logits: Kept = () if config.return_dict_in_generate and config.output_logits else None
    pads = any(hasattr(each, "eos_token_id") for each in stops)
    padding = _on_host(config._pad_token_tensor) if pads else None
    is_done = ids.new_zeros(len(ids), dtype=torch.bool)
    logits = reader.read_prompt()
    while True:
        if all_logits is not None:
            all_logits += (logits.clone(),)
        scores = process(ids, logits)
        if all_scores is not None:
            all_scores += (scores,)
        tokens = scores.softmax(-1).multinomial(1)[:, 0] if config.do_sample else scores.argmax(-1)
        if padding is not None:
            tokens = torch.where(is_done, padding, tokens)
        ids = torch.cat([ids, tokens[:, None]], 1)
        if streamer is not None:
            streamer.put(tokens)
        is_done |= stops(ids, all_scores).cpu()
        if is_done.all():
            return ids, all_scores, all_logits
        logits = reader.read_token(tokens)


def _fixed_rope_length(model: Any) -> float:
    """Past it, a token's embedding depends on the tokens that are read in the same call."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [math.inf]
    for each in rope, *(value for value in rope.values() if isinstance(value, dict)):
        if (kind := each.get("rope_type", "")) == "longrope":
            limits.append(each["original_max_position_embeddings"])
        elif "dynamic" in kind:
            limits.append(config.max_position_embeddings)
    return min(limits)


def _refuse_what_it_cannot_do(
    model: Any, config: Any, model_kwargs: Mapping[str, Any], call: Mapping[str, Any]
) -> None:
    mode = config.get_generation_mode(call.get("assistant_model")).value
    own = {
        name for name, value in model_kwargs.items() if name not in _REMADE and value is not None
    }
    given = call.get("kwargs", {})
    own |= {
        name for name in ("position_ids", "cache", "past_key_values") if given.get(name) is not None
    }
    outputs = [
        name for name in ("output_attentions", "output_hidden_states") if getattr(config, name)
    ]
    if mode not in ("greedy_search", "sample"):
        detail = f"expected greedy search or sampling, got {mode.replace('_', ' ')}."
    elif model.config.is_encoder_decoder:
        detail = f"expected a model with no encoder, got {type(model).__name__}."
    elif config.guidance_scale not in (None, 1):
        detail = f"expected no `guidance_scale`, got {config.guidance_scale}."
    elif config.max_length > (limit := _fixed_rope_length(model)):
        detail = (
            f"expected at most {limit} tokens, past which the model's rotary embedding changes "
            f"with the length, got a `max_length` of {config.max_length}."
        )
    elif outputs:
        detail = f"expected to return only tokens, scores and logits, got `{outputs[0]}=True`."
    elif own:
        detail = f"expected only token ids and their mask, got `{min(own)}`."
    else:
        return
    raise python_error("decode", detail, StatusCode.UNIMPLEMENTED, ValueError)


def _on_host(value: Any) -> Any:
    """A fetch of a pending tensor would compile a graph for each length of prompt."""
    if is_xla_tensor(value):
        return value.cpu() if (known := _C.exact_values(value)) is None else known.clone()
    return torch.device("cpu") if isinstance(value, torch.device) and value.type == "xla" else value


@contextlib.contextmanager
def _moved_to_host(rules: Iterable[Any]) -> Iterator[None]:
    """Processors and stopping rules keep their tensors on the device of the prompt."""
    moved = []
    try:
        for attributes in (getattr(rule, "__dict__", {}) for rule in rules):
            for name, old in list(attributes.items()):
                leaves, structure = pytree.tree_flatten(old)
                new = list(map(_on_host, leaves))
                if any(one is not other for one, other in zip(leaves, new, strict=True)):
                    attributes[name] = pytree.tree_unflatten(new, structure)
                    moved.append((attributes, name, old, attributes[name]))
        yield
    finally:
        for attributes, name, old, new in moved:
            if attributes.get(name) is new:
                attributes[name] = old
