"""python -m conformance, from the tests folder. It fails on a difference that is not known."""

import argparse
import collections
import os
import random
import re
import sys

import torch

import torch_xla_status  # noqa: F401

from .cases import KINDS, SUBJECTS, cases_of
from .known import KNOWN, is_known, run_example
from .workers import run_all


def main():
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for ops and modules")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--share", type=float, default=1, help="of the cases, drawn by the seed")
    parser.add_argument("--repeats", type=int, default=1, help="multiplies the number of cases")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show-known", action="store_true", help="list known differences too")
    options = parser.parse_args()

    torch.set_num_threads(1)
    rng = random.Random(options.seed)
    batches = [
        [
            case
            for case in cases_of(subject, options.kinds, options.seed, options.repeats)
            if rng.random() < options.share
        ]
        for subject in SUBJECTS
        if re.search(options.only, subject)
    ]
    counts = collections.Counter()
    for known, _, outcome in run_all([KNOWN], 1, run_example):
        if outcome.fault not in known.faults:
            counts["mended"] += 1
            print(f"no longer {' or '.join(known.faults)}, so remove its entry: {known}: {outcome}")
    for case, inputs, outcome in run_all(batches, options.jobs):
        verdict = (
            "agree" if not outcome.fault else "known" if is_known(case, inputs, outcome) else "new"
        )
        counts[verdict] += 1
        if verdict == "new" or (verdict == "known" and options.show_known):
            print(f"{verdict}: {case}: {outcome.fault}: {inputs}: {outcome.detail}", flush=True)
    print(
        f"seed {options.seed}: {counts.total() - counts['mended']} cases, {counts['agree']} agree, "
        f"{counts['known']} known differences, {counts['new']} new"
    )
    return bool(counts["new"] or counts["mended"] or not counts["agree"])


if __name__ == "__main__":
    sys.exit(main())
