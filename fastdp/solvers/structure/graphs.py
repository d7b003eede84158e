"""Building graphs of states and searching them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastdp import memory
from fastdp.kernels import layers as kernels
from fastdp.kernels.components import CLOSED, fill_nodes, label_cycles, strong_components
from fastdp.kernels.graph import Graph
from fastdp.kernels.layers import Seeds
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly, over_range

_NO_ROWS = np.empty(0, np.uint32)


class Layers(NamedTuple):
    """States in order outward from the exits. `opens[i]` marks where each later layer begins."""

    order: np.ndarray
    opens: np.ndarray

    @property
    def depth(self) -> int:
        return 1 + int(np.count_nonzero(self.opens))


def search_back(
    graph: Graph,
    seeds: np.ndarray | Seeds,
    unseen: np.ndarray,
    rows: np.ndarray = _NO_ROWS,
    kept: np.ndarray | None = None,
) -> Layers:
    """The seeds, and the `unseen` states that lead to them, which are then unmarked.

    Given the `rows` of the edges, only those that are `kept` count.
    """
    if not isinstance(seeds, Seeds):
        seeds = Seeds(seeds.astype(np.uint32, copy=False), np.zeros(len(seeds), np.int64))
    unseen[seeds.states] = True
    room = int(np.count_nonzero(unseen)) + 1
    order, opens = np.empty(room, np.uint32), np.zeros(room, bool)
    count = interruptibly(
        kernels.search_back, (graph, rows, kept, seeds, unseen, order, opens), 4 * room
    )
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
