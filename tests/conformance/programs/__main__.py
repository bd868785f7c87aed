"""python -m conformance.programs, from the tests folder.

A printed program runs as it is after `from conformance.programs.prelude.ours import *`.
"""

import argparse
import collections
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .templates import KINDS
from .verdicts import ASKED_FOR_STOCK, CHANNELS_LAST, MATCH, SILENT, WORSE, Judge

_MOST_SILENT = 0.002  # As a share of the programs.


def parse_options():
    parser = argparse.ArgumentParser("python -m conformance.programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--only", choices=KINDS, help="a kind that every program is built around")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--no-shrink", action="store_true")
    return parser.parse_args()


def main():
    options, judge, start = parse_options(), Judge(), time.monotonic()
    numbers, counts = range(options.first, options.first + options.count), collections.Counter()

    def run(number):
        finding = judge.decide(*judge.draw(f"{options.seed} {number}", options.only))
        if finding.verdict not in (MATCH, ASKED_FOR_STOCK, CHANNELS_LAST):
            finding = finding if options.no_shrink else judge.shrink(finding)
            print(f"\n# program {number}: {finding.verdict}\n{finding}\n", end="")
        return finding.verdict

    with ThreadPoolExecutor(options.jobs) as pool:
        for done, verdict in enumerate(pool.map(run, numbers), 1):
            counts[verdict] += 1
            if done % 100 == 0 or done == options.count:
                tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
                seconds = time.monotonic() - start
                print(f"\nseed {options.seed}: {done} programs in {seconds:.0f} s: {tally}")
    return bool(counts[WORSE] or counts[SILENT] > _MOST_SILENT * options.count)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
