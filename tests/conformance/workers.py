"""Runs cases in forked processes, so that a crash or a hang fails one case and not the run."""

import multiprocessing
import os
import resource
import time
import warnings
from multiprocessing.connection import wait

import torch
import torch_xla  # noqa: F401

import torch_xla_status

from .judge import Outcome, ask_cpu, is_fair, judge, summarize
from .variations import NothingToDraw, tensors_in

SECONDS_A_CASE = 90


def _is_wrong_on_cpu(case, trial, expected):
    """CPU's antialiased resize to a width of 1 repeats its first row."""
    is_antialiased = case.subject.endswith("_aa") or trial.inputs[1].get("antialias")
    return is_antialiased and any(each.shape[-1:] == (1,) for each in tensors_in(expected))


def run_case(case, report):
    """Reports the inputs once CPU has answered, and returns None if it cannot judge them."""
    try:
        trial = case.draw()
    except NothingToDraw:
        return None
    except Exception as error:
        report("no inputs")
        return Outcome("not drawn", repr(error))
    expected = ask_cpu(trial)
    if not is_fair(trial, expected) or (case.context and isinstance(expected, Exception)):
        return None
    if _is_wrong_on_cpu(case, trial, expected):
        return None
    report(summarize(trial.inputs))
    return judge(trial, expected, dtypes_were_changed=case.kind == "mixed")


def run_case_on_stock(case, report):
    torch_xla_status.disable()
    return run_case(case, report)


def _work(cases, run, pipe):
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if context := getattr(cases[0], "context", None):
        context.enter()
    torch.zeros(1).to("xla")  # Autograd counts the devices once, at the first backward().
    for case in cases:
        pipe.send(run(case, pipe.send))


class _Worker:
    def __init__(self, cases, run):
        self.cases, self.inputs, self.since = list(cases), None, time.monotonic()
        self.pipe, theirs = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_work, args=(cases, run, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def finish_case(self, outcome):
        case, inputs = self.cases.pop(0), self.inputs
        self.inputs, self.since = None, time.monotonic()
        # Without inputs, CPU could not judge the case, or died of it.
        return case, inputs, outcome if inputs is not None else None

    def stop(self):
        self.process.kill()
        self.process.join()
        self.pipe.close()


def run_all(batches, jobs, run=run_case, seconds=SECONDS_A_CASE):
    """Yields (case, inputs, outcome), with None for the outcome of a case that was skipped.

    Each batch starts in a new process, with cold caches, in the context of its first case.
    """
    waiting, workers = [batch for batch in batches if batch], []
    while waiting or workers:
        while waiting and len(workers) < jobs:
            workers.append(_Worker(waiting.pop(0), run))
        ready = wait([worker.pipe for worker in workers], timeout=1)
        for worker in list(workers):
            death = None
            if worker.pipe in ready:
                try:
                    message = worker.pipe.recv()
                except EOFError:
                    worker.process.join()
                    death = Outcome("crash", f"exit code {worker.process.exitcode}")
                else:
                    if isinstance(message, str):
                        worker.inputs = message
                    else:
                        yield worker.finish_case(message)
            elif time.monotonic() - worker.since > seconds:
                death = Outcome("hang", f"over {seconds} s")
            if death:
                yield worker.finish_case(death)
            if death or not worker.cases:
                worker.stop()
                workers.remove(worker)
                if worker.cases:
                    waiting.insert(0, worker.cases)
