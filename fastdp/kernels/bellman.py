"""The Bellman backup, and the passes over all states that are made of it.

`live` marks the states that act; the values of the others are read but never written.
`choice[s]` is the place of the chosen row among the rows of state s.
"""

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import AHEAD, ONE, Tables, entries, prefetch_row, reward_of, span, target

EPSILON = 2.0**-52


@inline
def expectation(tables: Tables, row: int, base: int, values: np.ndarray, origin: float) -> tuple:
    """Over a row's next states t, the means of V(t) − origin and of its magnitude."""
    mean = magnitude = 0.0
    for entry in entries(tables.row_ptr, row):
        term = tables.probs[entry] * (values[target(tables.targets, entry, base)] - origin)
        mean += term
        magnitude += abs(term)
    return mean, magnitude


@inline
def q_value(tables: Tables, gamma: float, row: int, base: int, values: np.ndarray) -> float:
    return reward_of(tables, row, base) + gamma * expectation(tables, row, base, values, 0.0)[0]


@inline
def advantage(
    tables: Tables, gamma: float, row: int, base: int, values: np.ndarray, own: float
) -> tuple:
    """Q(row) − own, and a bound on the rounding error in it.

    Summing differences keeps the error in proportion to them rather than to the values, and
    holds for the exactly normalised row.
    """
    mean, magnitude = expectation(tables, row, base, values, own)
    reward, leak = reward_of(tables, row, base), (1 - gamma) * own
    terms = tables.row_ptr[row + ONE] - tables.row_ptr[row]
    rounding = (terms + 8.0) * EPSILON * (abs(reward) + magnitude + abs(leak))
    return reward + gamma * mean - leak, rounding


@inline
def best_known(tables: Tables, gamma: float, state: int, values: np.ndarray) -> float:
    """Back up `state` with its self-loop solved, counting a next state of NaN as staying put.

    `values[state]` must be NaN.
    """
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    best = -np.inf
    for row in range(first, last):
        total = moving = 0.0
        for entry in entries(tables.row_ptr, row):
            value, prob = values[target(tables.targets, entry, base)], tables.probs[entry]
            known = value == value
            total += prob * value if known else 0.0
            moving += prob if known else 0.0
        leaving = (1 - gamma) + gamma * moving
        value = (reward_of(tables, row, base) + gamma * total) / leaving
        best = value if (value > best) & (leaving > 0) else best
    return best


def extremes(numbers: np.ndarray) -> tuple[float, float]:
    """The least and the greatest. For a short array this is far quicker than `min` and `max`."""
    return float(numbers[numbers.argmin()]), float(numbers[numbers.argmax()])


@kernel
def sweep(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    order: np.ndarray | None,
    source: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Back up states from `source` into `result`; the same array for both sweeps in place.

    Returns the lowest and highest change, the largest magnitude of a value, and the largest change
    that is more than the last digits of its own value.
    """
    low, high, size, excess = np.inf, -np.inf, 0.0, 0.0
    for place in range(np.uint64(start), np.uint64(stop)):
        state = place if order is None else np.uint64(order[place])
        change = 0.0
        if live[state]:
            first, last, base = span(tables.state_ptr, tables.patterns, state)
            best = -np.inf
            for row in range(first, last):
                value = q_value(tables, gamma, row, base, source)
                best = value if value > best else best
            change = best - source[state]
            result[state] = best
            size = abs(best) if abs(best) > size else size
            real = abs(change) if abs(change) > 16 * EPSILON * abs(best) else 0.0
            excess = real if real > excess else excess
        low = change if change < low else low
        high = change if change > high else high
    return low, high, size, excess


@kernel
def improve(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    values: np.ndarray,
    q_bounds: np.ndarray,
    lift: float,
    stride: int,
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
    comes first and stands unless it loses by that much. Rows that `q_bounds` and `lift`
    show to lose are not read, and the others' are renewed. It and `residuals` may be empty.
    A `stride` above 1 samples the rows that are not near the current one, and so proves nothing.
    With a `side` of ±1, each state earns that times its `Push` on top.
    Returns the fields of a `Check`.
    """
    high, low, chosen_low = -np.inf, np.inf, np.inf
    top, bottom, noise, changed = -np.inf, np.inf, 0.0, 0
    excess, overshoot, margin = 0.0, 0.0, 16 * side
    for state in range(np.uint64(start), np.uint64(stop)):
        if not live[state]:
            continue
        first, last, base = span(tables.state_ptr, tables.patterns, state)
        later = state + AHEAD
        if len(q_bounds) and last - first <= 16 and later < stop:
            for row in entries(tables.state_ptr, later):
                prefetch_row(tables, row if q_bounds[row] + lift >= values[later] else first)
        own = values[state]
        blur = 2 * EPSILON * abs(own)
        headroom, slack = lift - own, 2 * blur + 4 * EPSILON * abs(lift)
        chosen = held = first + np.uint64(choice[state] if loyalty >= 0 else 0)
        gain, error = advantage(tables, gamma, held, base, values, own)
        gain += margin * error
        above, below = gain + error, gain - error
        to_beat = above + blur + (loyalty if loyalty > 0 else 0.0)
        following, skipping = first, len(q_bounds) > 0 and stride == 1 and last - first > 16
        while following < last:
            if skipping:  # Most of many rows are skipped, so that gets a loop of its own.
                while following + ONE < last and q_bounds[following] < below - headroom - 2 * slack:
                    following += ONE
            row, near = following, -2 * stride <= np.int64(following) - np.int64(held) < stride
            following += ONE if near else np.uint64(stride)
            if row == held or (len(q_bounds) and q_bounds[row] + headroom + slack < below):
                continue
            rival, doubt = advantage(tables, gamma, row, base, values, own)
            rival += margin * doubt
            if len(q_bounds):
                q_bounds[row] = rival + 2 * doubt + slack - headroom
            above = rival + doubt if rival + doubt > above else above
            below = rival - doubt if rival - doubt > below else below
            if rival - doubt > to_beat:
                chosen, gain, error, to_beat = row, rival, doubt, rival + doubt + blur
        changed += choice[state] != np.int32(chosen - first)
        choice[state] = chosen - first
        allowed = 8 * (blur + error)
        if side:
            push = pushes[state] + ratio * abs(own) + 16 * blur
            allowed, push = push / 2 + 8 * error, side * push
            gain, above, below = gain + push, above + push, below + push
        if len(residuals):
            residuals[state] = gain
        if not above - below < np.inf:  # Overflow or NaN proves nothing.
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


@kernel
def fill_q_values(
    tables: Tables,
    gamma: float,
    actions: np.ndarray,
    values: np.ndarray,
    q: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        first, last, base = span(tables.state_ptr, tables.patterns, state)
        for row in range(first, last):
            q[state, actions[row]] = q_value(tables, gamma, row, base, values)


@kernel
def enclose_rates(
    tables: Tables,
    live: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    ranges: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """At γ = 1, fill in each state's least TV − V under `choice`, its greatest under any row, and
    the rounding of the first."""
    for state in range(np.uint64(start), np.uint64(stop)):
        if live[state]:
            first, last, base = span(tables.state_ptr, tables.patterns, state)
            high = -np.inf
            for row in range(first, last):
                gain, error = advantage(tables, 1.0, row, base, values, values[state])
                high = gain + error if not gain + error <= high else high
                if row == first + np.uint64(choice[state]):
                    ranges[0, state], ranges[2, state] = gain - error, error
            ranges[1, state] = high
