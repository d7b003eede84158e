"""Checking a radius for each state against the Bellman equation."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, advantage, expectation
from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import Tables, span


@kernel
def fill_shortfalls(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    radii: np.ndarray,
    widest: float,
    shortfalls: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """The most that a backup could raise `values` + `radii`, or that `choice` could lower
    `values` − `radii`. The radii lie from 0 to `widest`, and are not read if that is 0.

    Returns the greatest of those, or inf after a NaN.
    """
    worst = -np.inf
    for state in range(np.uint64(start), np.uint64(stop)):
        if not live[state]:
            continue
        first, last, base = span(tables.state_ptr, tables.patterns, state)
        most = -np.inf
        for row in range(first, last):
            gain, error = advantage(tables, gamma, row, base, values, values[state])
            excess = (abs(gain) if row == first + np.uint64(choice[state]) else gain) + error
            if widest and not excess < -2 * widest:
                mean, magnitude, terms = expectation(tables, row, base, radii, radii[state])
                leak = (1 - gamma) * radii[state]
                excess += gamma * mean - leak + (terms + 8) * EPSILON * (magnitude + leak)
            most = max(most, excess if excess == excess else np.inf)
        shortfalls[state], worst = most, max(worst, most)
    return worst
