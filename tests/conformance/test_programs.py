"""The generator of programs. `make test` runs a share of its programs after pytest."""

import pytest
from support import run_script


@pytest.mark.slow
def test_every_patch_is_reached_by_a_program():
    """For a new patch, add a template that reaches it to programs/templates.py."""
    output = run_script("from conformance.programs import reach; print(reach.unreached())")
    assert output == "[]\n"


def test_a_seed_draws_the_same_programs_in_any_process():
    script = """
        from conformance.programs.generator import draw
        from conformance.programs.program import source
        print(*(source(draw(f"0 {number}")[0]) for number in range(5)))
    """
    assert run_script(script, PYTHONHASHSEED="1") == run_script(script, PYTHONHASHSEED="2")


def test_a_program_without_a_single_answer_is_left_out():
    output = run_script(
        """
        from conformance.programs.oracle import expected_results
        from conformance.programs.program import Statement
        for text in [
            "x1.add_(1)",
            "x1.unfold(0, 2, 1).add_(1)",
            "x1[1:].add_(x1[:-1, :1])",
            "x2 = (x1 * 1e6).sin()",
            "dry_run(lambda: x1.mm(x1[0]))",
        ]:
            print(bool(expected_results((Statement("x1 = data(0, 4, 4)"), Statement(text)))))
        """
    )
    assert output.split() == ["True", "False", "False", "False", "False"]


def test_each_verdict_and_shrinking():
    output = run_script(
        """
        from conformance.programs.oracle import expected_results
        from conformance.programs.program import Statement, source
        from conformance.programs.sides import Died, Side
        from conformance.programs.verdicts import Judge
        def sleep(prelude):
            __import__("time").sleep(60)
        judge, side = Judge(), Side("cpu")
        def decide(*statements):
            return judge.decide(statements, expected_results(statements))
        start = Statement("x1 = data(0, 4).to(device)")
        ours = Statement("x1 += 'torch_xla_status' in os.sys.modules")
        both = Statement("x1 += x1.is_xla")
        disabled = Statement("with disabled():", (Statement("x1 += x1.is_xla and is_stock()"),))
        is_stock = Statement(
            "is_stock = lambda: not (ours := globals().get('torch_xla_status')) "
            "or not ours.is_enabled()"
        )
        aborts = Statement("x1.is_xla and os.abort()")
        for rest in [], [ours], [both], [aborts], [is_stock, disabled]:
            print(decide(start, *rest).verdict)
        hidden = decide(start, Statement("with checked():", (ours, both, Statement("sync()"))))
        shrunk = judge.shrink(hidden)
        print(hidden.verdict, "to", shrunk.verdict, source(shrunk.program) == source([start, ours]))
        try:
            side.call(sleep, seconds=1)
        except Died as death:
            print(death)
        """
    )
    assert output.splitlines() == [
        "match",
        "worse than stock",
        "silently unlike CPU",
        "refused",
        "as on stock under disabled()",
        "silently unlike CPU to worse than stock True",
        "hang",
    ]
