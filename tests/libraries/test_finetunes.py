"""Unedited fine-tunes under `torch-xla-status run`, beside the same script on plain PyTorch."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from support import python

SCRIPT = Path(__file__).with_name("finetune.py")
RECIPES = ["full", "lora", "accelerate", "full-bf16", "lora-bf16"]


def logits_of_saved(folder, source):
    load = transformers.AutoModelForCausalLM.from_pretrained
    if (folder / "adapter_config.json").exists():
        model = peft.PeftModel.from_pretrained(load(source), folder)
    else:
        model = load(folder)
    assert model.get_input_embeddings().weight is model.get_output_embeddings().weight
    return model(torch.arange(2, 10)[None]).logits


@pytest.mark.slow
def test_each_recipe_trains_resumes_and_saves_as_on_cpu(tmp_path, monkeypatch):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=16, num_hidden_layers=1, tie_word_embeddings=True, initializer_range=0.2, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(source := tmp_path / "model")
    with monkeypatch.context() as patched:
        patched.delenv("USE_HUB_KERNELS")
        on_xla = python("-m", "torch_xla_status", "run", SCRIPT, source, tmp_path / "xla", *RECIPES)
    on_cpu = python(SCRIPT, source, tmp_path / "cpu", *RECIPES, USE_TORCH_XLA="0")
    assert (on_xla.returncode, on_cpu.returncode) == (0, 0), on_xla.stderr + on_cpu.stderr

    for recipe in RECIPES:
        folders = [tmp_path / device / recipe for device in ("xla", "cpu")]
        actual, expected = (json.loads((each / "losses.json").read_text()) for each in folders)
        tolerance = 2e-2 if "bf16" in recipe else 2e-4
        assert (actual["device"], expected["device"]) == ("xla", "cpu")
        assert expected["whole"][-1] < expected["whole"][0] - 0.2
        for run in ("whole", "resumed"):
            assert actual[run] == pytest.approx(expected["whole"], abs=tolerance), (recipe, run)
        saved = (logits_of_saved(each / "final", source) for each in folders)
        torch.testing.assert_close(*saved, rtol=0, atol=20 * tolerance)
