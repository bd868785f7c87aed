"""Fine-tunes distilgpt2 on a few sentences, and saves it. No line in it is for xla.

    torch-xla-status run examples/finetune.py [FOLDER]

Needs the `models` extra. Exits non-zero unless the saved model has learnt the sentences.
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

MODEL = "distilbert/distilgpt2"
PROMPT, ANSWER = "The lighthouse keeper's cat is called", " Biscuit"
folder = sys.argv[1] if len(sys.argv) > 1 else "finetuned"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
tokens = tokenizer(f"{PROMPT}{ANSWER}, and she sleeps by the lamp.")["input_ids"]
examples = [{"input_ids": tokens, "labels": tokens}] * 32

model = AutoModelForCausalLM.from_pretrained(MODEL)
arguments = TrainingArguments(folder, learning_rate=2e-4, logging_steps=4)
Trainer(model, arguments, train_dataset=examples).train()
model.save_pretrained(folder)
print(f"Trained on {model.device}, and saved in {folder}.")

saved = AutoModelForCausalLM.from_pretrained(folder)
generated = saved.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=8)
print(text := tokenizer.decode(generated[0]))
sys.exit(0 if text.startswith(PROMPT + ANSWER) else 1)
