import re
import sys

import pytest
import torch
from support import python, run_script

from torch_xla_status._cli import trials
from torch_xla_status._cli.families import TRIALS, WORKLOADS

LAUNCH = """
import sys, torch, torch_xla
def work(index):
    torch.ones(3).to("xla")[torch.tensor([3]).to("xla")]
    print("torch_xla_status" in sys.modules)
if __name__ == "__main__":
    torch_xla.launch(work)
"""


def run(*args):
    return python("-m", "torch_xla_status", "run", *args)


def test_the_script_keeps_its_arguments_imports_and_exit_code(tmp_path):
    (tmp_path / "sibling.py").write_text("CODE = 7")
    script = tmp_path / "train.py"
    script.write_text("import sys, sibling; print(__name__, sys.argv[1:]); sys.exit(sibling.CODE)")
    result = run(script, "--", "--checked", "-h")
    assert (result.returncode, result.stdout) == (7, "__main__ ['--', '--checked', '-h']\n")


SHOW = """
import atexit, os, pickle, sys
class Own: pass
os.chdir("/")
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))) is Own))
raise KeyError(1)
"""


@pytest.mark.parametrize("program", ["app/__main__.py", "-m app", "app", "-", "/dev/stdin"])
def test_a_program_runs_as_under_python(program, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(SHOW)

    def outcome(*command):
        args = *command, *program.split(), "--ch", "--steps", "-m"
        result = python(*args, cwd=tmp_path, input=SHOW)
        output = re.sub(r"/proc/\w+/fd", "a pipe's folder", result.stdout)
        return result.returncode, output, result.stderr.splitlines()[-1]

    assert outcome("-m", "torch_xla_status", "run") == outcome()


@pytest.mark.parametrize("options", [[], ["--checked"]])
@pytest.mark.slow
def test_launched_processes(options, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(LAUNCH)
    result = run(*options, script)
    assert (result.stdout, result.returncode) == ("True\n", len(options))
    assert (f"to be in range [-3, 2], got 3, at {script}:4 (" in result.stderr) == bool(options)


def test_checked_covers_every_thread(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import threading, torch\n"
        "threading.Thread(target=lambda: torch.ones(3).to('xla')[torch.tensor([3])].cpu()).start()"
    )
    assert f"to be in range [-3, 2], got 3, at {script}:2 (" in run("--checked", script).stderr


def test_compare_covers_the_first_steps(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import torch, torch_xla_status\n"
        "torch_xla_status.disable()\n"
        "x = torch.full([2], -3.0).to('xla').requires_grad_()\n"
        "optimizer = torch.optim.SGD([x], 0)\n"
        "for step in range(5):\n"
        "    torch.nn.functional.elu(x).sum().backward()\n"
        "    optimizer.step()\n"
        "print(step)"
    )
    result = run("--compare", script)
    assert (result.returncode, result.stdout) == (0, "4\n")
    assert "torch_xla_status: comparing the first 2 steps: 1 calls so far\n" in result.stderr
    assert "  elu_backward  train.py:6  result  2      41        2\n" in result.stderr


def test_profile_reports_the_first_steps_and_an_error_is_shown_once(tmp_path):
    (script := tmp_path / "train.py").write_text(
        """import torch, torch_xla
model = torch.nn.Embedding(3, 2).to("xla")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for token in (0, 1, 2, 1, -1):
    model(torch.tensor([token]).to("xla")).sum().backward()
    optimizer.step()
    torch_xla.sync()
"""
    )
    result = run("--profile", "--checked", script)
    report, _, error = result.stderr.partition("Traceback")
    assert result.returncode == 1 and "Ran 2 graphs. The peak is " in report
    assert error.count("expected every index") == 1 and len(error.splitlines()) < 12


@pytest.mark.slow
def test_profile_reaches_replicas_that_are_threads(tmp_path):
    (script := tmp_path / "train.py").write_text(
        """import torch, torch_xla
def train(rank):
    model = torch.nn.Linear(8, 8).to("xla")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.ones(8).to("xla")).sum().backward()
        optimizer.step()
        torch_xla.sync()
if __name__ == "__main__":
    torch_xla.launch(train)
"""
    )
    result = python("-m", "torch_xla_status", "run", "--profile", script, CPU_NUM_DEVICES="2")
    assert (result.returncode, result.stderr.count("Ran 2 graphs.")) == (0, 2), result.stderr


def test_the_switch_for_notebooks():
    output = run_script(
        """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.showtraceback = lambda *args, **kwargs: None
        shell.run_cell("%load_ext torch_xla_status")
        for mode in ("on", "off"):
            shell.run_cell(f"%checked {mode}")
            result = shell.run_cell("import torch; x = torch.ones(3).to('xla')[torch.tensor([3])]")
            print(getattr(result.error_in_exec, "op", None))
        """
    )
    assert output == "index\nNone\n"


@pytest.mark.parametrize("is_colabs", [False, True])
def test_a_notebook_shows_the_trace_once_and_has_a_doctor(is_colabs):
    code = """if True:
        import IPython
        shell = IPython.InteractiveShell.instance(colors="NoColor")
        shell.run_cell("import torch, torch_xla_status; torch.ones(2).to('xla').roll(1, 5)")
        shell.run_cell("%load_ext torch_xla_status")
        shell.run_cell("%doctor")
        shell.run_cell("%%profile --no-run --memory 1e3\\ny = torch.ones(999).to('xla').sin()")
        print(IPython.version_info[0] == 7)
    """
    path = f"{sys.prefix}/ipython7" if is_colabs else ""  # `make` installs it.
    result = python("-c", code, path=path, LIBTPU_INIT_ARGS="--flag")
    assert (result.stdout + result.stderr).count("Status Propagation Trace:") == 1
    for line in ["libtpu: not installed", "LIBTPU_INIT_ARGS=--flag", "a good call: matches CPU"]:
        assert line in result.stdout.splitlines()
    assert "It does not fit in 1000 B: it needs " in result.stdout
    assert result.stdout.splitlines()[-1] == str(is_colabs)


@pytest.mark.slow
def test_doctor_tries_the_ops():
    code = """if True:
        from torch_xla_status import __main__, _cli
        _cli.trials._TURNS = _cli.trials._STEPS = 1  # The times themselves are not tested.
        raise SystemExit(__main__.main())
    """
    result = python("-c", code, "doctor", "--ops")
    assert result.returncode == 0, result.stdout
    rows = re.findall(r"^\| (.+) \| matches( \| [\d.]+){3} \|$", result.stdout, re.MULTILINE)
    assert [name for name, _ in rows] == list(TRIALS) == list(WORKLOADS)
    assert f"torch_xla_status: trying roll, 1 of {len(TRIALS)}\n" in result.stderr
    assert "UserWarning" not in result.stderr


def test_doctor_goes_on_after_a_failure_and_says_what_to_skip(monkeypatch, capsys):
    def broken(x):
        raise KeyError("a | b")

    def seconds(workload, on_stock):
        is_slower = workload is WORKLOADS["unpooling"].run and not on_stock
        return 0.004 if is_slower else 0.002

    chosen = {"roll": broken, "unpooling": torch.neg, "ranges": torch.neg}
    monkeypatch.setattr(trials, "TRIALS", chosen)
    monkeypatch.setattr(trials, "_seconds", seconds)
    assert not trials.try_ops()
    assert capsys.readouterr().out.splitlines()[3:] == [
        r"| roll | FAILED: KeyError: 'a \| b' | 2.00 | 2.00 | 1.00 |",
        "| unpooling | matches | 4.00 | 2.00 | 2.00 |",
        "| ranges | matches | 2.00 | 2.00 | 1.00 |",
        "",
        "Wrong, or over 1.25 times stock's time: roll, unpooling.",
        "This leaves them to stock, whose own faults docs/ops.md lists:",
        "TORCH_XLA_STATUS_SKIP=max_unpool2d,max_unpool3d,roll",
    ]


def test_every_op_that_doctor_advises_can_be_skipped():
    ops = " ".join(workload.ops for workload in WORKLOADS.values())
    result = python("-c", "import torch_xla_status", TORCH_XLA_STATUS_SKIP=ops)
    assert result.returncode == 0, result.stderr


def test_a_missing_script():
    result = run("absent.py")
    assert result.returncode == 2
    assert result.stderr == "torch_xla_status: cannot open 'absent.py': no such file\n"


def test_doctor():
    result = python("-m", "torch_xla_status", "doctor")
    assert result.returncode == 0
    assert "torch_xla: 2.9.0\n" in result.stdout
    assert result.stdout.endswith(
        "device: CPU x 1\na good call: matches CPU\n"
        "a bad call: roll(): expected `dims` to be in range [-3, 2] for f32[1,4,4], got 5.\n"
    )
