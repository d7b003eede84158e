"""The arrays that kernels read, and the only code that knows how a state finds its rows."""

from typing import Any, NamedTuple

import numpy as np

from fastdp.kernels.jit import inline
from fastdp.kernels.lanes import prefetch

Index = Any  # An integer, of whichever width and sign Numba infers.
AHEAD = np.uint64(8)  # States by which a prefetch leads.
ONE = np.uint64(1)  # Unsigned indices skip Numba's check for negative ones.


class Tables(NamedTuple):
    """A valid model. Every array is read-only, every row sums to 1, and no probability is 0.

    In plain form `patterns` is None: state s owns rows `state_ptr[s]:state_ptr[s + 1]`, and
    `targets` holds next states. In shared form state s owns the rows of `patterns[s]`, and
    `targets` holds offsets from s, modulo 2³². There `scales` may multiply each state's rewards,
    and the rounded product is the reward. A terminal state has no rows.
    """

    state_ptr: np.ndarray  # uint32, or uint64 past 2³² entries
    row_ptr: np.ndarray  # as state_ptr
    targets: np.ndarray  # uint32
    probs: np.ndarray  # float64
    rewards: np.ndarray  # float64, one a row
    patterns: np.ndarray | None = None  # uint16 or uint32, one a state
    scales: np.ndarray | None = None  # float64, one a state, finite and not negative

    @property
    def n_states(self) -> int:
        return len(self.state_ptr) - 1 if self.patterns is None else len(self.patterns)

    def frozen(self) -> Tables:
        """Lock the arrays, which also lets all models share one compiled signature."""
        for array in self:
            if array is not None:
                array.flags.writeable = False
        return self

    def unpaid(self) -> Tables:
        return self._replace(rewards=np.zeros(len(self.rewards)), scales=None).frozen()


def pointer_type(entries: int) -> type[np.unsignedinteger]:
    return np.uint32 if entries < 2**32 else np.uint64


@inline
def locate(patterns: np.ndarray | None, state: Index) -> tuple:
    """Whose rows `state` uses, and what to add to their targets."""
    if patterns is None:
        return np.uint64(state), np.uint32(0)
    return np.uint64(patterns[state]), np.uint32(state)


@inline
def span(pointers: np.ndarray, patterns: np.ndarray | None, state: int) -> tuple:
    """The first and last-plus-one items that `state` owns, and what to add to their targets."""
    owner, base = locate(patterns, state)
    return np.uint64(pointers[owner]), np.uint64(pointers[owner + ONE]), base


@inline
def reach(tables: Tables, state: Index) -> tuple:
    """As `span`, for the entries of all the rows of `state`."""
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    return np.uint64(tables.row_ptr[first]), np.uint64(tables.row_ptr[last]), base


@inline
def entries(row_ptr: np.ndarray, row: int) -> range:
    return range(np.uint64(row_ptr[row]), np.uint64(row_ptr[row + ONE]))


@inline
def prefetch_row(tables: Tables, row: Index) -> None:
    """Ask for a row ahead of time, where rows are read too sparsely to stream.

    Even a short one often straddles cache lines, so both ends are asked for.
    """
    first, last = np.uint64(tables.row_ptr[row]), np.uint64(tables.row_ptr[row + ONE]) - ONE
    prefetch(tables.targets, first)
    prefetch(tables.targets, last)
    prefetch(tables.probs, first)
    prefetch(tables.probs, (first + last) >> ONE)
    prefetch(tables.probs, last)


@inline
def fetch_ahead(tables: Tables, states: np.ndarray, place: Index) -> None:
    """Ask for the rows of the states a little after `place`, in a list that jumps about.

    Each pointer must have arrived before the next can be followed, so it goes in three steps.
    """
    if tables.patterns is None and place + np.uint64(3) * AHEAD < np.uint64(len(states)):
        prefetch(tables.state_ptr, states[place + np.uint64(3) * AHEAD])
        row = np.uint64(tables.state_ptr[states[place + AHEAD + AHEAD]])
        prefetch(tables.row_ptr, row)
        prefetch(tables.rewards, row)
        entry = np.uint64(tables.row_ptr[tables.state_ptr[states[place + AHEAD]]])
        prefetch(tables.targets, entry)
        prefetch(tables.probs, entry)


@inline
def scaled(number: float, scales: np.ndarray | None, state: Index) -> float:
    if scales is None:
        return number
    return number * scales[state]


@inline
def reward_of(tables: Tables, row: Index, base: Index) -> float:
    """The reward of a row, for the state whose `span` gave `base`."""
    return scaled(tables.rewards[row], tables.scales, base)


@inline
def target(targets: np.ndarray, entry: int, base: int) -> np.uint32:
    return np.uint32(base + targets[entry])
