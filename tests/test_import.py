import sys

import pytest
import torch
import torch.nn.functional as F
from support import data, python, run_script

import torch_xla_status
from torch_xla_status._runtime import compat

INSTALL = 'Run: pip install "torch==2.9.*" torch_xla==2.9.0'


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
