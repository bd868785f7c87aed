"""Ordinary fine-tunes, with no line for any device: `finetune.py MODEL OUTPUT RECIPE...`.

Each trains, evaluates, writes a checkpoint, resumes from it and saves the model. The last batch is
short and ends an accumulation early, and there are more batches than torch_xla's loader holds.
"""

import json
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments, set_seed

BATCH, ACCUMULATED, BATCHES = 2, 4, 27
TOKENS = (torch.arange(BATCH * BATCHES - 1)[:, None] + torch.arange(8)) % 11 + 2
EXAMPLES = [{"input_ids": row, "labels": row} for row in TOKENS]


def with_trainer(source, output, lora, bf16):
    def trainer():
        set_seed(0)
        model = AutoModelForCausalLM.from_pretrained(source)
        if lora:
            model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM"))
        options = {"learning_rate": 0.02, "num_train_epochs": 1, "save_steps": 3}
        options |= {"gradient_accumulation_steps": ACCUMULATED, "eval_accumulation_steps": 1}
        options |= {"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": BATCH}
        # Without an accelerator, transformers takes bf16 only if told to use the CPU.
        options |= {"bf16": bf16, "use_cpu": "cpu" in output.parts[-2]}
        arguments = TrainingArguments(output, logging_steps=1, **options)
        return Trainer(
            model, arguments, train_dataset=EXAMPLES, eval_dataset=EXAMPLES, compute_metrics=count
        )

    def count(prediction):
        return {"rows": len(prediction.predictions), "labels": int(prediction.label_ids.sum())}

    def losses(run):
        run.evaluate()
        history = run.state.log_history
        assert (history[-1]["eval_rows"], history[-1]["eval_labels"]) == (len(TOKENS), TOKENS.sum())
        return [each[key] for each in history for key in ("loss", "eval_loss") if key in each]

    whole = trainer()
    whole.train()
    assert (whole.predict(EXAMPLES).label_ids == TOKENS.numpy()).all()
    resumed = trainer()
    resumed.train(resume_from_checkpoint=str(output / "checkpoint-3"))
    resumed.model.save_pretrained(output / "final")
    return losses(whole), losses(resumed), resumed.model.device


def with_accelerate(source, output):
    def run(first_epoch):
        accelerator = Accelerator(gradient_accumulation_steps=ACCUMULATED)
        model = AutoModelForCausalLM.from_pretrained(source).train()
        optimizer = torch.optim.AdamW(model.parameters(), 0.02)
        loader = DataLoader(EXAMPLES, batch_size=BATCH)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        if first_epoch:
            accelerator.load_state(output / "state")
        losses = []
        for epoch in range(first_epoch, 2):
            for batch in loader:
                with accelerator.accumulate(model):
                    loss = model(**batch).loss
                    accelerator.backward(loss)
                    optimizer.step()
                    optimizer.zero_grad()
                losses.append(loss.item())
            if epoch == 0:
                accelerator.save_state(output / "state")
        with torch.no_grad():
            losses.append(model.eval()(**next(iter(loader))).loss.item())
        accelerator.save_model(model, output / "final")
        model.config.save_pretrained(output / "final")
        return losses, model.device

    (whole, _), (rest, device) = run(0), run(1)
    return whole, whole[:BATCHES] + rest, device


if __name__ == "__main__":
    source, root, *recipes = sys.argv[1:]
    for recipe in recipes:
        output = Path(root, recipe)
        if recipe == "accelerate":
            whole, resumed, device = with_accelerate(source, output)
        else:
            whole, resumed, device = with_trainer(
                source, output, "lora" in recipe, "bf16" in recipe
            )
        results = {"whole": whole, "resumed": resumed, "device": device.type}
        (output / "losses.json").write_text(json.dumps(results))
