"""A shared model with few distinct offsets, as on a grid, where each can be given a bit."""

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.kernels.lanes import lowest_bit, matches
from fastdp.kernels.tables import Tables, entries

_BLOCK = 4096  # States. They stay in cache from one offset to the next.


@kernel
def list_offsets(tables: Tables, most: int, offsets: np.ndarray, departures: np.ndarray) -> int:
    """List the offsets other than 0, and set a bit for each that a pattern uses.

    Stops after `most` + 1. `offsets` has `MATCHED` places, of which the unused ones hold 0.
    Returns how many were new.
    """
    count = 0
    for pattern in range(np.uint64(len(departures))):
        departures[pattern] = 0
        for row in entries(tables.state_ptr, pattern):
            for entry in entries(tables.row_ptr, row):
                offset = tables.targets[entry]
                if offset and count <= most and not matches(offsets, np.uint64(0), offset):
                    offsets[count] = offset
                    count += 1
                if offset:
                    departures[pattern] |= np.uint16(matches(offsets, np.uint64(0), offset))
        if count > most:
            break
    return count


@kernel
def look_up(table: np.ndarray, keys: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        out[place] = table[keys[place]]


@kernel
def mark_arrivals(
    offsets: np.ndarray, leaving: np.ndarray, arrivals: np.ndarray, start: int, stop: int
) -> None:
    """Carry each bit of `leaving` along its offset, which is signed, into the zeroed `arrivals`."""
    for block in range(start, stop, _BLOCK):
        for place in range(len(offsets)):
            offset, bit = int(offsets[place]), np.uint16(1 << place)
            low, high = max(block, offset), min(block + _BLOCK, stop, len(leaving) + offset)
            for step in range(np.uint64(max(high - low, 0))):
                arrivals[np.uint64(low) + step] |= leaving[np.uint64(low - offset) + step] & bit


@kernel
def weigh_offsets(tables: Tables, offsets: np.ndarray, rewards: np.ndarray) -> None:
    """Raise `rewards[pattern, k]`, which starts at NaN, to the best reward of offset k."""
    for pattern in range(np.uint64(len(rewards))):
        for row in entries(tables.state_ptr, pattern):
            for entry in entries(tables.row_ptr, row):
                offset = tables.targets[entry]
                if offset:
                    place = lowest_bit(matches(offsets, np.uint64(0), offset))
                    reward = tables.rewards[row]
                    if not reward <= rewards[pattern, place]:
                        rewards[pattern, place] = reward
