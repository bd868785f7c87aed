"""python -m torch_xla_status: runs an unmodified script, or reports on the installation."""

import argparse
import sys

from ._cli.doctor import doctor
from ._cli.run import run


def main() -> int:
    parser = argparse.ArgumentParser("python -m torch_xla_status")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="print versions and try a small call, for a bug report")
    runner = commands.add_parser("run", help="run a script with the extension on")
    runner.add_argument("--checked", action="store_true", help="run it under checked()")
    runner.add_argument("--nans", action="store_true", help="run it under checked(nans=True)")
    runner.add_argument("script")
    runner.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    options = parser.parse_args()
    if options.command == "doctor":
        return doctor()
    # argparse drops a leading "--", which is the script's to see.
    args = sys.argv[sys.argv.index(options.script, 2) + 1 :]
    return run(options.script, args, options.checked or options.nans, options.nans)


if __name__ == "__main__":
    sys.exit(main())
