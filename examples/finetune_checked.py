"""Fine-tunes DistilBERT on a few batches, one with a bad label and one with a bad token id.

torch_xla alone trains on with no error. Under checked(), each is reported with its line.
Needs the `models` extra. Exits non-zero unless exactly those two are reported.
"""

import contextlib
import sys
from typing import Any

import torch
import torch.nn.functional as F
import torch_xla
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import torch_xla_status

MODEL = "distilbert/distilbert-base-uncased"
TEXTS = ["a fine, moving film", "dull and far too long", "I loved it", "a waste of an evening"]
BAD_LABEL, BAD_TOKEN = 1, 3


def batches() -> list[tuple[dict[str, torch.Tensor], torch.Tensor]]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    encoded = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    made = [
        ({k: v.clone() for k, v in encoded.items()}, torch.tensor([1, 0, 1, 0])) for _ in range(5)
    ]
    made[BAD_LABEL][1][2] = -2
    made[BAD_TOKEN][0]["input_ids"][0, 1] = tokenizer.vocab_size + 7
    return made


def train(context: Any) -> list[int]:
    """Returns the steps that raised."""
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).to("xla")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    failed = []
    for step, (inputs, labels) in enumerate(batches()):
        try:
            with context():
                optimizer.zero_grad()
                logits = model(**{k: v.to("xla") for k, v in inputs.items()}).logits
                loss = F.cross_entropy(logits, labels.to("xla"))
                loss.backward()
                optimizer.step()
                torch_xla.sync()
            print(f"  step {step}: loss {loss.item():.3f}")
        except IndexError as error:
            print(f"  step {step}: {error}")
            failed.append(step)
    return failed


if __name__ == "__main__":
    print("Without the extension:")
    with torch_xla_status.disabled():
        on_stock = train(contextlib.nullcontext)
    print("Under checked():")
    sys.exit(
        0 if (on_stock, train(torch_xla_status.checked)) == ([], [BAD_LABEL, BAD_TOKEN]) else 1
    )
