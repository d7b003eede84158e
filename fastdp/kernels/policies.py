"""Policies as choices of rows: naming them, finding them, and copying out their rows."""

import numpy as np

from fastdp.kernels.dense import Form
from fastdp.kernels.jit import kernel
from fastdp.kernels.lanes import pick
from fastdp.kernels.tables import AHEAD, ONE, Tables, entries, prefetch_row, reward_of, span, target


@kernel
def name_choices(
    tables: Form,
    actions: np.ndarray,
    choice: np.ndarray,
    policy: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write each chosen row's action number to `policy`, which may be `choice` itself."""
    for state in range(np.uint64(start), np.uint64(stop)):
        first, last, _ = span(tables.state_ptr, tables.patterns, state)
        row = pick(last > first, first + np.uint64(choice[state]), np.uint64(0))
        policy[state] = pick(last > first, actions[row], np.int32(-1)) if len(actions) else -1


@kernel
def find_choices(
    tables: Form,
    actions: np.ndarray,
    policy: np.ndarray,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The inverse of `name_choices`. Writes -1 where a state lacks the action."""
    for state in range(np.uint64(start), np.uint64(stop)):
        first, last, _ = span(tables.state_ptr, tables.patterns, state)
        choice[state] = -1 if last > first else 0
        for row in range(first, last):
            if actions[row] == policy[state]:
                choice[state] = row - first
                break


@kernel
def measure_chosen(
    tables: Tables, live: np.ndarray, choice: np.ndarray, sizes: np.ndarray, start: int, stop: int
) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        if live[state]:
            row = span(tables.state_ptr, tables.patterns, state)[0] + np.uint64(choice[state])
            sizes[state] = tables.row_ptr[row + ONE] - tables.row_ptr[row]


@kernel
def copy_chosen(
    tables: Tables, live: np.ndarray, choice: np.ndarray, chain: Tables, start: int, stop: int
) -> None:
    """Fill `chain`, which has one row a state and its pointers already set."""
    for state in range(np.uint64(start), np.uint64(stop)):
        later = state + AHEAD
        if later < stop and live[later]:
            first = span(tables.state_ptr, tables.patterns, later)[0]
            prefetch_row(tables, first + np.uint64(choice[later]))
        if live[state]:
            first, _, base = span(tables.state_ptr, tables.patterns, state)
            row, place = first + np.uint64(choice[state]), np.uint64(chain.row_ptr[state])
            chain.rewards[state] = reward_of(tables, row, base)
            for entry in entries(tables.row_ptr, row):
                chain.targets[place] = target(tables.targets, entry, base)
                chain.probs[place] = tables.probs[entry]
                place += ONE
