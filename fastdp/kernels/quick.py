"""A greedy pass that leaves rounding to be allowed for once, for all states together."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, expectation
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import lowest_bit, packed, pick, successor
from fastdp.kernels.tables import ONE, Index, Tables, reward_of, span, target

_BLOCK = np.uint64(64)  # States, at a bit each. A branch on whether each is live would mispredict.


@inline
def _bits(mask: np.ndarray, begin: Index, end: Index) -> np.uint64:
    if end - begin == _BLOCK:
        return packed(mask, begin)
    bits = np.uint64(0)
    for place in range(end - begin):
        bits |= np.uint64(mask[begin + place]) << np.uint64(place)
    return bits


@inline
def _best_row(
    tables: Tables, gamma: float, values: np.ndarray, is_single: bool, state: Index
) -> tuple:
    """The choice; the residual; what the choice may forgo; and the greatest magnitude and number
    of terms of an `expectation`."""
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    own, row, chosen, best = values[state], first, first, -np.inf
    blur, forgone, steep, width = 4 * EPSILON * abs(own), 0.0, 0.0, 1
    while row < last:
        if is_single:
            mean = values[target(tables.targets, row, base)] - own
            magnitude = abs(mean)
        else:
            mean, magnitude, terms = expectation(tables, row, base, values, own)
            width = max(width, terms)
        gain = reward_of(tables, row, base) + gamma * mean
        lead, best = gain - best, gain if gain > best else best
        chosen, row = pick(lead > blur, row, chosen), successor(row)
        lead = lead if lead > 0 else 0.0
        forgone += 0.0 if lead > blur else lead  # By passing over rows that nearly tie.
        steep = magnitude if magnitude > steep else steep
    return chosen - first, best - (1 - gamma) * own, forgone, steep, width


@kernel
def choose(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    values: np.ndarray,
    is_single: bool,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Make `choice` greedy, with ties to the first row. If `is_single`, row k is just entry k.

    Returns the greatest of each of these: the residual; minus that of a chosen row; the value;
    minus that; a residual beyond its own state's rounding; and the magnitude and the terms of an
    `expectation`. After a NaN or an overflow, that magnitude is not finite.
    """
    high, low, top, bottom = -np.inf, np.inf, -np.inf, np.inf
    excess, steepest, total, widest = 0.0, 0.0, 0.0, 1
    for begin in range(np.uint64(start), np.uint64(stop), _BLOCK):
        waiting = _bits(live, begin, min(begin + _BLOCK, np.uint64(stop)))
        while waiting:
            state, waiting = begin + lowest_bit(waiting), waiting & (waiting - ONE)
            choice[state], best, forgone, steep, width = _best_row(
                tables, gamma, values, is_single, state
            )
            own, least = values[state], best - forgone
            miss = abs(best) if abs(best) > EPSILON * (16 * abs(own) + 72 * steep) else 0.0
            high, low = best if best > high else high, least if least < low else low
            top, bottom = own if own > top else top, own if own < bottom else bottom
            excess = miss if miss > excess else excess
            steepest, widest = steep if steep > steepest else steepest, max(widest, width)
            total += best
    return high, -low, top, -bottom, excess, steepest + 0 * total, float(widest)
