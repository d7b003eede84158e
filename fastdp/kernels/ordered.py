"""Settling states one after another: best value first, or component by component."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.bellman import EPSILON, best_known
from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import ONE, Index, Tables, span, target


class Heap(NamedTuple):
    """A binary heap of states, highest bid first, in which a state's bid can rise."""

    bids: np.ndarray
    states: np.ndarray
    slots: np.ndarray  # For each state, 1 + its place in the heap, or 0.
    parents: np.ndarray  # For each state, how many were settled when it last bid.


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
def _remove_top(heap: Heap, size: Index) -> None:
    """Move the hole at the top down to a leaf, and refill it with the item at `size`."""
    place, child = np.uint64(0), ONE
    while child < size:
        child += np.uint64((heap.bids[child + ONE] > heap.bids[child]) & (child + ONE < size))
        _put(heap, place, heap.bids[child], heap.states[child])
        place, child = child, child + child + ONE
    _rise(heap, place, heap.bids[size], heap.states[size])


@inline
def _bid(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    heap: Heap,
    size: Index,
    state: int,
    settled: int,
) -> Index:
    bid = best_known(tables, gamma, state, values)
    slot = np.uint64(heap.slots[state])
    if slot == 0:
        heap.parents[state] = settled
        _rise(heap, size, bid, state)
        return size + ONE
    if bid > heap.bids[slot - ONE]:
        heap.parents[state] = settled
        _rise(heap, slot - ONE, bid, state)
    return size


@kernel
def fill_layers(
    order: np.ndarray, opens: np.ndarray, value: float, step: float, gamma: float, out: np.ndarray
) -> None:
    """Give the first layer `value`, and each later one a move of reward `step` to the last."""
    for place in range(np.uint64(len(order))):
        if opens[place]:
            value = step + gamma * value
        out[order[place]] = value


@kernel
def best_first(
    tables: Tables,
    gamma: float,
    predecessors: Graph,
    doors: np.ndarray,
    heap: Heap,
    values: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
) -> int:
    """Dijkstra's search outward from `doors`, through the states whose value is NaN.

    It is exact on deterministic models that pay only to exit, and an estimate on others.
    Fills `order` and `opens` as `search_back` does, and returns the number of states settled.
    """
    size, settled, layer = np.uint64(0), 0, 0
    for door in doors:
        size = _bid(tables, gamma, values, heap, size, door, 0)
    while size > 0:
        state = heap.states[0]
        values[state], order[settled] = heap.bids[0], state
        if heap.parents[state] > layer:
            opens[settled], layer = True, settled
        settled += 1
        size -= ONE
        _remove_top(heap, size)
        first, last, base = span(predecessors.pointers, predecessors.patterns, state)
        for edge in range(first, last):
            source = target(predecessors.targets, edge, base)
            if values[source] != values[source]:
                size = _bid(tables, gamma, values, heap, size, source, settled)
    return settled


@kernel
def settle_components(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    settled: float,
    patience: int,
    values: np.ndarray,
) -> int:
    """Sweep each component in turn until no value moves by `settled`, or `patience` times.

    Live states start at NaN. Returns the number of backups.
    """
    backups = start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and labels[order[stop]] == labels[order[start]]:
            stop += 1
        for _ in range(patience if stop - start > 1 else 1):
            moving = False
            for place in range(start, stop):
                state = order[place]
                if live[state]:
                    old, values[state] = values[state], np.nan
                    new = best_known(tables, gamma, state, values)
                    values[state] = new if new > -np.inf else np.nan
                    moving |= not abs(new - old) <= settled + 2 * EPSILON * abs(new)
                    backups += 1
            if not moving:
                break
        start = stop
    return backups
