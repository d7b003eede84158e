"""The pass that makes a policy greedy and encloses TV − V, with which every proof ends.

`choice[s]` is the place of the chosen row among the rows of state s.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels import dense
from fastdp.kernels.bellman import EPSILON, advantage_from, expectation
from fastdp.kernels.dense import Form, either
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import lane, lowest_bit, not_below, pair, pick, successor, where_greater
from fastdp.kernels.tables import AHEAD, ONE, Index, prefetch_row, span

GROUP = np.uint64(8)  # The bounds that `not_below` compares at once.
_prefetch_row = either(prefetch_row, dense.prefetch_row)


class QBounds(NamedTuple):
    """What action elimination knows: no row's Q-value is above `rows[row]` + `lift`."""

    rows: np.ndarray  # With a group to spare.
    lift: float
    is_level: bool  # All values are equal, so no entry need be read.
    stride: int  # Above 1, rows far from the current one are only sampled, which proves nothing.


@inline
def _read(
    tables: Form,
    gamma: float,
    row: Index,
    base: Index,
    values: np.ndarray,
    own: float,
    margin: float,
    is_level: bool,
) -> tuple:
    """A row's `advantage`, with `margin` times its error on top."""
    means = (0.0, 0.0, 0) if is_level else expectation(tables, row, base, values, own)
    gain, error = advantage_from(tables, gamma, row, base, own, means)
    return gain + margin * error, error


@inline
def _leading(row: Index, gain: float, error: float, to_beat: float) -> tuple:
    """The chosen row; its advantage and the error in that; what another must beat; and the bounds
    on the greatest advantage. The pairs let `_challenged` do without a branch."""
    return row, pair(gain, error), pair(to_beat, to_beat), gain + error, gain - error


@inline
def _challenged(best: tuple, row: Index, rival: float, doubt: float, blur: float) -> tuple:
    """`best`, as from `_leading`, after one more row."""
    chosen, kept, to_beat, above, below = best
    most, least = rival + doubt, rival - doubt
    return (
        pick(least > lane(to_beat, 0), row, chosen),
        where_greater(pair(least, least), to_beat, pair(rival, doubt), kept),
        where_greater(pair(least, least), to_beat, pair(most + blur, most + blur), to_beat),
        most if most > above else above,
        least if least > below else below,
    )


@inline
def _among_all(
    tables: Form, gamma: float, values: np.ndarray, state: Index, margin: float, holder: tuple
) -> tuple:
    row, last, base = span(tables.state_ptr, tables.patterns, state)
    own, (held, loyalty) = values[state], holder
    best, blur = _leading(row, -np.inf, 0.0, -np.inf), 2 * EPSILON * abs(own)
    while row < last:
        rival, doubt = _read(tables, gamma, row, base, values, own, margin, False)
        best, row = _challenged(best, row, rival, doubt, blur), successor(row)
    if loyalty >= 0 and best[0] != held:
        gain, error = _read(tables, gamma, held, base, values, own, margin, False)
        if not best[4] > gain + error + blur + loyalty:
            return held, pair(gain, error), best[2], best[3], best[4]
    return best


@inline
def _open_rows(bounds: QBounds, row: Index, last: Index, limit: float) -> Index:
    """A bit for each row, of the group that starts at `row`, whose bound reaches `limit`."""
    return not_below(bounds.rows, row, limit) & ((ONE << min(last - row, GROUP)) - ONE)


@inline
def _among_open(
    tables: Form,
    gamma: float,
    values: np.ndarray,
    state: Index,
    margin: float,
    holder: tuple,
    bounds: QBounds,
) -> tuple:
    """As `_among_all`, reading only the rows that could win, and renewing their bounds."""
    group, last, base = span(tables.state_ptr, tables.patterns, state)
    own, (held, loyalty), stride = values[state], holder, bounds.stride
    blur, headroom = 2 * EPSILON * abs(own), bounds.lift - own
    slack = 2 * blur + 4 * EPSILON * abs(bounds.lift)
    gain, error = _read(tables, gamma, held, base, values, own, margin, bounds.is_level)
    best = _leading(held, gain, error, gain + error + blur + (loyalty if loyalty > 0 else 0.0))
    limit, bounds.rows[held] = gain - error - headroom - 2 * slack, -np.inf
    while group < last:
        waiting, step = ONE, np.uint64(stride)
        if stride == 1 or -2 * stride <= np.int64(group) - np.int64(held) < stride:
            waiting, step = _open_rows(bounds, group, last, limit), GROUP
        while waiting:
            row, waiting = group + lowest_bit(waiting), waiting & (waiting - ONE)
            if not bounds.rows[row] + headroom + slack < best[4]:
                rival, doubt = _read(tables, gamma, row, base, values, own, margin, bounds.is_level)
                bounds.rows[row] = rival + 2 * doubt + slack - headroom
                best = _challenged(best, row, rival, doubt, blur)
        group += step
    bounds.rows[held] = gain + 2 * error + slack - headroom
    return best


