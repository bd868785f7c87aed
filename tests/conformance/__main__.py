"""python -m conformance, from the tests folder. CPU and stock torch_xla are its two oracles."""

import argparse
import collections
import itertools
import os
import random
import re
import sys

import torch

from .cases import KINDS, SUBJECTS, cases_of
from .known import KNOWN, run_example
from .verdicts import FAILURES, verdicts
from .workers import run_all


def parse_options():
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for ops and modules")
    parser.add_argument("--kinds", nargs="+", choices=KINDS)
    parser.add_argument("--share", type=float, default=1, help="of the cases, drawn by the seed")
    parser.add_argument("--repeats", type=int, default=1, help="multiplies the number of cases")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show-known", action="store_true", help="list what stock gets wrong too")
    return parser.parse_args()


def batches_of(options):
    rng = random.Random(options.seed)
    for subject in filter(re.compile(options.only).search, SUBJECTS):
        cases = cases_of(subject, options.kinds, options.seed, options.repeats)
        drawn = [case for case in cases if rng.random() < options.share]
        for _, batch in itertools.groupby(drawn, lambda case: case.process):
            yield list(batch)


def count_mended():
    mended = 0
    for known, _, outcome in run_all([KNOWN], 1, run_example):
        if not known.describes(outcome):
            mended += 1
            print(f"no longer as its entry says, so remove that: {known}: {outcome}")
    return mended


def print_tally(name, counts):
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"{name}: {counts.total()} cases: {tally}")


def main():
    options = parse_options()
    torch.set_num_threads(1)
    mended, by_kind = count_mended(), collections.defaultdict(collections.Counter)
    for verdict, case, inputs, outcome in verdicts(list(batches_of(options)), options.jobs):
        by_kind[case.kind][verdict] += 1
        if verdict in FAILURES or (options.show_known and outcome and outcome.fault):
            error = f" (off by {outcome.error:.2g})" if outcome.fault == "wrong" else ""
            print(f"{verdict}: {case}: {outcome.fault}{error}: {inputs}: {outcome.detail}")
    for kind in filter(by_kind.get, KINDS):
        print_tally(f"  {kind}", by_kind[kind])
    counts = sum(by_kind.values(), collections.Counter())
    print_tally(f"seed {options.seed}", counts)
    return bool(mended or any(counts[verdict] for verdict in FAILURES) or not counts["agree"])


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
