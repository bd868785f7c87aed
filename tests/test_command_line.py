import pytest
from support import python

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


@pytest.mark.parametrize("options", [[], ["--checked"]])
def test_launched_processes(options, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(LAUNCH)
    result = run(*options, script)
    assert (result.stdout, result.returncode) == ("True\n", len(options))
    assert (f"to be in range [-3, 2], got 3, at {script}:4 (" in result.stderr) == bool(options)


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
