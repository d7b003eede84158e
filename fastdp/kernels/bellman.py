"""The Bellman backup, and the passes over all states that are made of it.

`live` marks the states that act; the values of the others are read but never written.
`choice[s]` is the place of the chosen row among the rows of state s.
"""

import numpy as np

from fastdp.kernels import dense
from fastdp.kernels.dense import Form, either
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import successor
from fastdp.kernels.tables import ONE, Tables, entries, reward_of, span, target

EPSILON = 2.0**-52


@inline
def _expectation(tables: Tables, row: int, base: int, values: np.ndarray, origin: float) -> tuple:
    """Over a row's next states t, the means of V(t) − origin and of its magnitude; and how many
    terms those have."""
    first, end = np.uint64(tables.row_ptr[row]), np.uint64(tables.row_ptr[row + ONE])
    entry, mean, magnitude = first, 0.0, 0.0
    while entry < end:
        term = tables.probs[entry] * (values[target(tables.targets, entry, base)] - origin)
        entry, mean, magnitude = successor(entry), mean + term, magnitude + abs(term)
    return mean, magnitude, np.int64(end - first)


expectation = either(_expectation, dense.expectation)


@inline
def q_value(tables: Form, gamma: float, row: int, base: int, values: np.ndarray) -> float:
    return reward_of(tables, row, base) + gamma * expectation(tables, row, base, values, 0.0)[0]


@inline
def _best_row(tables: Tables, gamma: float, state: int, values: np.ndarray) -> tuple:
    """The greatest Q-value of a state, and the first row that has it."""
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    best, chosen, row = -np.inf, first, first
    while row < last:
        value = q_value(tables, gamma, row, base, values)
        chosen = row if value > best else chosen
        best, row = value if value > best else best, successor(row)
    return best, chosen


best_row = either(_best_row, dense.best_row)


@inline
def advantage(
    tables: Form, gamma: float, row: int, base: int, values: np.ndarray, own: float
) -> tuple:
    """Q(row) − own, and a bound on the rounding error in it.

    Summing differences keeps the error in proportion to them rather than to the values, and
    holds for the exactly normalised row.
    """
    means = expectation(tables, row, base, values, own)
    return advantage_from(tables, gamma, row, base, own, means)


@inline
def advantage_from(
    tables: Form, gamma: float, row: int, base: int, own: float, means: tuple
) -> tuple:
    """`advantage`, given the row's `expectation`."""
    mean, magnitude, terms = means
    reward, leak = reward_of(tables, row, base), (1 - gamma) * own
    rounding = (terms + 8) * EPSILON * (abs(reward) + magnitude + abs(leak))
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
    tables: Form,
    gamma: float,
    live: np.ndarray,
    order: np.ndarray | None,
    source: np.ndarray,
    result: np.ndarray,
    choice: np.ndarray | None,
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
            best, row = best_row(tables, gamma, state, source)
            if choice is not None:
                choice[state] = row - span(tables.state_ptr, tables.patterns, state)[0]
            change = best - source[state]
            result[state] = best
            size = abs(best) if abs(best) > size else size
            real = abs(change) if abs(change) > 16 * EPSILON * abs(best) else 0.0
            excess = real if real > excess else excess
        low = change if change < low else low
        high = change if change > high else high
    return low, high, size, excess


@kernel
def fill_q_values(
    tables: Form,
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