@inline
def _fetch_open(tables: Form, values: np.ndarray, state: Index, bounds: QBounds) -> None:
    """Ask for the rows of `state` that are likely to be read, unless it has many."""
    first, last, _ = span(tables.state_ptr, tables.patterns, state)
    if last - first <= GROUP:
        waiting = _open_rows(bounds, first, last, values[state] - bounds.lift)
        while waiting:
            _prefetch_row(tables, first + lowest_bit(waiting))
            waiting &= waiting - ONE


@kernel
def tighten(rewards: np.ndarray, shift: float, rows: np.ndarray, start: int, stop: int) -> None:
    """Add `shift` to the bounds, rounding up, but to no more than the rewards."""
    for row in range(np.uint64(start), np.uint64(stop)):
        moved = rows[row] + shift + 2 * EPSILON * (abs(rows[row]) + abs(shift))
        rows[row] = moved if moved < rewards[row] else rewards[row]


@kernel
def improve(
    tables: Form,
    gamma: float,
    live: np.ndarray,
    values: np.ndarray,
    bounds: QBounds | None,
    choice: np.ndarray,
    loyalty: float,
    pushes: np.ndarray,
    ratio: float,
    side: float,
    residuals: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Make `choice` greedy for `values`, and enclose TV − V, rounding included.

    Ties within rounding go to the first row. If `loyalty` is not negative, the current choice
    stands unless it loses by that much. With a `side` of ±1, each state earns that times its
    `Push` on top. `residuals` may be empty. Returns the fields of a `Check`.
    """
    high, low, chosen_low = -np.inf, np.inf, np.inf
    top, bottom, noise, changed = -np.inf, np.inf, 0.0, 0
    excess, overshoot, margin = 0.0, 0.0, 16 * side
    for state in range(np.uint64(start), np.uint64(stop)):
        if not live[state]:
            continue
        first = span(tables.state_ptr, tables.patterns, state)[0]
        holder = first + np.uint64(choice[state] if loyalty >= 0 else 0), loyalty
        if bounds is None:
            best = _among_all(tables, gamma, values, state, margin, holder)
        else:
            if state + AHEAD < stop and not bounds.is_level:
                _fetch_open(tables, values, state + AHEAD, bounds)
            best = _among_open(tables, gamma, values, state, margin, holder, bounds)
        chosen, kept, _, above, below = best
        gain, error = lane(kept, 0), lane(kept, 1)
        changed += choice[state] != np.int32(chosen - first)
        choice[state] = chosen - first
        own = values[state]
        blur = 2 * EPSILON * abs(own)
        allowed = 8 * (blur + error)
        if side:
            push = pushes[state] + ratio * abs(own) + 16 * blur
            allowed, push = push / 2 + 8 * error, side * push
            gain, above, below = gain + push, above + push, below + push
        if len(residuals):
            residuals[state] = gain
        if not above - below + error < np.inf:  # Overflow or NaN proves nothing.
            above = np.inf
        high = above if above > high else high
        low = below if below < low else low
        chosen_low = gain - error if gain - error < chosen_low else chosen_low
        top = own if own > top else top
        bottom = own if own < bottom else bottom
        noise = error if error > noise else noise
        miss = below if below > -gain - error else -gain - error  # At the least.
        excess = miss if (miss > allowed) & (miss > excess) else excess
        if miss > overshoot * allowed:
            overshoot = miss / allowed
    return high, low, chosen_low, top, bottom, noise, excess, overshoot, changed
