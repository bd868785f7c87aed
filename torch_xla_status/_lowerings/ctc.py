"""The CTC loss and its gradient, each one loop over time.

A target of L labels has 2L + 1 states: its labels, with blanks around them. Arrays of states are
[time, batch, state], and hold logarithms.
"""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from .._xla.targets import Compiler
from .builder import hlo
from .builder.barrier import stored
from .builder.hlo import Op, broadcast_to, constant, full, iota, loop, move_dim, shape_of, where
from .builder.indexed import scatter_by_row, take, take_by_row


class _Lattice(NamedTuple):
    labels: Op  # [batch, state]
    may_skip: Op  # Whether a state can be entered from two states back.
    past_last: Op  # How far a state lies beyond the last blank.
    emissions: Op  # The log-probability of each state's label; -inf past the target's end.
    input_lengths: Op  # [batch, state]


def _lattice(
    compiler: Compiler, log_probs: Op, given: Sequence[Op], blank: int, states: int
) -> _Lattice:
    targets, input_lengths, target_lengths = given
    like = full(log_probs, 0, [shape_of(log_probs)[1], states], "s32")
    state, two = iota(like, 1, "s32"), constant(like, 2)
    targets, target_lengths = targets.cast("s32"), target_lengths.cast("s32")

    def by_row(op: Op) -> Op:
        return op.cast("s32").broadcast_in_dim(shape_of(like), [0])

    if len(shape_of(targets)) == 1:
        batch = shape_of(like)[0]
        earlier = hlo.pad(target_lengths, 0, {0: (batch, -1, 0)})
        starts = hlo.reduce_window(earlier, operator.add, 0, {0: (batch, 1)})
        labels = take(compiler, targets, 0, by_row(starts) + state / two)
    else:
        labels = take_by_row(compiler, targets, state / two)
    last = by_row(target_lengths) * two
    labels = where((state % two != like) & (state < last), labels, blank)
    by_class = stored(compiler, move_dim(log_probs, 0, 2))
    emissions = move_dim(stored(compiler, take_by_row(compiler, by_class, labels)), 2, 0)
    return _Lattice(
        labels,
        may_skip=labels != _shifted(labels, blank, 2),
        past_last=state - last,
        emissions=where(broadcast_to(state <= last, shape_of(emissions)), emissions, -math.inf),
        input_lengths=by_row(input_lengths),
    )


def _shifted(states: Op, fill: float, by: int) -> Op:
    """Moves each value `by` states on."""
    size = shape_of(states)[1]
    by = max(min(by, size), -size)
    return hlo.pad(states, fill, {1: (by, -by, 0)})


def _only_in(chosen: Op, like: Op) -> Op:
    return where(chosen, full(like, 0, shape_of(chosen)), -math.inf)


def _finite_or_zero(peak: Op) -> Op:
    return where(peak == constant(peak, -math.inf), 0, peak)


def _merged(states: Op, may_skip: Op, direction: int) -> Op:
    """Adds up the ways into each state: from itself, from its neighbour, and over a blank."""
    near = _shifted(states, -math.inf, direction)
    far = where(may_skip, _shifted(states, -math.inf, 2 * direction), -math.inf)
    peak = _finite_or_zero(states.max(near).max(far))
    return ((states - peak).exp() + (near - peak).exp() + (far - peak).exp()).log() + peak


def ctc_loss(
    compiler: Compiler, log_probs: Op, *rest: Op, blank: int, states: int
) -> tuple[Op, Op]:
    """Returns the losses, and the probability of reaching each state as [batch, time, state]."""
    lattice = _lattice(compiler, log_probs, rest, blank, states)

    def advance(
        time: Op, now: Op, alphas: Op, emissions: Op, may_skip: Op, lengths: Op
    ) -> list[Op]:
        now = where(time < lengths, _merged(now, may_skip, 1) + hlo.row_at(emissions, time), now)
        return [now, hlo.with_row(alphas, time, now), emissions, may_skip, lengths]

    state = iota(lattice.labels, 1, "s32")
    start = _only_in(state == constant(state, 0), log_probs)
    fixed = lattice.emissions, lattice.may_skip, lattice.input_lengths
    unwritten = hlo.full_like(lattice.emissions, 0)
    end, alphas, *_ = loop(shape_of(log_probs)[0], advance, [start, unwritten, *fixed])
    end = where(lattice.past_last >= constant(state, -1), end, -math.inf)
    peak = _finite_or_zero(hlo.reduce(end, lambda a, b: a.max(b), -math.inf, [1]))
    shares = (end - peak.broadcast_in_dim(shape_of(end), [0])).exp()
    return -(hlo.reduce(shares, operator.add, 0, [1]).log() + peak), move_dim(alphas, 0, 1)


def ctc_loss_backward(compiler: Compiler, *operands: Op, blank: int, zero_infinity: bool) -> Op:
    grad, losses, alphas, log_probs, *rest = operands
    lattice = _lattice(compiler, log_probs, rest, blank, states=shape_of(alphas)[2])
    steps, batch, classes = shape_of(log_probs)

    def recede(turn: Op, now: Op, betas: Op, emissions: Op, may_skip: Op, lengths: Op) -> list[Op]:
        time = constant(turn, steps - 1) - turn
        now = where(time < lengths, _merged(now, may_skip, -1) + hlo.row_at(emissions, time), now)
        return [now, hlo.with_row(betas, time, now), emissions, may_skip, lengths]

    fixed = lattice.emissions, _shifted(lattice.may_skip, 0, -2), lattice.input_lengths
    end = _only_in(lattice.past_last == constant(lattice.past_last, 0), log_probs)
    _, betas, *_ = loop(steps, recede, [end, hlo.full_like(lattice.emissions, 0), *fixed])

    visits = move_dim(alphas, 1, 0) + betas - _finite_or_zero(lattice.emissions)
    visits = (visits + losses.broadcast_in_dim(shape_of(visits), [1])).exp()
    # CPU's forward leaves the rest of `alphas` unwritten.
    is_state = broadcast_to(lattice.past_last <= constant(lattice.past_last, 0), shape_of(visits))
    is_time = iota(visits, 0, "s32") < broadcast_to(lattice.input_lengths, shape_of(visits))
    visits = stored(compiler, where(is_state & is_time, visits, 0))
    visits = stored(compiler, move_dim(visits, 0, 2))
    zeros = full(visits, 0, [batch, classes, steps])
    expected = scatter_by_row(compiler, zeros, lattice.labels, visits)

    def by_row(op: Op) -> Op:
        return op.broadcast_in_dim(shape_of(log_probs), [1])

    # An infinity in either makes CPU's gradient NaN.
    poison = (log_probs + by_row(losses)) * constant(log_probs, 0)
    result = (log_probs.exp() - move_dim(expected, 2, 0) + poison) * by_row(grad)
    counts = iota(log_probs, 0, "s32") < by_row(rest[1].cast("s32"))
    if zero_infinity:
        counts &= by_row(losses != constant(losses, math.inf))
    return where(counts, result, 0).cast(hlo.dtype_of(log_probs))
