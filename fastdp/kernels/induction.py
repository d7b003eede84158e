"""Backups that keep each step's values and best actions."""

import numpy as np

from fastdp.kernels.bellman import best_row
from fastdp.kernels.dense import Form
from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import span


@kernel
def induct(
    tables: Form,
    gamma: float,
    actions: np.ndarray,
    values: np.ndarray,
    policy: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """Fill each step of `values` and `policy` from the next step's values, last step first.

    With more than one step, `start:stop` must be all states. Ties go to the lowest action.
    Returns the largest magnitude of a new value other than -inf.
    """
    size = 0.0
    for step in range(len(policy) - 1, -1, -1):
        later = values[step + 1]
        for state in range(np.uint64(start), np.uint64(stop)):
            first, last, _ = span(tables.state_ptr, tables.patterns, state)
            best, row = best_row(tables, gamma, state, later)
            if first == last:
                values[step, state], policy[step, state] = 0.0, -1
            else:
                values[step, state], policy[step, state] = best, actions[row]
                size = abs(best) if (abs(best) > size) & (best > -np.inf) else size
    return size
