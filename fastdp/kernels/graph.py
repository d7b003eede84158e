"""Which states lead to which: graphs, and their reversal."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import MATCHED, lowest_bit, matches, pick, prefetch, successor
from fastdp.kernels.tables import AHEAD, ONE, Index, Tables, locate, reach, reward_of, span, target

_MOST_COMPARED = np.uint64(63)  # Entries of a state, at a bit each.


class Graph(NamedTuple):
    """Edges by source, in plain or shared form as in `Tables`.

    Without `pointers`, each owner has `width` edges, of which the spare ones lead to itself.
    Loops over those have no branch to mispredict.
    """

    pointers: Index
    targets: np.ndarray
    patterns: np.ndarray | None = None
    width: int = 0


@inline
def edge_span(pointers: np.ndarray | None, width: int, owner: Index) -> tuple:
    if pointers is None:
        return owner * np.uint64(width), (owner + ONE) * np.uint64(width)
    return np.uint64(pointers[owner]), np.uint64(pointers[owner + ONE])


@inline
def edges(graph: Graph, state: Index) -> tuple:
    """As `span`, for a graph in any form."""
    owner, base = locate(graph.patterns, state)
    first, last = edge_span(graph.pointers, graph.width, owner)
    return first, last, base


@inline
def fetch(array: np.ndarray | None, index: Index) -> None:
    if array is not None:
        prefetch(array, index)


@kernel
def count_sources(tables: Tables, latest: np.ndarray, pointers: np.ndarray) -> None:
    """Count in `pointers` the other states that lead to each. `latest` starts at -1."""
    for source in range(np.uint64(len(latest))):
        entry, last, base = reach(tables, source)
        latest[source] = source
        while entry < last:
            end = target(tables.targets, entry, base)
            pointers[end] += latest[end] != np.uint32(source)
            latest[end], entry = source, entry + ONE


@kernel
def fill_sources(
    tables: Tables,
    latest: np.ndarray,
    pointers: np.ndarray,
    sources: np.ndarray,
    rewards: np.ndarray | None,
) -> None:
    """List those states in `sources`, downward from `pointers`.

    Where every row has one entry, `rewards` can take the best reward of each edge.
    Both lists have a spare place at the end, which takes the edges from a state to itself.
    """
    spare = np.uint64(len(sources) - 1)
    for source in range(np.uint64(len(latest))):
        row = span(tables.state_ptr, tables.patterns, source)[0]
        entry, last, base = reach(tables, source)
        latest[source] = source
        while entry < last:
            end = target(tables.targets, entry, base)
            fresh = latest[end] != np.uint32(source)
            pointers[end] -= fresh
            place = pick(end == source, spare, np.uint64(pointers[end]))
            latest[end] = sources[place] = source
            if rewards is not None:
                reward = reward_of(tables, row, base)
                rewards[place] = pick(fresh | (reward > rewards[place]), reward, rewards[place])
            row, entry = row + ONE, entry + ONE


@inline
def places_of(items: np.ndarray, first: Index, last: Index, item: Index) -> Index:
    """A bit for each place of `item` in `items[first:last]`, and perhaps in a few more."""
    bits, at = np.uint64(0), first
    while at < last and at + np.uint64(MATCHED) <= np.uint64(len(items)):
        bits |= matches(items, at, np.uint32(item)) << (at - first)
        at += np.uint64(MATCHED)
    while at < last:
        bits |= np.uint64(items[at] == item) << (at - first)
        at += ONE
    return bits


@inline
def _acts(live: np.ndarray | None, state: Index) -> bool:
    if live is None:
        return True
    return live[state]


@inline
def _itself(live: np.ndarray | None, state: Index) -> np.uint32:
    return np.uint32(0 if live is None else state)


@kernel
def list_neighbours(
    tables: Tables, live: np.ndarray | None, graph: Graph, block: np.ndarray, start: int, stop: int
) -> bool:
    """Fill a plain `graph` of fixed width with the edges between live states, if they fit.

    If `live` is None, the states of `tables` are patterns, and all their offsets count. An edge may
    be listed twice where there is room. Each takes a long chain of steps to find, so a `block` of
    states go abreast. That is scratch space, with three numbers for each.
    """
    width, targets = np.uint64(graph.width), tables.targets
    for begin in range(np.uint64(start), np.uint64(stop), np.uint64(len(block))):
        count, most = min(np.uint64(len(block)), np.uint64(stop) - begin), np.uint64(0)
        for place in range(count):
            first, last, _ = reach(tables, begin + place)
            block[place, 0] = first
            block[place, 1] = last = pick(_acts(live, begin + place), last, first)
            most = max(most, last - first)
        if most > _MOST_COMPARED:
            return False
        if 0 < most <= width:
            for place in range(count):
                entry, last, itself = block[place, 0], block[place, 1], _itself(live, begin + place)
                edge, beyond, _ = edges(graph, begin + place)
                while edge < beyond:
                    end = targets[pick(entry < last, entry, np.uint64(0))]
                    graph.targets[edge] = pick((entry < last) & _acts(live, end), end, itself)
                    entry, edge = entry + ONE, successor(edge)
            continue
        for place in range(count):
            first, last, itself = block[place, 0], block[place, 1], _itself(live, begin + place)
            block[place, 2] = ((ONE << (last - first)) - ONE) & ~places_of(
                targets, first, last, itself
            )
        for column in range(width):
            for place in range(count):
                first, last, left = block[place, 0], block[place, 1], block[place, 2]
                entry = pick(left != 0, first + lowest_bit(left), np.uint64(0))
                itself = _itself(live, begin + place)
                end = targets[entry] if most else itself
                edge = (begin + place) * width + column
                graph.targets[edge] = pick((left != 0) & _acts(live, end), end, itself)
                block[place, 2] = left & ~places_of(targets, first, last, end)
        for place in range(count):
            if block[place, 2]:
                return False
    return True


@kernel
def is_symmetric(graph: Graph, start: int, stop: int) -> bool:
    """Whether each edge of such a graph has a twin going back. `MATCHED` places must follow it."""
    own, twinned = (ONE << np.uint64(graph.width)) - ONE, True
    for state in range(np.uint64(start), np.uint64(stop)):
        edge, last, _ = edges(graph, state)
        while edge < last:
            back = edges(graph, graph.targets[edge])[0]
            twinned &= matches(graph.targets, back, np.uint32(state)) & own != 0
            edge += ONE
    return twinned


@inline
def _fetch_owned(
    graph: Graph, pointers: np.ndarray | None, more: np.ndarray, soon: Index, later: Index
) -> None:
    if pointers is None:
        prefetch(graph.targets, edges(graph, later)[0])
    else:
        prefetch(pointers, later)
        prefetch(graph.targets, pointers[soon])
        prefetch(more, pointers[soon])


@inline
def fetch_edges(
    graph: Graph, more: np.ndarray, queue: np.ndarray, head: Index, tail: Index
) -> None:
    """Ask for the edges of the states that wait in `queue`, and for `more` about each edge."""
    later = queue[min(head + np.uint64(4) * AHEAD, tail - ONE)]
    if graph.patterns is None:
        soon = queue[min(head + AHEAD + AHEAD, tail - ONE)]
        _fetch_owned(graph, graph.pointers, more, soon, later)
    else:
        fetch(graph.patterns, later)
