"""Ruling out most edges into a state of a shared model, several at a time.

On a grid the states that lead to one lie in a few short runs, each of which fills one vector.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline
from fastdp.kernels.lanes import (
    LANES,
    add_product,
    count_bits,
    exceeding,
    larger,
    load,
    lowest_bit,
    spread,
)
from fastdp.kernels.tables import ONE, Index

LOWEST = -float(np.finfo(np.float64).max)
_LANE_BITS = np.uint64(6)


class Sieve(NamedTuple):
    starts: tuple  # The rising offsets at which the runs start. Its length is a constant.
    rewards: np.ndarray  # For each lane of those, no less than any pattern's reward from there.
    edges: np.ndarray  # For each lane, the number of its offset.
    arrivals: np.ndarray  # For each state, a bit for each offset from which it is entered.
    lanes: np.ndarray  # For each such set of offsets, a bit for each of their lanes.


@inline
def covers(sieve: Sieve, state: Index, start: int, stop: int) -> bool:
    """Whether the runs of `state` lie within `start:stop`."""
    return start - sieve.starts[0] <= state <= stop - LANES - sieve.starts[-1]


@inline
def _scales(scales: np.ndarray | None, start: Index) -> np.ndarray:
    if scales is None:
        return spread(1.0)
    return load(scales, start)


@inline
def sift(
    sieve: Sieve, scales: np.ndarray | None, values: np.ndarray, state: Index, value: float
) -> Index:
    """A bit for each lane whose state might gain by moving to `state`, for `value`."""
    bits = lane = np.uint64(0)
    for offset in sieve.starts:
        start = np.uint64(np.int64(state) + offset)
        bids = add_product(spread(value), load(sieve.rewards, lane), _scales(scales, start))
        bits |= exceeding(larger(bids, spread(LOWEST)), load(values, start)) << lane
        lane += np.uint64(LANES)
    return bits & sieve.lanes[sieve.arrivals[state]]


@inline
def note(notes: np.ndarray, count: Index, place: Index, bits: Index) -> Index:
    """Add a note of `place` for each bit, and return the new count."""
    total, code = count + count_bits(bits), place << _LANE_BITS
    for _ in range(4):  # Whether needed or not, since a branch would be mispredicted.
        notes[count], count, bits = code + lowest_bit(bits), count + ONE, bits & (bits - ONE)
    while bits:
        notes[count], count, bits = code + lowest_bit(bits), count + ONE, bits & (bits - ONE)
    return total


@inline
def noted(sieve: Sieve, code: Index) -> tuple:
    """The place in a note, and the number of its offset."""
    return code >> _LANE_BITS, np.uint64(sieve.edges[code & ((ONE << _LANE_BITS) - ONE)])
