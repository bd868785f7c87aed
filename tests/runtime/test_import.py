import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import data, fake_distribution, python, run_script

import torch_xla_status
from torch_xla_status._install import compat

PACKAGE = Path(torch_xla_status.__file__).parent
INSTALL = 'Run: pip install "torch==2.9.*" "torchvision==0.24.*" "torch_xla==2.9.0"'


def test_the_import_is_silent_and_starts_nothing():
    code = "import torch_xla_status, _XLAC; assert not _XLAC._xla_runtime_is_initialized()"
    result = python("-W", "error::UserWarning", "-c", code)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_disabled_is_exactly_stock():
    run_script(
        """
        import torch, torch_xla
        def state():
            ops = torch._C._dispatch_get_all_op_names()
            tables = {op: torch._C._dispatch_dump_table(op) for op in ops}
            return tables, dict(vars(torch_xla._XLAC))
        stock = state()
        import torch_xla_status
        assert state() != stock
        torch_xla_status.disable()
        assert state() == stock
        """
    )


def test_disabled_nests_and_restores():
    x = data(1, 2, 2).to("xla")
    with pytest.raises(KeyError), torch_xla_status.disabled():
        with torch_xla_status.disabled():
            pass
        assert not torch_xla_status.is_enabled()
        assert F.avg_pool2d(x, 3).numel() == 0  # Stock accepts this.
        raise KeyError
    torch_xla_status.enable()
    with pytest.raises(torch_xla_status.StatusError):
        F.avg_pool2d(x, 3)


def test_an_unsupported_version(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.8.0+cpu")
    with pytest.raises(ImportError) as caught:
        compat.import_supported_wheels()
    assert str(caught.value) == (
        f"torch_xla_status needs torch 2.9.0 or 2.9.1, found 2.8.0+cpu. {INSTALL}"
    )


def test_an_older_torch_xla_on_a_tpu_host(tmp_path, monkeypatch):
    for name, version in {"torch_xla": "2.8.1", "libtpu": "0.0.17", "torchaudio": "2.8.0"}.items():
        fake_distribution(tmp_path, name, version)
    (tmp_path / "torch_xla.py").write_text("raise ImportError('undefined symbol')")
    with monkeypatch.context() as patch, pytest.raises(ImportError) as caught:
        patch.setattr("sys.path", [str(tmp_path)])
        patch.delitem(sys.modules, "torch_xla")
        compat.import_supported_wheels()
    assert str(caught.value) == (
        "torch_xla_status needs torch_xla 2.9.0, found 2.8.1. "
        'Run: pip install "torch==2.9.*" "torchaudio==2.9.*" "torch_xla[tpu]==2.9.0"'
    )


@pytest.mark.parametrize(
    ("reason", "advice"),
    [
        ("libpython3.so.1.0: cannot open shared object file", compat._libpython_advice()),
        (
            "undefined symbol",
            f"torch_xla_status needs torch_xla 2.9.0, which failed to import. {INSTALL}",
        ),
    ],
)
def test_a_wheel_that_does_not_load(reason, advice, tmp_path, monkeypatch):
    (tmp_path / "torch_xla.py").write_text(f"raise ImportError({reason!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_xla")
    with pytest.raises(ImportError) as caught:
        compat.import_supported_wheels()
    assert str(caught.value) == advice


@pytest.fixture
def unbuilt_checkout(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("*.so"))
    return tmp_path


def test_an_unbuilt_checkout_gives_way_to_the_installed_package(unbuilt_checkout):
    code = """
        import sys
        from torch_xla_status import is_enabled
        ours = [sys.modules[name] for name in sys.modules if name.startswith("torch_xla_status")]
        print(is_enabled(), {each.__file__.rpartition("/torch_xla_status/")[0] for each in ours})
        """
    output = run_script(code, path=str(PACKAGE.parent), cwd=unbuilt_checkout)
    assert output == f"True {{'{PACKAGE.parent}'}}\n"


def test_an_unbuilt_checkout_alone(unbuilt_checkout):
    result = python("-S", "-m", "torch_xla_status", "doctor", cwd=unbuilt_checkout)
    assert result.returncode == 1
    assert result.stderr.endswith(
        f"ImportError: torch_xla_status was found in {unbuilt_checkout}, but its C++ part is not "
        f"built for Python 3.{sys.version_info.minor}. Install a wheel, or run `pip install .` in "
        "the checkout (`pip install -e .` to work on the code).\n"
    )


def test_the_command_gives_the_version(tmp_path):
    command = [Path(sys.executable).with_name("torch-xla-status"), "--version"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output == f"{torch_xla_status.__version__}\n"
    assert importlib.metadata.version("torch_xla_status") == torch_xla_status.__version__
