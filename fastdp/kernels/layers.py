"""Putting states in layers outward from some seeds."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.graph import Graph, edges, fetch_edges
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import pick, prefetch, successor
from fastdp.kernels.tables import AHEAD, ONE, Index, Tables, reward_of, span, target

TICKS = 4  # To a layer.
LONGEST_DELAY = 255  # Ticks.
NO_STATE = np.uint32(2**32 - 1)


class Seeds(NamedTuple):
    """Each joins a search at its time, unless it has been reached by then. Times do not fall."""

    states: np.ndarray
    times: np.ndarray


@inline
def _is_kept(rows: np.ndarray, kept: np.ndarray | None, edge: Index) -> bool:
    if kept is None:
        return True
    return kept[rows[edge]]


@kernel
def search_back(
    predecessors: Graph,
    rows: np.ndarray,
    kept: np.ndarray | None,
    seeds: Seeds,
    unseen: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
) -> int:
    """List `unseen` states breadth first, a layer to each unit of time, and return how many.

    Given `kept`, an edge counts only if its item of `rows` is kept. Sets `opens[i]` where
    position i begins a later layer. `order` needs room for one state more than it gets.
    """
    head = tail = joined = np.uint64(0)
    time = 0
    while head < tail or joined < len(seeds.states):
        time = time + 1 if head < tail else seeds.times[joined]
        while joined < len(seeds.states) and seeds.times[joined] <= time:
            order[tail] = seed = seeds.states[joined]
            tail += np.uint64(unseen[seed])
            unseen[seed], joined = False, joined + ONE
        opens[head], layer = head > 0, tail
        while head < layer:
            fetch_edges(predecessors, rows, order, head, tail)
            edge, last, base = edges(predecessors, order[head])
            while edge < last:  # Without a branch on each edge, which would be mispredicted.
                source = target(predecessors.targets, edge, base)
                was, counts = unseen[source], _is_kept(rows, kept, edge)
                unseen[source], order[tail] = was & (not counts), source
                edge, tail = edge + ONE, tail + np.uint64(was & counts)
            head += ONE
    return int(tail)


@kernel
def fill_layers(
    order: np.ndarray, opens: np.ndarray, value: float, step: float, gamma: float, out: np.ndarray
) -> None:
    """Give the first layer `value`, and each later one a move of reward `step` to the last."""
    last = np.uint64(len(order)) - ONE
    for place in range(np.uint64(len(order))):
        prefetch(out, order[min(place + np.uint64(8) * AHEAD, last)])
        if opens[place]:
            value = step + gamma * value
        out[order[place]] = value


@kernel
def fill_delays(
    tables: Tables,
    live: np.ndarray,
    tick: float,
    dearest: float,
    delays: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The ticks that each state's cheapest row costs, up to a cost of `dearest`; 0 at an exit."""
    rate, most = 1 / tick, min(dearest / tick, LONGEST_DELAY)
    for state in range(np.uint64(start), np.uint64(stop)):
        row, last, base = span(tables.state_ptr, tables.patterns, state)
        ticks = most
        while row < last:
            ticks, row = min(ticks, -reward_of(tables, row, base) * rate), successor(row)
        delays[state] = np.uint8(max(ticks, 1.0) + 0.5) * live[state]


@kernel
def search_delayed(
    predecessors: Graph,
    seeds: Seeds,
    delays: np.ndarray,
    heads: np.ndarray,
    links: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
) -> int:
    """As `search_back`, but a state is listed its delay after the first state that it leads to.

    This is Dial's search, in which a state's first bid is its last. Delays are then set to 0.
    Each tick of a ring has a list, through `links`. `heads` starts at `NO_STATE`.
    """
    count = joined = waiting = np.uint64(0)
    time, layer = 0, -1
    while waiting or joined < len(seeds.states):
        time = time + 1 if waiting else max(seeds.times[joined], time + 1)
        head, state = count, heads[time & LONGEST_DELAY]
        heads[time & LONGEST_DELAY] = NO_STATE
        while state != NO_STATE:
            order[count], count, waiting = state, count + ONE, waiting - ONE
            state = links[state]
        while joined < len(seeds.states) and seeds.times[joined] <= time:
            order[count] = seed = seeds.states[joined]
            count += np.uint64(delays[seed] > 0)
            delays[seed], joined = 0, joined + ONE
        if head < count and time // TICKS > layer:
            opens[head], layer = head > 0, time // TICKS
        while head < count:
            fetch_edges(predecessors, predecessors.targets, order, head, count)
            edge, last, base = edges(predecessors, order[head])
            while edge < last:
                source = target(predecessors.targets, edge, base)
                delay = delays[source]
                due, fresh = (time + np.int64(delay)) & LONGEST_DELAY, delay > 0
                links[source] = pick(fresh, heads[due], links[source])
                heads[due], delays[source] = pick(fresh, source, heads[due]), 0
                edge, waiting = edge + ONE, waiting + np.uint64(fresh)
            head += ONE
    return int(count)
