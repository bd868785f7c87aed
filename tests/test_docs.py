"""Runs the manual's snippets and the notebook.

On a page, a `python` block that starts with an import begins a program, and any other continues it.
A `text` block is what that program prints, and `sh` blocks run before it. A block with a title is
an excerpt of that file of the repository, or else a file for the reader to save. One that is saved
in the package goes in a copy of it, which the page's programs then import.
"""

import inspect
import itertools
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import nbclient
import nbformat
import pytest
from support import python

import torch_xla_status
from torch_xla_status import ffi

ROOT = Path(__file__).parents[1]
PACKAGE = Path(torch_xla_status.__file__).parent
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if "```" in page.read_text()
]


def stripped_lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def comparable(output):
    """Leaves out how long things took. That orders the rows which show it, so those are sorted."""
    lines = stripped_lines(re.sub(r" \d+\.\d{3} ", " SECONDS ", output))
    groups = itertools.groupby(lines, lambda line: "SECONDS" in line)
    return [line for is_timed, group in groups for line in (sorted(group) if is_timed else group)]


def assert_prints(program, expected, folder):
    (folder / "train.py").write_text(program)
    result = python("train.py", cwd=folder)
    assert result.returncode == 0, result.stderr
    output = result.stdout.replace(f"{folder}/", "")
    assert comparable(output) == comparable(expected), output


SLOW_PAGES = ("debugging.md", "custom-calls.md", "loops.md", "kernels.md", "several-devices.md")


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW_PAGES)) for p in PAGES],
)
def test_the_snippets_of_a_page(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    program, is_tried = "", True
    for language, title, text in BLOCK.findall(page.read_text()):
        if title and (ROOT / title).exists():
            source = stripped_lines((ROOT / title).read_text())
            assert [line for line in stripped_lines(text) if line not in source] == []
        elif title:
            if title.startswith("torch_xla_status/"):
                shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, dirs_exist_ok=True)
            (tmp_path / title).write_text(text)
        elif language == "sh":
            subprocess.run(["sh", "-ec", text], cwd=tmp_path, check=True)
        elif language == "python":
            program, is_tried = (text if text.startswith("import ") else program + text), False
        else:
            assert language == "text"
            assert_prints(program, text, tmp_path)
            is_tried = True
    assert is_tried


@pytest.mark.slow
def test_the_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    for words in [
        "a good call: matches CPU",
        "avg_pool3d(): expected argument kernel_size [2, 2] (size: 2) to have size of 3.",
        "cross_entropy(): expected `target` to be in range [0, 2] or `ignore_index` (-100), got -2",
        "exp(): got inf from finite values",
        "elu_backward",
        "median() ran on the CPU",
        "tensor([3., 6.])",
    ]:
        assert words in printed
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)


IMPORTS = """
import subprocess, torch, torch_xla, torch_xla_status
import torch.nn.functional as F
from torch_xla_status import StatusCode, StatusError, ffi
"""
# What the examples take for granted.
NAMES = """
x, weight = torch.randn(8, 64).to("xla"), torch.ones(64).to("xla")
tokens, labels = x, torch.zeros(8).long().to("xla")
layer, batch = torch.nn.Linear(64, 3).to("xla"), x
def model(x):
    logits = layer(x)
    logits.loss = logits.sum()
    return logits
def train():
    model(batch).loss.backward()
    torch_xla.sync()
train_step = train
import transformers
config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)
language_model, inputs = transformers.GPT2LMHeadModel(config).to("xla"), {"input_ids": labels[None]}
"""


@pytest.mark.slow
def test_every_public_name_has_an_example_that_runs(tmp_path):
    def examples(module, names):
        texts = [inspect.getdoc(getattr(module, name)).partition("Example:\n")[2] for name in names]
        assert all(texts)
        return list(map(textwrap.dedent, texts))

    first = ["include_dir", "use_cpu_plugin", "register"]
    of_ffi = [*examples(ffi, first), NAMES, *examples(ffi, sorted({*ffi.__all__} - {*first}))]
    others = [NAMES]
    for example in examples(torch_xla_status, sorted({*torch_xla_status.__all__} - {"ffi"})):
        others += [example, "torch_xla_status.enable()"]
    shutil.copy(ROOT / "examples/rms_norm.cc", tmp_path)
    for program in of_ffi, others:
        result = python("-c", "\n".join([IMPORTS, *program]), cwd=tmp_path)
        assert result.returncode == 0, result.stderr
