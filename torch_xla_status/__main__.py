"""The command line: runs an unmodified script, or reports on the installation."""

import argparse
import sys

from . import __version__
from ._cli.doctor import doctor
from ._cli.run import Tools, run


def main(program: str = "torch-xla-status") -> int:
    parser = argparse.ArgumentParser(program)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    checkup = commands.add_parser("doctor", help="print versions and try a call, for a bug report")
    checkup.add_argument("--ops", action="store_true", help="compare the corrected ops with CPU")
    runner = commands.add_parser(
        "run", help="run a script with the extension on", allow_abbrev=False
    )
    runner.add_argument("--checked", action="store_true", help="find bad labels and indices")
    runner.add_argument("--nans", action="store_true", help="also find the op behind a NaN")
    runner.add_argument("--compare", action="store_true", help="compare its first steps with CPU")
    runner.add_argument(
        "--steps", type=int, default=2, help="for --compare and --profile (default: 2)"
    )
    runner.add_argument("--explain", action="store_true", help="report what made it slow")
    runner.add_argument("--profile", action="store_true", help="report memory and time by line")
    runner.add_argument("-m", action="store_true", help="the script is a module, as in python -m")
    runner.add_argument("script", help="a file, or - for stdin; its own arguments follow it")
    own, scripts = _split(sys.argv[1:])
    options = parser.parse_args(own)
    if options.command == "doctor":
        return doctor(options.ops)
    if options.steps < 1:
        runner.error(f"expected --steps to be positive, got {options.steps}")
    compared, profiled = (options.steps * on for on in (options.compare, options.profile))
    tools = Tools(
        options.checked or options.nans, options.nans, compared, options.explain, profiled
    )
    return run(own[-1], options.m, scripts, tools)


def _split(args: list[str]) -> tuple[list[str], list[str]]:
    """Cuts after the script's name. argparse would take some of what follows for its own."""
    for position, arg in enumerate(args[1:], 1):
        is_script = (arg == "-" or not arg.startswith("-")) and args[position - 1] != "--steps"
        if args[0] == "run" and is_script:
            return args[: position + 1], args[position + 1 :]
    return args, []


if __name__ == "__main__":
    sys.exit(main("python -m torch_xla_status"))
