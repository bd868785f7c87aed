"""The conformance suite's own machinery. `make test` runs a slice of its cases after pytest."""

import pytest
from support import run_script


@pytest.mark.slow
def test_a_crash_or_a_hang_fails_one_case():
    output = run_script(
        """
        import os, time
        from conformance.judge import Outcome
        from conformance.workers import run_all
        def run(case, report):
            if case == "dies on cpu":
                os.abort()
            report("inputs")
            {"aborts": os.abort, "hangs": lambda: time.sleep(60)}.get(case, int)()
            return Outcome()
        cases = ["first", "aborts", "dies on cpu", "hangs", "last"]
        print([outcome and outcome.fault for *_, outcome in run_all([cases], 1, run, seconds=15)])
        """
    )
    assert output == "['', 'crash', None, 'hang', '']\n"


def test_stocks_faults_are_found():
    output = run_script(
        """
        import torch_xla_status
        from conformance.known import Known, run_example
        from conformance.workers import run_all
        torch_xla_status.disable()
        examples = [
            "T(2).roll(1)", "T(2, 3).amax()",
            "F.avg_pool2d(T(1, 2, 2), 3)", "T(2).bool().floor()", "T(0, 3).roll(1, 0)",
        ]
        batch = [Known("", example, "") for example in examples]
        print([outcome.fault for *_, outcome in run_all([batch], 1, run_example)])
        """
    )
    assert output == "['', 'other shape', 'missed', 'late', 'crash']\n"


@pytest.mark.slow
def test_every_context_can_run_an_op():
    output = run_script(
        """
        from conformance.cases import Case
        from conformance.contexts import CONTEXTS
        from conformance.verdicts import verdicts
        batches = [[Case("sin", kind, 0, 0), Case("hypot", kind, 0, 0)] for kind in CONTEXTS]
        print([str(case) for verdict, case, *_ in verdicts(batches, 1) if verdict != "agree"])
        """
    )
    assert output == "[]\n"


@pytest.mark.slow
def test_a_result_that_depends_on_an_earlier_call_is_found():
    output = run_script(
        """
        import torch
        from conformance.cases import OPS, SIBLINGS, cases_of
        from conformance.verdicts import verdicts
        first_numbers = {}
        def add(x, number, **options):
            if x.is_xla and not torch.is_tensor(number):
                number = first_numbers.setdefault(x.dtype, number)
            return torch.add(x, number, **options)
        OPS["add"].op = add
        batches = [cases_of("add", [kind], 0, 1) for kind in SIBLINGS]
        found = {case.kind for verdict, case, *_ in verdicts(batches, 1) if verdict == "history"}
        print(sorted(found))
        """
    )
    assert output == "['after-sibling', 'before-sibling']\n"


def test_nothing_excuses_a_case_that_stock_gets_right():
    output = run_script(
        """
        from conformance.cases import Case
        from conformance.judge import Outcome
        from conformance.verdicts import verdict_on
        case, inputs = Case("addmm", "dtypes", 0, 0), "bfloat16[2]"
        near, far = Outcome("wrong", error=0.01), Outcome("wrong", error=0.5)
        pairs = (near, near), (near, Outcome()), (far, far), (Outcome("crash"), far)
        print([verdict_on(case, inputs, ours, stocks) for ours, stocks in pairs])
        """
    )
    assert output == "['known', 'worse', 'new', 'worse']\n"


def test_what_shows_no_agreement_is_counted_apart():
    output = run_script(
        """
        import torch
        from conformance.cases import Trial
        from conformance.judge import ask_cpu, judge
        def verdict(function, *args, values=slice(None)):
            trial = Trial(lambda device, args, kwargs: function(*args), (args, {}), values)
            outcome = judge(trial, ask_cpu(trial))
            print(outcome.fault or outcome.verdict)
        x = torch.ones(2, 3)
        verdict(torch.sin, x)
        verdict(torch.mm, x, x, values=slice(0))
        verdict(torch.sin, x, values=slice(0))
        verdict(torch.numel, x)
        verdict(lambda x, index: x.index_select(0, index + 5), x, torch.tensor([0]))
        """
    )
    assert output.splitlines() == ["agree"] * 2 + ["no values compared"] * 2 + ["bad call runs"]


def test_the_table_of_limits_is_current():
    run_script(
        """
        from conformance.known import LIMITS, with_current_table
        assert with_current_table(LIMITS.read_text()) == LIMITS.read_text()
        """
    )
