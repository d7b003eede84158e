"""Solving deterministic models, and ordering others, by one search outward from the exits."""

import numpy as np

from fastdp.kernels.bellman import best_known
from fastdp.kernels.graph import Graph
from fastdp.kernels.heap import Heap, add, remove_top
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import prefetch
from fastdp.kernels.tables import ONE, Tables, reward_of, span, target

BATCH = 256  # Bids worked out in a row, so that their cache misses overlap.


@kernel
def fill_layers(
    order: np.ndarray, opens: np.ndarray, value: float, step: float, gamma: float, out: np.ndarray
) -> None:
    """Give the first layer `value`, and each later one a move of reward `step` to the last."""
    for place in range(np.uint64(len(order))):
        if opens[place]:
            value = step + gamma * value
        out[order[place]] = value


@inline
def _best_step(tables: Tables, gamma: float, state: int, values: np.ndarray) -> float:
    """`best_known` where every row has one entry, and staying put does not count."""
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    best, row = -np.inf, first
    while row < last:
        value = reward_of(tables, row, base) + gamma * values[target(tables.targets, row, base)]
        best, row = value if value > best else best, row + ONE
    return best


@kernel
def best_first(
    tables: Tables,
    gamma: float,
    step_cost: float,
    deterministic: bool,
    predecessors: Graph,
    bidders: np.ndarray,
    count: int,
    bids: np.ndarray,
    highest: np.ndarray,
    heap: Heap,
    values: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
) -> int:
    """Dijkstra's search from `bidders[:count]`, through the states whose value is NaN.

    It is exact on deterministic models whose moves cost `step_cost` or more, and else a guess.
    `highest` starts at NaN and holds each state's best bid; `bids` is scratch space.
    Fills `order` and `opens` as `search_back` does, and returns the number of states settled.
    """
    size = settled = expanded = np.uint64(0)
    while count or size or expanded < settled:
        for place in range(np.uint64(count)):
            if deterministic:
                bids[place] = _best_step(tables, gamma, bidders[place], values)
            else:
                bids[place] = best_known(tables, gamma, bidders[place], values)
        for place in range(np.uint64(count)):
            if not bids[place] <= highest[bidders[place]] and size < len(heap.bids):
                highest[bidders[place]] = bids[place]
                add(heap, size, bids[place], bidders[place])
                size += ONE
        if expanded == settled and size:
            # States within one move of the best cannot improve one another, so they form a layer.
            least = 0.0
            while size and (expanded == settled or heap.bids[0] > least):
                state, bid = heap.states[0], heap.bids[0]
                if values[state] != values[state]:
                    opens[settled] = settled == expanded and settled > 0
                    least = gamma * bid - step_cost if settled == expanded else least
                    least = least if least < bid else np.nextafter(bid, -np.inf)
                    values[state], order[settled] = bid, state
                    prefetch(predecessors.pointers, state)
                    settled += ONE
                size -= ONE
                remove_top(heap, size)
        count = 0
        while expanded < settled and count < BATCH:
            first, last, base = span(predecessors.pointers, predecessors.patterns, order[expanded])
            expanded += ONE
            for edge in range(first, last):
                bidders[count] = source = target(predecessors.targets, edge, base)
                count += values[source] != values[source]
    return int(settled)
