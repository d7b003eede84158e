"""The dense form: long rows that are read where they lie, and without an index if they are full."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastdp.kernels.jit import by_type, inline, kernel
from fastdp.kernels.lanes import LANES, add_freely, add_product, lane, load, prefetch, spread
from fastdp.kernels.tables import ONE, Index, Tables, span

_LANES = np.uint64(LANES)
SPEED = 4  # Entries of this form that a pass reads in the time of one plain entry.


class Dense(NamedTuple):
    """A valid model, as plain `Tables` but for where its entries lie. Every array is read-only.

    So a policy's chain can share the model's entries, and a model those of a caller's matrix.
    Only such a matrix holds zeros, and it has no `targets`.
    """

    state_ptr: np.ndarray
    row_ptr: np.ndarray  # Gives only the rows' lengths.
    targets: np.ndarray
    probs: np.ndarray
    rewards: np.ndarray
    starts: np.ndarray  # uint64: each row's first entry.
    full: np.ndarray  # Whether a row lists every state in turn.
    sums: np.ndarray  # What to divide a row's probabilities by.
    patterns: None = None
    scales: None = None

    def frozen(self) -> Dense:
        for array in self:
            if array is not None:
                array.flags.writeable = False
        return self


type Form = Tables | Dense


def either(plain: Callable[..., Any], dense: Callable[..., Any]) -> Callable[..., Any]:
    """An inline function of a `Form` and more, from its two cases."""
    return by_type(Dense, dense, plain)


@inline
def _length(dense: Dense, row: Index) -> Index:
    return np.uint64(dense.row_ptr[row + ONE]) - np.uint64(dense.row_ptr[row])


@inline
def prefetch_row(dense: Dense, row: Index) -> None:
    prefetch(dense.probs, dense.starts[row])


@inline
def expectation(dense: Dense, row: Index, base: Index, values: np.ndarray, origin: float) -> tuple:
    """As in `bellman`, whose allowance for rounding holds for any order of summation."""
    first, count, mean, magnitude = dense.starts[row], _length(dense, row), 0.0, 0.0
    if dense.full[row]:
        for place in range(count):
            term = dense.probs[first + place] * (values[place] - origin)
            mean, magnitude = add_freely(mean, term), add_freely(magnitude, abs(term))
    else:
        for entry in range(first, first + count):
            term = dense.probs[entry] * (values[dense.targets[entry]] - origin)
            mean, magnitude = add_freely(mean, term), add_freely(magnitude, abs(term))
    return mean / dense.sums[row], magnitude / dense.sums[row], np.int64(count)


@inline
def _finished(dense: Dense, row: Index, values: np.ndarray, parts: Any) -> float:
    """A full row's mean, from the `parts` that its whole vectors sum to."""
    count = np.uint64(len(values))
    mean = (lane(parts, 0) + lane(parts, 1)) + (lane(parts, 2) + lane(parts, 3))
    for place in range(count - count % _LANES, count):
        mean += dense.probs[dense.starts[row] + place] * values[place]
    return mean / dense.sums[row]


@inline
def _four_from(row: Index, last: Index) -> tuple:
    """The next rows before `last`, with one repeated if need be to make up four."""
    end = last - ONE
    return row, min(row + ONE, end), min(row + ONE + ONE, end), min(row + _LANES - ONE, end)


@inline
def _four_means(dense: Dense, rows: tuple, values: np.ndarray) -> tuple:
    """Of four full rows at once, since memory serves four streams far faster than one."""
    probs, starts, place = dense.probs, dense.starts, np.uint64(0)
    at = starts[rows[0]], starts[rows[1]], starts[rows[2]], starts[rows[3]]
    a = b = c = d = spread(0.0)
    while place + _LANES <= np.uint64(len(values)):
        ahead = load(values, place)
        a = add_product(a, load(probs, at[0] + place), ahead)
        b = add_product(b, load(probs, at[1] + place), ahead)
        c = add_product(c, load(probs, at[2] + place), ahead)
        d = add_product(d, load(probs, at[3] + place), ahead)
        place += _LANES
    return (
        _finished(dense, rows[0], values, a),
        _finished(dense, rows[1], values, b),
        _finished(dense, rows[2], values, c),
        _finished(dense, rows[3], values, d),
    )


