"""How long the tools take to answer: the search for a NaN, and compare() on pretrained models."""

import time
from collections.abc import Callable

import timm
import torch
import torch.nn.functional as F
import transformers
from models import training_step, transformer
from timing import finish, print_header, print_row

from torch_xla_status import StatusError, checked, compare


def planted_nan() -> str:
    model, tokens = transformer(), torch.randint(4000, (8, 128))
    step = training_step(model, tokens, tokens.flatten())
    model[1].layers[2].linear1.register_forward_hook(lambda _, __, hidden: (hidden + 2).log())
    try:
        with checked(nans=True):
            finish(step())
    except StatusError as error:
        return error.message.partition(" at ")[0]
    return "nothing was found"


def compared(model: torch.nn.Module, loss_of: Callable[[torch.nn.Module], torch.Tensor]) -> str:
    model.to("xla").train()
    with compare() as report:
        loss_of(model).backward()
    return " ".join(str(report).split())


def distilgpt2() -> str:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokens = torch.randint(50257, (2, 32)).to("xla")
    return compared(model, lambda model: model(tokens, labels=tokens).loss)


def resnet18() -> str:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    images, labels = torch.randn(2, 3, 224, 224).to("xla"), torch.tensor([1, 2]).to("xla")
    return compared(model, lambda model: F.cross_entropy(model(images), labels))


if __name__ == "__main__":
    print_header(["Task, compiles included", "s", "Outcome"])
    for task in (planted_nan, distilgpt2, resnet18):
        torch.manual_seed(0)
        start = time.perf_counter()
        outcome = task()
        print_row(task.__name__, time.perf_counter() - start, outcome)
