"""Building graphs of states and searching them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import graph as kernels
from fastdp.kernels.components import CLOSED, fill_nodes, label_cycles, strong_components
from fastdp.kernels.graph import Graph
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import interruptibly, over_range, pieces
from fastdp.model.patterns import entry_count

_NO_ROWS, _ALL_KEPT = np.empty(0, np.uint32), np.empty(0, bool)


class Layers(NamedTuple):
    """States in order outward from the exits. `opens[i]` marks where each later layer begins."""

    order: np.ndarray
    opens: np.ndarray


def successors(tables: Tables) -> Graph:
    pointers = interruptibly(tables.row_ptr.take, (tables.state_ptr,), len(tables.state_ptr))
    return Graph(pointers, tables.targets, tables.patterns)


def predecessors(tables: Tables) -> Graph:
    if tables.patterns is not None:
        offsets = sorted(set(tables.targets.view(np.int32).tolist()) - {0})
        if len(offsets) <= tuning.MOST_SHARED_OFFSETS:
            return _shared_predecessors(tables, tables.patterns, offsets)
    count = tables.n_states
    graph, edges = successors(tables), entry_count(tables)
    memory.require(4 * edges + 12 * count, "listing each state's predecessors")
    pointers, latest = np.zeros(count + 1, pointer_type(edges)), np.empty(count, np.uint32)

    def scan(sources: np.ndarray) -> np.ndarray:
        latest.fill(2**32 - 1)
        interruptibly(kernels.reverse_edges, (graph, count, latest, pointers, sources), edges)
        return sources

    scan(np.empty(0, np.uint32))
    np.add.accumulate(pointers, out=pointers, dtype=pointers.dtype)
    return Graph(pointers, scan(np.empty(pointers[-1], np.uint32)))


def _shared_predecessors(tables: Tables, patterns: np.ndarray, offsets: list[int]) -> Graph:
    """A state's pattern has one bit for each offset by which some state arrives there."""
    forward = successors(tables)
    owners = np.repeat(np.arange(len(forward.pointers) - 1), np.diff(forward.pointers).astype(int))
    departures = np.zeros(len(forward.pointers) - 1, np.uint16)
    for bit, offset in enumerate(offsets):
        departures[owners[tables.targets.view(np.int32) == offset]] |= 1 << bit
    count = len(patterns)
    arrivals = np.zeros(count, np.uint16)
    for start, stop in pieces(count, 40 * count):
        leaving = departures.take(patterns[start:stop])
        for bit, offset in enumerate(offsets):
            low, high = max(start, -offset), min(stop, count - offset)
            if low < high:
                arrivals[low + offset : high + offset] |= leaving[low - start : high - start] & (
                    1 << bit
                )
    subsets = (np.arange(1 << len(offsets))[:, None] >> np.arange(len(offsets))) & 1
    pointers = np.append(0, subsets.sum(axis=1).cumsum()).astype(np.uint32)
    back = (-np.array(offsets, np.int64)).astype(np.uint32)
    return Graph(pointers, back[subsets.nonzero()[1]], arrivals)


def search_back(
    graph: Graph,
    seeds: np.ndarray,
    unseen: np.ndarray,
    rows: np.ndarray = _NO_ROWS,
    kept: np.ndarray = _ALL_KEPT,
) -> Layers:
    """The seeds, and the `unseen` states that lead to them, which are then unmarked.

    Given the `rows` of the edges, only those that are `kept` count.
    """
    unseen[seeds] = False
    room = len(seeds) + int(np.count_nonzero(unseen)) + 1
    order, opens = np.empty(room, np.uint32), np.zeros(room, bool)
    order[: len(seeds)] = seeds
    args = graph, rows, kept, unseen, order, opens, len(seeds)
    count = interruptibly(kernels.search_back, args, 4 * room)
    return Layers(order[:count], opens[:count])


@dataclass(eq=False)
class Components:
    """The strongly connected components of the live states. None leads to a later one."""

    n_states: int
    order: np.ndarray
    cycles: np.ndarray  # For each that has a cycle: its start and stop in `order`, and its entries.

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.cycles[:, 1] - self.cycles[:, 0]

    @cached_property
    def labels(self) -> np.ndarray:
        """For each state, one more than its row of `cycles`; or 0 if it lies on none."""
        labels = np.zeros(self.n_states, np.uint32)
        label_cycles(self.order, self.cycles, labels)
        return labels

    def among(self, live: np.ndarray) -> Components:
        """Without the states that are not `live`. What is left of a component is taken as one."""
        kept, cycles = live.take(self.order), self.cycles
        if len(cycles):
            cycles = np.c_[np.append(0, kept.cumsum())[cycles[:, :2]], cycles[:, 2]]
        return Components(self.n_states, self.order[kept], cycles[cycles[:, 1] > cycles[:, 0]])


def components(tables: Tables, live: np.ndarray) -> Components:
    parts = components_within(tables, live, len(live))
    assert parts is not None
    return parts


def components_within(tables: Tables, live: np.ndarray, limit: int) -> Components | None:
    """None as soon as one is seen to have over `limit` states."""
    count, states, pointer = int(np.count_nonzero(live)), len(live), tables.row_ptr.dtype
    memory.require(8 * states + 52 * count, "finding the components")
    nodes, order = np.empty((states + 1, 2), pointer), np.empty(count, np.uint32)
    over_range(fill_nodes, (tables, live, nodes), states, states // 64)
    nodes[-1] = CLOSED, len(tables.targets)
    path, stacks = np.empty((2, count + 1, 3), pointer)
    cycles = np.empty((count, 3), np.int64)
    args = tables, limit, nodes, path, stacks, order, cycles
    found = interruptibly(strong_components, args, 10 * count)
    return None if found < 0 else Components(states, order, cycles[:found].copy())
