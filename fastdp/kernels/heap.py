"""A priority queue of states."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline
from fastdp.kernels.tables import ONE, Index


class Heap(NamedTuple):
    """A binary heap of states, highest bid first, in which a state's bid can rise."""

    bids: np.ndarray
    states: np.ndarray
    slots: np.ndarray  # For each state, 1 + its place in the heap, or 0.


@inline
def _put(heap: Heap, place: Index, bid: float, state: int) -> None:
    heap.bids[place], heap.states[place], heap.slots[state] = bid, state, place + ONE


@inline
def _rise(heap: Heap, place: Index, bid: float, state: int) -> None:
    while place > 0:
        above = (place - ONE) >> ONE
        if heap.bids[above] >= bid:
            break
        _put(heap, place, heap.bids[above], heap.states[above])
        place = above
    _put(heap, place, bid, state)


@inline
def remove_top(heap: Heap, size: Index) -> None:
    """Move the hole at the top down to a leaf, and refill it with the item at `size`."""
    place, child = np.uint64(0), ONE
    while child < size:
        child += np.uint64((heap.bids[child + ONE] > heap.bids[child]) & (child + ONE < size))
        _put(heap, place, heap.bids[child], heap.states[child])
        place, child = child, child + child + ONE
    _rise(heap, place, heap.bids[size], heap.states[size])


@inline
def offer(heap: Heap, size: Index, state: Index, bid: float) -> Index:
    """Add `state`, or raise its bid. Returns the new size."""
    slot = np.uint64(heap.slots[state])
    if slot == 0 or bid > heap.bids[slot - ONE]:
        _rise(heap, slot - ONE if slot else size, bid, state)
    return size if slot else size + ONE
