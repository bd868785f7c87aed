"""python -m conformance.programs.reach lists the patches that no generated program reaches."""

import contextlib
import itertools

from .generator import Draft
from .operands import TENSOR
from .program import execute, namespace, on_each_rank
from .sides import Died, Side
from .templates import KINDS

_ROUNDS = 3  # A patch may need one form of a template, which a round may not draw.

# Functions of patches, with the reason why no program can reach each.
_OUT_OF_REACH = {
    # It needs a handler compiled from C++, and the plugin that runs one. tests/ffi has both.
    "torch_xla_status.ffi._handlers.register_custom_call_target",
    # It only refuses a call that CPU has no reason to. tests/distributed has its message.
    "torch_xla_status._distributed.sharding.refuse_manual_sharding",
    # torch_xla's kernels for these need JAX 0.7.1. tests/pallas runs on that too.
    "torch_xla_status._kernels.paged_attention.forward_only.<locals>.call for "
    "ragged_paged_attention",
    "torch_xla_status._kernels.paged_attention.forward_only.<locals>.call for "
    "multi_queries_paged_attention",
}


def _with_every_template(prelude, key, kind, opening):
    """Returns programs. A template that does not fit into one starts the next."""
    drafts = []
    for template in KINDS[kind].templates:
        if drafts and drafts[-1].add(template):
            continue
        drafts.append(draft := Draft(f"{key} {template}"))
        if opening:
            draft.open_with(opening)
        # A block needs a statement to take in, and a write may need another operand.
        tries = (draft.add(TENSOR) and draft.add(template) for _ in range(10))
        assert any(tries), f"CPU accepts no form of {template}"
    return [draft.program for draft in drafts]


def _functions():
    """Returns a name for each patch's function. One that serves several bindings counts once."""
    from torch_xla_status._xla.patches import PATCHES

    names = {}
    for patch in PATCHES:
        name = f"{patch.ours.__module__}.{patch.ours.__qualname__}"
        names.setdefault(patch.ours, f"{name} for {patch.name}" if "<locals>" in name else name)
    return names


def _declared(prelude):
    return set(_functions().values())


def _reached(prelude, program):
    from torch_xla_status._xla.patches import PATCHES

    functions, reached = _functions(), set()

    def noting(ours):
        def note(*args, **kwargs):
            reached.add(functions[ours])
            return ours(*args, **kwargs)

        return note

    for patch in PATCHES:
        patch.ours = noting(patch.ours)

    def run():
        names = namespace(prelude)
        for statement in program:
            with contextlib.suppress(Exception):  # Whether they are right is for the verdicts.
                execute([statement], names)

    on_each_rank(prelude, program, run)
    return reached


def unreached():
    cpu, ours = Side("cpu"), Side("ours")
    declared = ours.call(_declared)
    assert declared >= _OUT_OF_REACH, "an exemption names no patch"
    left = declared - _OUT_OF_REACH
    for turn, kind in itertools.product(range(_ROUNDS), KINDS):
        for opening in KINDS[kind].openings or [None]:
            if turn and not left:
                return []
            for program in cpu.call(_with_every_template, f"{kind} {turn}", kind, opening):
                with contextlib.suppress(Died):
                    left -= ours.call(_reached, program, seconds=120)
    return sorted(left)


if __name__ == "__main__":
    print(unreached())
