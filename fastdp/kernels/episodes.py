"""Sampling episodes of a policy, in integer random numbers that every platform shares."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import ONE, Tables, reward_of, span, target


class Episodes(NamedTuple):
    """Where each episode has got to, so that a kernel call can stop at any move."""

    keys: np.ndarray  # uint64: each episode's random stream.
    states: np.ndarray  # int64
    lengths: np.ndarray  # int64
    returns: np.ndarray
    discounts: np.ndarray


@inline
def random_bits(key: int, index: int) -> np.uint64:
    """Number `index` of the SplitMix64 stream `key`."""
    bits = np.uint64(np.int64(key))  # It may be negative.
    bits += np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inline
def _move(tables: Tables, choice: np.ndarray, state: int, bits: np.uint64) -> tuple:
    """The chosen row, and the next state that these random bits draw from it."""
    first, _, base = span(tables.state_ptr, tables.patterns, state)
    row = first + np.uint64(choice[state])
    entry, last = np.uint64(tables.row_ptr[row]), tables.row_ptr[row + ONE] - ONE
    luck = np.int64(bits >> np.uint64(11)) * 2.0**-53
    while entry < last and luck >= tables.probs[entry]:
        luck -= tables.probs[entry]
        entry += ONE
    return row, target(tables.targets, entry, base)


@kernel
def all_walks_end(
    tables: Tables, choice: np.ndarray, starts: np.ndarray, trail: np.ndarray, pending: np.ndarray
) -> bool:
    """Whether a walk from each start leaves the `pending` states before `trail` is full.

    The states of a walk that has left are then unmarked, so that later walks are short.
    """
    moves = 0
    for start in starts:
        state, before = start, moves
        while pending[state]:
            if moves == len(trail):
                return False
            trail[moves], state = state, _move(tables, choice, state, random_bits(0, moves))[1]
            moves += 1
        for move in range(before, moves):
            pending[trail[move]] = False
    return True


@kernel
def advance(
    tables: Tables,
    choice: np.ndarray,
    gamma: float,
    patience: np.ndarray,
    episodes: Episodes,
    until: int,
    trail: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Play each episode on until its length is `until`. Returns how many could go further.

    `patience` is 0 at a state that ends an episode, 1 at one that ends it once nothing is left of
    the discount, and 2 elsewhere. The state after each move goes in `trail`, while it has room.
    """
    going = 0
    for episode in range(start, stop):
        key, length = episodes.keys[episode], episodes.lengths[episode]
        state = np.uint32(episodes.states[episode])
        total, discount = episodes.returns[episode], episodes.discounts[episode]
        while patience[state] > (discount == 0):
            if length >= until:
                going += 1
                break
            row, onward = _move(tables, choice, state, random_bits(key, length))
            total, state = total + discount * reward_of(tables, row, state), onward
            discount = discount * gamma if discount > 2.0**-53 else 0.0
            if length < trail.size:
                trail[length] = state
            length += 1
        episodes.states[episode], episodes.lengths[episode] = state, length
        episodes.returns[episode], episodes.discounts[episode] = total, discount
    return going