@inline
def best_row(dense: Dense, gamma: float, state: Index, values: np.ndarray) -> tuple:
    """As in `bellman`. At γ = 0 it need read no entry."""
    first, last, base = span(dense.state_ptr, None, state)
    best, chosen, together = -np.inf, first, last - first > ONE
    for row in range(first, last):
        together &= dense.full[row]
    means = 0.0, 0.0, 0.0, 0.0
    for row in range(first, last):
        place = (row - first) % _LANES
        if together and gamma and not place:
            means = _four_means(dense, _four_from(row, last), values)
        mean = means[place] if together else expectation(dense, row, base, values, 0.0)[0]
        value = dense.rewards[row] + gamma * mean
        if value > best:
            best, chosen = value, row
    return best, chosen


@kernel
def mark_full(tables: Tables, n_states: int, full: np.ndarray, start: int, stop: int) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        first, strays = np.uint64(tables.row_ptr[row]), np.uint32(0)
        full[row] = first + np.uint64(n_states) == tables.row_ptr[row + ONE]
        for place in range(np.uint64(n_states if full[row] else 0)):
            strays = np.uint32(strays | (tables.targets[first + place] ^ np.uint32(place)))
        full[row] &= strays == 0


@inline
def _add_chance(total: float, prob: float) -> float:
    return add_freely(total, prob if prob >= 0 else np.nan)


@kernel
def sum_rows(
    probs: np.ndarray, starts: np.ndarray, length: int, sums: np.ndarray, start: int, stop: int
) -> None:
    """Four at a time, as in `best_row`. A row with a negative entry gets NaN."""
    for row in range(np.uint64(start), np.uint64(stop), _LANES):
        rows = _four_from(row, np.uint64(stop))
        at = starts[rows[0]], starts[rows[1]], starts[rows[2]], starts[rows[3]]
        a = b = c = d = 0.0
        for place in range(np.uint64(length)):
            a, b = _add_chance(a, probs[at[0] + place]), _add_chance(b, probs[at[1] + place])
            c, d = _add_chance(c, probs[at[2] + place]), _add_chance(d, probs[at[3] + place])
        sums[rows[0]], sums[rows[1]], sums[rows[2]], sums[rows[3]] = a, b, c, d


@kernel
def spell_out(dense: Dense, out: Tables, start: int, stop: int) -> None:
    """Append rows `start:stop` to `out`, without zeros. It needs room for one entry more."""
    for row in range(np.uint64(start), np.uint64(stop)):
        first, kept = dense.starts[row], np.uint64(out.row_ptr[row])
        for place in range(_length(dense, row)):
            prob = dense.probs[first + place] / dense.sums[row]
            out.probs[kept] = prob
            out.targets[kept] = place if dense.full[row] else dense.targets[first + place]
            kept += np.uint64(prob > 0)
        out.row_ptr[row + ONE] = kept


@kernel
def fill_matrix(
    chain: Dense, gamma: float, live: np.ndarray, matrix: np.ndarray, start: int, stop: int
) -> None:
    """Write I − γP. The diagonal sums the chances of leaving, so nothing cancels."""
    least = np.finfo(matrix.dtype).tiny ** 0.5  # Subnormal products would be very slow.
    for state in range(np.uint64(start), np.uint64(stop)):
        first, scale, line = chain.starts[state], -gamma / chain.sums[state], matrix[state]
        places = range(np.uint64(len(line)))
        if chain.full[state]:
            for place in places:
                line[place] = scale * chain.probs[first + place]
        else:
            for place in places:
                line[place] = 0.0
            for entry in range(first, first + _length(chain, state)):
                line[chain.targets[entry]] += scale * chain.probs[entry]
        line[state], total = 0.0, 0.0
        for place in places:
            line[place] = line[place] if line[place] < -least else 0.0
            total = add_freely(total, line[place])
        line[state] = (1 - gamma if live[state] else 1.0) - total
