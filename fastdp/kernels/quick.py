"""A greedy pass that leaves rounding to be allowed for once, for all states together."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, expectation
from fastdp.kernels.jit import kernel
from fastdp.kernels.lanes import pick, successor
from fastdp.kernels.tables import Tables, reward_of, span, target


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
    excess, steepest, total, width = 0.0, 0.0, 0.0, 1
    for state in range(np.uint64(start), np.uint64(stop)):
        if not live[state]:
            continue
        first, last, base = span(tables.state_ptr, tables.patterns, state)
        own, row, chosen, best, steep, forgone = values[state], first, first, -np.inf, 0.0, 0.0
        blur = 4 * EPSILON * abs(own)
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
        choice[state] = chosen - first
        best -= (1 - gamma) * own
        miss = abs(best) if abs(best) > 4 * blur + 72 * EPSILON * steep else 0.0
        high, low = best if best > high else high, best - forgone if best - forgone < low else low
        top, bottom = own if own > top else top, own if own < bottom else bottom
        excess, steepest = (
            miss if miss > excess else excess,
            steep if steep > steepest else steepest,
        )
        total += best
    return high, -low, top, -bottom, excess, steepest + 0 * total, float(width)
