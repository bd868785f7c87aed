"""The checks of `make lint` that keep the layers must fail when a layer is broken."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parents[1]
BELOW = "Each folder uses only those below it"
TOOLS = "No tool uses another"
CYCLES = "Nothing in a folder leads back to itself"


@pytest.mark.parametrize(
    ("file", "line", "broken"),
    [
        ("_execution/entry.py", "from .._errors import status", []),
        ("_execution/entry.py", "from .._debug.observing import places", [BELOW, CYCLES]),
        ("_debug/comparing/report.py", "from ..checking import error_state", [TOOLS]),
        ("_lowerings/builder/hlo.py", "from ..pooling import axes", [CYCLES]),
        ("_stray.py", "", [BELOW]),
    ],
)
def test_an_import(file, line, broken, tmp_path):
    package = tmp_path / "torch_xla_status"
    shutil.copytree(ROOT / package.name, package, ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (package / file).open("a") as source:
        print(line, file=source)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [name for name in (BELOW, TOOLS, CYCLES) if f"{name} BROKEN" in result.stdout] == broken
    assert result.returncode == bool(broken)


@pytest.mark.parametrize(
    ("file", "header", "message"),
    [
        ("checks/a.cpp", '"base/call.h"', ""),
        ("checks/a.cpp", '"dispatch/cuts.h"', "dispatch/cuts.h is not in a folder below checks/."),
        ("base/a.h", "<python/bindings.h>", "python/bindings.h is not in a folder below base/."),
        (
            "base/a.h",
            '"../graph/graph.h"',
            "../graph/graph.h is not in a folder below base/.",
        ),
        ("new/a.h", "<map>", "give new a place in the LAYERS of check_includes.py."),
    ],
)
def test_an_include(file, header, message, tmp_path):
    source = tmp_path / file
    source.parent.mkdir()
    source.write_text(f"#include {header}\n")
    result = python(ROOT / ".ci/check_includes.py", tmp_path)
    assert (result.returncode, result.stderr) == (
        (1, f"{source}: {message}\n") if message else (0, "")
    )
