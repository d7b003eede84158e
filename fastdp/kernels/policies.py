"""Policies as choices of rows: naming them, finding them, and copying out their rows."""

import numpy as np

from fastdp.kernels.dense import Form
from fastdp.kernels.jit import kernel
from fastdp.kernels.lanes import pick, successor
from fastdp.kernels.tables import AHEAD, ONE, Tables, prefetch_row, reward_of, span, target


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
def choose_best_paid(
    tables: Tables, choice: np.ndarray, values: np.ndarray, start: int, stop: int
) -> None:
    """The first backup from zeros, which reads no entry, of a plain model with no exits."""
    for state in range(np.uint64(start), np.uint64(stop)):
        first, last, _ = span(tables.state_ptr, None, state)
        best, chosen, row = -np.inf, first, first
        while row < last:
            chosen = pick(tables.rewards[row] > best, row, chosen)
            best, row = max(best, tables.rewards[row]), successor(row)
        choice[state], values[state] = chosen - first, best


@kernel
def measure_chosen(
    tables: Tables, live: np.ndarray, choice: np.ndarray, sizes: np.ndarray, start: int, stop: int
) -> None:
    """The entries in each chosen row, or with no `choice` the most in any of a state's."""
    for state in range(np.uint64(start), np.uint64(stop)):
        if live[state]:
            row, last, _ = span(tables.state_ptr, tables.patterns, state)
            if len(choice):
                row += np.uint64(choice[state])
                last = row + ONE
            while row < last:
                sizes[state] = max(sizes[state], tables.row_ptr[row + ONE] - tables.row_ptr[row])
                row = successor(row)


@kernel
def copy_chosen(
    tables: Tables, states: np.ndarray, choice: np.ndarray, chain: Tables, start: int, stop: int
) -> None:
    """Copy the rows of `states[start:stop]` into `chain`, whose pointers are already set.

    Room to spare is filled by splitting the row's last entry in two.
    """
    for turn in range(np.uint64(start), np.uint64(stop)):
        if turn + AHEAD < stop:
            later = states[turn + AHEAD]
            first = span(tables.state_ptr, tables.patterns, later)[0]
            prefetch_row(tables, first + np.uint64(choice[later]))
        state = np.uint64(states[turn])
        first, _, base = span(tables.state_ptr, tables.patterns, state)
        row, place = first + np.uint64(choice[state]), np.uint64(chain.row_ptr[state])
        chain.rewards[state] = reward_of(tables, row, base)
        entry = np.uint64(tables.row_ptr[row])
        while entry < tables.row_ptr[row + ONE]:
            chain.targets[place] = target(tables.targets, entry, base)
            chain.probs[place] = tables.probs[entry]
            place, entry = place + ONE, successor(entry)
        while place < chain.row_ptr[state + ONE]:
            chain.targets[place] = chain.targets[place - ONE]
            chain.probs[place] = chain.probs[place - ONE] / 2
            chain.probs[place - ONE] -= chain.probs[place]
            place = successor(place)
