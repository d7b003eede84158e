"""Solving a deterministic model by one search outward from the exits."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.buckets import CHUNK, RING, Buckets, gap, pop_chunk, push
from fastdp.kernels.graph import edge_span, fetch
from fastdp.kernels.heap import Heap, add, remove_top
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import prefetch, successor
from fastdp.kernels.sieve import LOWEST, Sieve, covers, note, noted, sift
from fastdp.kernels.tables import ONE, Index, scaled

FULL = -1


class Inflow(NamedTuple):
    """The edges into each state, with their rewards. None between live states is positive.

    In plain form `pointers` divides `sources` and `rewards` among the states. In shared form any
    state may be entered from each of the offsets `sources`. `rewards` then has one for each of
    those for each pattern in turn, which is NaN if the pattern makes no such move.
    """

    pointers: np.ndarray | None
    sources: np.ndarray
    rewards: np.ndarray
    patterns: np.ndarray | None = None
    scales: np.ndarray | None = None


class Queue(NamedTuple):
    """Scratch space. `batch` holds a chunk, `notes` its edges, and the rest may be of any size."""

    ring: Buckets
    heap: Heap
    batch: np.ndarray
    notes: np.ndarray  # Of the edges into it that a sieve has let through.
    bidders: np.ndarray  # The states that it raises,
    bids: np.ndarray  # and to what.
    left: np.ndarray  # The states that are left for another call.


@kernel
def clear(live: np.ndarray, values: np.ndarray, start: int, stop: int) -> None:
    """Any bid raises a live state, and none an exit."""
    for state in range(np.uint64(start), np.uint64(stop)):
        values[state] = -np.inf if live[state] else np.inf


@kernel
def conclude(values: np.ndarray, stranded: np.ndarray, start: int, stop: int) -> None:
    """Give the exits 0, and mark the states that got no bid."""
    for state in range(np.uint64(start), np.uint64(stop)):
        value = values[state]
        stranded[state] = value == -np.inf
        values[state] = 0.0 if value == np.inf else value


@inline
def _edges_into(inflow: Inflow, patterns: np.ndarray | None, state: Index) -> tuple:
    if patterns is None:
        first, last = edge_span(inflow.pointers, 0, np.uint64(state))
        return first, last, np.uint32(0)
    return np.uint64(0), np.uint64(len(inflow.sources)), np.uint32(state)


@inline
def _reward(inflow: Inflow, patterns: np.ndarray | None, edge: Index, source: Index) -> float:
    if patterns is None:
        return inflow.rewards[edge]
    place = np.uint64(patterns[source]) * np.uint64(len(inflow.sources)) + edge
    return scaled(inflow.rewards[place], inflow.scales, source)


@inline
def _bid(inflow: Inflow, edge: Index, source: Index, value: float) -> float:
    bid = value + _reward(inflow, inflow.patterns, edge, source)
    return LOWEST if bid < LOWEST else bid  # Overflow must not strand a state.


@inline
def _fetch_inflow(inflow: Inflow, sieve: Sieve | None, values: np.ndarray, state: Index) -> None:
    """Ask for what expanding `state` will read."""
    if sieve is None:
        first = _edges_into(inflow, inflow.patterns, state)[0]
        prefetch(inflow.sources, first)
        prefetch(inflow.rewards, first)
        return
    prefetch(sieve.arrivals, state)
    for offset in sieve.starts[0], sieve.starts[-1]:
        source = np.int64(state) + offset
        fetch(inflow.patterns, np.uint64(source))
        for aside in -3, 5:  # The lines on either side, toward which the front may be moving.
            prefetch(values, np.uint64(source + aside))
            fetch(inflow.scales, np.uint64(source + aside))


@kernel
def best_first(
    inflow: Inflow,
    sieve: Sieve | None,
    gamma: float,
    step_cost: float,
    width: float,
    values: np.ndarray,
    closed: np.ndarray,
    queue: Queue,
    count: int,
    floor: float,
    start: int,
    stop: int,
) -> tuple:
    """Dijkstra's search from `queue.bidders[:count]`, over edges that cost `step_cost` or more.

    Bids wait in buckets `width` wide, which are taken in turn, each in any order. A bid that lands
    in the current bucket, or beyond the ring, waits in a heap. So whatever the costs, a state is
    expanded at most once from each. If `width` is at most `step_cost`, the first time is final.

    Only the states `start:stop` are touched. One with an edge from elsewhere, or whose value is
    below `floor`, is listed in `queue.left`. `closed` is empty, or with a discount all False.
    Returns the numbers of states expanded, and of those left; or else `FULL`.
    """
    ring, heap, batch, notes, bidders, bids, left = queue
    low, states, rate = np.uint64(start), np.uint64(stop - start), 1 / np.float64(width)
    size = filled = bucket = kept = done = np.uint64(0)
    waiting, ceiling = np.uint64(count), LOWEST
    for place in range(waiting):
        bids[place] = values[bidders[place]]
        ceiling = max(ceiling, bids[place] + 1.5 * width)
    while True:
        if max(size + waiting, kept + waiting + CHUNK) >= len(left):
            return FULL, FULL
        furthest = min(float(RING), (ceiling - floor) * rate)
        for place in range(waiting):
            state, bid = bidders[place], bids[place]
            ahead = (ceiling - bid) * rate
            _fetch_inflow(inflow, sieve, values, state)
            if (ahead >= 1) & (ahead < furthest):
                later = (bucket + np.uint64(np.int64(ahead))) % RING
                filled |= ONE << later
                if not push(ring, later, bid, state):
                    return FULL, FULL
            elif bid < floor:
                left[kept], kept = state, kept + ONE
            elif not (len(closed) and closed[state]):
                add(heap, size, bid, state)
                size += ONE

        if not ring.tops[bucket]:
            filled &= ~(ONE << bucket)
            if filled:
                turn = float(gap(filled, bucket))
                if size:
                    turn = min(turn, np.floor(max((ceiling - heap.bids[0]) * rate, 0.0)))
                bucket, ceiling = (bucket + np.uint64(turn)) % RING, ceiling - turn * width
            elif size:
                ceiling = heap.bids[0] + width / 2
            else:
                return np.int64(done), np.int64(kept)

        taken = np.uint64(0)
        if ring.tops[bucket]:
            for place in pop_chunk(ring, bucket):
                batch[taken] = state = ring.states[place]
                taken += np.uint64(values[state] == ring.bids[place])  # Or it was raised since.
        else:  # States within one move of the best cannot raise one another.
            best = heap.bids[0]
            least = min(gamma * best - step_cost, np.nextafter(best, -np.inf))
            while size and taken < CHUNK and heap.bids[0] > least:
                batch[taken] = state = heap.states[0]
                if values[state] == heap.bids[0]:
                    taken += ONE
                    if len(closed):  # With a discount, going round a loop could raise it for ever.
                        closed[state] = True
                size -= ONE
                remove_top(heap, size)

        # Bids are first only gathered. A write to `values` would hold up the reads after it.
        made = sifted = np.uint64(0)
        for place in range(taken):
            state = batch[place]
            value, whole = gamma * values[state], True
            if sieve is not None and covers(sieve, state, start, stop):
                sifted = note(
                    notes, sifted, place, sift(sieve, inflow.scales, values, state, value)
                )
                continue
            edge, last, base = _edges_into(inflow, inflow.patterns, state)
            if made + last - edge + np.uint64(len(notes)) >= len(bidders):
                return FULL, FULL
            while edge < last:  # Without a branch on each bid, which would be mispredicted.
                source = np.uint64(np.uint32(base + inflow.sources[edge]))
                if source - low < states:
                    bid = _bid(inflow, edge, source, value)
                    bidders[made], bids[made] = source, bid
                    made += np.uint64(bid > values[source])
                else:
                    whole &= bool(source >= len(values))
                edge = successor(edge)
            if not whole:
                left[kept], kept = state, kept + ONE
        if sieve is not None:
            for index in range(sifted):
                place, edge = noted(sieve, np.uint64(notes[index]))
                bidders[made] = source = np.uint64(np.uint32(batch[place] + inflow.sources[edge]))
                bids[made] = _bid(inflow, edge, source, gamma * values[batch[place]])
                made += ONE

        waiting, done = np.uint64(0), done + taken
        for place in range(made):
            state, bid = bidders[place], bids[place]
            held = values[state]
            values[state], bidders[waiting], bids[waiting] = bid if bid > held else held, state, bid
            waiting += np.uint64(bid > held)
