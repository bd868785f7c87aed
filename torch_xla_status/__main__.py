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
    runner = commands.add_parser("run", help="run a script with the extension on")
    runner.add_argument("--checked", action="store_true", help="find bad labels and indices")
    runner.add_argument("--nans", action="store_true", help="also find the op behind a NaN")
    runner.add_argument("--compare", action="store_true", help="compare its first steps with CPU")
    runner.add_argument("--steps", type=int, default=2, help="how many to compare (default: 2)")
    runner.add_argument("--explain", action="store_true", help="report what made it slow")
    runner.add_argument("script")
    runner.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    options = parser.parse_args()
    if options.command == "doctor":
        return doctor(options.ops)
    if options.steps < 1:
        runner.error(f"expected --steps to be positive, got {options.steps}")
    # argparse drops a leading "--", which is the script's to see.
    args = sys.argv[sys.argv.index(options.script, 2) + 1 :]
    steps = options.steps if options.compare else 0
    tools = Tools(options.checked or options.nans, options.nans, steps, options.explain)
    return run(options.script, args, tools)


if __name__ == "__main__":
    sys.exit(main("python -m torch_xla_status"))
