"""decode(), against transformers' own loop on CPU."""

import copy
import threading

import pytest
import torch
import transformers
from support import error_of, run_script
from torch_xla.debug import metrics

from torch_xla_status import decode, explain

TOKENS = {
    "vocab_size": 40,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 2,
    "initializer_range": 0.5,
}
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
CONFIGS = {
    "gpt2": transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, **TOKENS),
    "sliding window": transformers.MistralConfig(
        sliding_window=4, num_key_value_heads=1, **SIZES, **TOKENS
    ),
    "alibi": transformers.BloomConfig(hidden_size=16, n_layer=1, n_head=2, **TOKENS),
}


def models(config=CONFIGS["gpt2"]):
    """In f64, no rounding decides between two tokens."""
    model = transformers.AutoModelForCausalLM.from_config(config).double().eval()
    return model, copy.deepcopy(model).to("xla")


def prompts(length, device="cpu"):
    ids = torch.randint(3, 40, (2, length), generator=torch.Generator().manual_seed(length))
    mask = torch.ones_like(ids)
    mask[0, : length // 2] = 0
    return {"input_ids": (ids * mask).to(device), "attention_mask": mask.to(device)}


def check(pair, length, device="cpu", **options):
    options = {"max_new_tokens": 8} | options
    torch.manual_seed(length)
    expected = pair[0].generate(**prompts(length), **options)
    torch.manual_seed(length)
    actual = pair[1].generate(**prompts(length, device), **options, custom_generate=decode)
    assert (actual.device.type, actual.tolist()) == (device, expected.tolist())


@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize("name", CONFIGS)
def test_new_lengths_compile_nothing(name, device):
    pair = models(CONFIGS[name])
    for length in 5, 6, 1, 2, 33, 34, 70:
        if length == 1:
            metrics.clear_counters()
        check(pair, length, device)
    assert metrics.counter_value("UncachedCompile") is None


@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "top_p": 0.9, "temperature": 2.0, "num_return_sequences": 2},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "bad_words_ids": [[7], [8, 9]]},
        {"eos_token_id": list(range(10, 25)), "min_new_tokens": 2, "suppress_tokens": [5, 6]},
        {
            "forced_eos_token_id": 3,
            "encoder_repetition_penalty": 1.3,
            "sequence_bias": [[[4], 2.0]],
        },
    ],
)
def test_options(options, device):
    check(models(), 6, device, **options)


def test_the_cache_grows():
    check(models(), 180, max_new_tokens=90, min_new_tokens=90)


def test_scores_and_logits():
    options = {"max_new_tokens": 3, "return_dict_in_generate": True, "output_scores": True}
    options |= {"output_logits": True, "repetition_penalty": 2.0, **prompts(4)}
    on_cpu, on_xla = models()
    expected, actual = (
        on_cpu.generate(**options),
        on_xla.generate(**options, custom_generate=decode),
    )
    for name in "sequences", "scores", "logits":
        torch.testing.assert_close(actual[name], expected[name], atol=1e-4, rtol=1e-4)


class Streamer(list):
    def put(self, tokens):
        self.append(tokens.tolist())

    def end(self):
        self.append("end")


def test_a_streamer_in_a_thread():
    streamed = Streamer(), Streamer()
    for model, streamer, loop in zip(models(), streamed, (None, decode), strict=True):
        options = {"max_new_tokens": 5, "streamer": streamer, "custom_generate": loop, **prompts(4)}
        (thread := threading.Thread(target=model.generate, kwargs=options)).start()
        thread.join()
    assert streamed[1] == streamed[0] and streamed[0][-1] == "end"


@pytest.mark.parametrize(
    ("options", "detail"),
    [
        ({"num_beams": 2}, "greedy search or sampling, got beam search"),
        ({"prompt_lookup_num_tokens": 2}, "greedy search or sampling, got assisted generation"),
        ({"guidance_scale": 2.0}, "no `guidance_scale`, got 2.0"),
        (
            {"output_attentions": True, "return_dict_in_generate": True},
            "to return only tokens, scores and logits, got `output_attentions=True`",
        ),
        (
            {"position_ids": torch.ones(2, 4).long()},
            "only token ids and their mask, got `position_ids`",
        ),
        (
            {"token_type_ids": torch.ones(2, 4).long()},
            "only token ids and their mask, got `token_type_ids`",
        ),
    ],
)
def test_what_it_cannot_do(options, detail):
    error = error_of(
        models()[1].generate, **prompts(4), **options, max_new_tokens=2, custom_generate=decode
    )
    assert isinstance(error, ValueError) and str(error) == f"decode(): expected {detail}."


@pytest.mark.parametrize(
    ("model", "detail"),
    [
        (
            lambda: transformers.T5ForConditionalGeneration(
                transformers.T5Config(
                    vocab_size=40, d_model=8, d_ff=8, num_layers=1, decoder_start_token_id=0
                )
            ),
            "a model with no encoder, got T5ForConditionalGeneration",
        ),
        (
            lambda: transformers.MambaForCausalLM(
                transformers.MambaConfig(hidden_size=8, num_hidden_layers=1, **TOKENS)
            ),
            "a model that takes a static cache, got MambaForCausalLM",
        ),
    ],
)
def test_a_model_that_it_cannot_run(model, detail):
    error = error_of(model().generate, **prompts(4), max_new_tokens=2, custom_generate=decode)
    assert isinstance(error, ValueError) and str(error) == f"decode(): expected {detail}."


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "dynamic", "factor": 4.0},
        {
            "rope_type": "longrope",
            "factor": 1.0,
            "original_max_position_embeddings": 48,
            "short_factor": [1.0] * 4,
            "long_factor": [4.0] * 4,
        },
    ],
)
def test_a_rotary_embedding_that_changes_with_the_length(rope):
    pair = models(
        transformers.LlamaConfig(
            max_position_embeddings=48, rope_parameters=rope, **SIZES, **TOKENS
        )
    )
    check(pair, 40)
    error = error_of(pair[1].generate, **prompts(41), max_new_tokens=8, custom_generate=decode)
    assert isinstance(error, ValueError) and str(error) == (
        "decode(): expected at most 48 tokens, past which the model's rotary embedding changes "
        "with the length, got a `max_length` of 49."
    )


def test_explain_gives_generate_one_row_that_names_it():
    model = models(transformers.GPT2Config(n_embd=6, n_layer=1, n_head=2, **TOKENS))[1]
    options = {"max_new_tokens": 6, "min_new_tokens": 6}
    with explain() as report:
        model.generate(**prompts(3, "xla"), **options)
    assert [(each.kind, each.op) for each in report.findings] == [("recompile", "generate")]
    assert str(report).endswith("pass it `custom_generate=torch_xla_status.decode`.")
    with explain() as report:
        for length in 3, 4:
            model.generate(**prompts(length), **options, custom_generate=decode)
    assert report.findings == []


def test_the_import_does_not_load_transformers():
    assert (
        run_script("import sys, torch_xla_status; print('transformers' in sys.modules)")
        == "False\n"
    )
