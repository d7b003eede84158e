"""A priority queue of states."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline
from fastdp.kernels.tables import ONE, Index


class Heap(NamedTuple):
    """A binary heap, highest bid first. A state whose bid rises is simply added again."""

    bids: np.ndarray
    states: np.ndarray


@inline
def add(heap: Heap, place: Index, bid: float, state: Index) -> None:
    """Fill the hole at `place`, which for a new item is the heap's size."""
    while place > 0:
        above = (place - ONE) >> ONE
        if heap.bids[above] >= bid:
            break
        heap.bids[place], heap.states[place] = heap.bids[above], heap.states[above]
        place = above
    heap.bids[place], heap.states[place] = bid, state


@inline
def remove_top(heap: Heap, size: Index) -> None:
    """Move the hole at the top down to a leaf, and fill it with the item at `size`."""
    place, child = np.uint64(0), ONE
    while child < size:
        child += np.uint64(heap.bids[child + ONE] > heap.bids[child])
        heap.bids[place], heap.states[place] = heap.bids[child], heap.states[child]
        place, child = child, child + child + ONE
    if place < size:
        add(heap, place, heap.bids[size], heap.states[size])
