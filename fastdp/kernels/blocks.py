"""One component, copied out as the problem of correcting its values.

A row pays its advantage over the present values, give or take what rounding and the finished
states' errors leave in doubt. It is conditioned on not staying put, and has its discount as a
chance of ending. The correction then obeys an undiscounted Bellman equation of its own.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.jit import called, inline, kernel
from fastdp.kernels.lanes import lowest_bit, prefetch
from fastdp.kernels.tables import (
    AHEAD,
    ONE,
    Index,
    Tables,
    entries,
    fetch_ahead,
    reach,
    reward_of,
    span,
    target,
)

BUCKETS = 64
_PARTS = 64  # Of a probability, in ordering.
_NONE = np.uint32(2**32 - 1)


class Block(NamedTuple):
    """As `Tables`, in plain form, with the states numbered by their places in a list."""

    state_ptr: np.ndarray
    row_ptr: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    paid: np.ndarray  # (rows, 2): at least and at most.
    choices: np.ndarray  # Each row's place among its state's rows in the model.


@called
def enlist(members: np.ndarray, first: int, places: np.ndarray) -> None:
    """Number `members` from `first` + 1. Other states' places must lie outside that range."""
    for place in range(np.uint64(len(members))):
        places[members[place]] = np.uint64(first) + place + ONE


@called
def arrange(
    tables: Tables,
    members: np.ndarray,
    first: int,
    places: np.ndarray,
    links: np.ndarray,
    nodes: np.ndarray,
    buckets: np.ndarray,
) -> None:
    """Reorder `members` so that little probability leads to a later one.

    This is Kahn's topological sort, which where it sticks takes the state with the least
    probability still unplaced. The other arrays are scratch space: `links` has a row of (next
    link, state, parts) for each member and entry, `nodes` a row of (first link in, parts
    unplaced, state) for each member, and `buckets` the two ends of each queue.
    """
    size = used = np.uint64(len(members))
    offset, filled = np.uint32(first + 1), np.uint64(0)  # A bit for each bucket in use.
    enlist(members, first, places)
    for place in range(size):
        nodes[place, 0], nodes[place, 2] = _NONE, members[place]
    for place in range(size):
        edge, last, base = reach(tables, members[place])
        unplaced = np.uint64(0)
        while edge < last:
            end = np.uint64(np.uint32(places[target(tables.targets, edge, base)] - offset))
            if end < size and end != place:
                parts = np.uint64(np.int32(tables.probs[edge] * (_PARTS - 1e-9)) + 1)
                links[used, 0], links[used, 1], links[used, 2] = nodes[end, 0], place, parts
                nodes[end, 0], used, unplaced = used, used + ONE, unplaced + parts
            edge += ONE
        nodes[place, 1], links[place, 1] = unplaced, place
        filled = _enqueue(links, buckets, filled, place, unplaced)

    placed = np.uint64(0)
    while placed < size:
        bucket = lowest_bit(filled)
        link = np.uint64(buckets[bucket, 0])
        buckets[bucket, 0], place = links[link, 0], np.uint64(links[link, 1])
        filled ^= np.uint64(link == buckets[bucket, 1]) << bucket
        if nodes[place, 1] == _NONE:
            continue
        members[placed], nodes[place, 1], link = nodes[place, 2], _NONE, np.uint64(nodes[place, 0])
        placed += ONE
        while link != _NONE:
            following, source = np.uint64(links[link, 0]), links[link, 1]
            if nodes[source, 1] != _NONE:
                nodes[source, 1] = unplaced = np.uint64(nodes[source, 1] - links[link, 2])
                filled = _enqueue(links, buckets, filled, link, unplaced)  # The link is free now.
                prefetch(links, np.uint64(3) * np.uint64(nodes[source, 0]))
            link = following


@inline
def _enqueue(
    links: np.ndarray, buckets: np.ndarray, filled: Index, link: Index, unplaced: Index
) -> Index:
    """Small chances matter most, so the upper half of the buckets are wider."""
    wide = np.uint64(BUCKETS // 2) + (unplaced >> np.uint64(5))
    bucket = min(unplaced, wide, np.uint64(BUCKETS - 1))
    if filled >> bucket & ONE:
        links[buckets[bucket, 1], 0] = link
    else:
        buckets[bucket, 0] = link
    buckets[bucket, 1] = link
    return filled | ONE << bucket


@kernel
def extract(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    radii: np.ndarray,
    order: np.ndarray,
    first: int,
    last: int,
    places: np.ndarray,
    whole: bool,
    underflow: float,
    block: Block,
) -> Index:
    """Fill `block` for `order[first:last]`, whose radii must be 0. Returns its longest row.

    Every way out leads to one more state, numbered last. Only a `whole` block lists those entries.
    In another they just pad the rows that would be empty. `underflow` is as in `back_up`.
    """
    members, size, offset = order[first:last], np.uint64(last - first), np.uint32(first + 1)
    rows = used = widest = np.uint64(0)
    enlist(members, first, places)
    warm = False
    for state in members:
        warm |= values[state] != 0
    block.state_ptr[0] = block.row_ptr[0] = 0
    for place in range(size):
        fetch_ahead(tables, order, np.uint64(first) + place)
        later = order[min(np.uint64(first) + place + AHEAD, np.uint64(len(order)) - ONE)]
        prefetch(values, later)
        prefetch(radii, later)
        state = members[place]
        first_row, last_row, base = span(tables.state_ptr, tables.patterns, state)
        own = values[state]
        for row in range(first_row, last_row):
            mean = magnitude = doubt = leaving = 0.0
            start, terms, level = used, np.uint64(0), True
            for entry in entries(tables.row_ptr, row):
                end, prob = target(tables.targets, entry, base), gamma * tables.probs[entry]
                local = np.uint64(np.uint32(places[end] - offset))
                outer = end if local >= size else state  # Reading a member's zeros would miss.
                rise = values[end if warm else outer] - own
                term, level = prob * rise, level & (rise == 0)
                mean, magnitude, doubt = (
                    mean + term,
                    magnitude + abs(term),
                    doubt + prob * radii[outer],
                )
                moves, terms = local != place, terms + ONE
                block.targets[used], block.weights[used] = min(local, size), prob
                leaving += prob if moves else 0.0
                used += np.uint64(moves & (whole | (local < size)))
            leaving += 1 - gamma
            if leaving == 0:  # A loop that loses for ever.
                continue
            if used == start or (whole and gamma < 1):
                block.targets[used], block.weights[used] = size, 1 - gamma
                used += ONE
            if leaving != 1:
                for entry in range(start, used):
                    block.weights[entry] /= leaving
            reward, leak = reward_of(tables, row, base), (1 - gamma) * own
            gain = reward + mean - leak
            doubt += (3.0 * terms + 8) * EPSILON * (abs(reward) + magnitude + abs(leak) + doubt)
            doubt += 0.0 if level else underflow
            block.paid[rows, 0] = (gain - doubt) / leaving
            block.paid[rows, 1] = (gain + doubt) / leaving
            block.choices[rows], widest = row - first_row, max(widest, terms)
            rows += ONE
            block.row_ptr[rows] = used
        block.state_ptr[place + ONE] = rows
    return widest
