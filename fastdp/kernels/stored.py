"""Checking tables that came from a file, without trusting or copying them."""

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import ONE, Tables, entries, span

_EPSILON = 2.0**-52


@kernel
def first_unsound(tables: Tables, actions: np.ndarray, limit: int, start: int, stop: int) -> int:
    """The first of states `start:stop` that breaks a promise of `Tables`, or else -1."""
    n_rows, n_entries = np.uint64(len(tables.rewards)), np.uint64(len(tables.probs))
    for state in range(start, stop):
        first, last, _ = span(tables.state_ptr, None, state)
        if not first <= last <= n_rows:
            return state
        previous = -1
        for row in range(first, last):
            begin, end = np.uint64(tables.row_ptr[row]), np.uint64(tables.row_ptr[row + ONE])
            if not begin < end <= n_entries or not previous < actions[row] < 2**31 - 1:
                return state
            previous = actions[row]
            total, sound = 0.0, abs(tables.rewards[row]) < np.inf
            for entry in entries(tables.row_ptr, row):
                total += tables.probs[entry]
                sound &= (tables.probs[entry] > 0) & (tables.targets[entry] < limit)
            # Normalising a row and summing it again each round at most once for each entry.
            if not (sound and abs(total - 1) <= (end - begin + ONE) * _EPSILON):
                return state
    return -1
