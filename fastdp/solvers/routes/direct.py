"""Exact sparse elimination, planned once for all the policies of a model.

Its cost depends on the model's graph alone, however slowly a chain mixes.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import dissection, fronts
from fastdp.kernels.dissection import FIRST, START, STOP
from fastdp.kernels.fronts import COLUMNS, ROWS, Arrows, Plan
from fastdp.kernels.graph import Graph
from fastdp.kernels.tables import pointer_type
from fastdp.kernels.threads import interruptibly, side_by_side
from fastdp.model.patterns import entry_count, ranges
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure.reverse import Reverse

Inverse = Callable[[np.ndarray], np.ndarray]


class Elimination:
    """An order in which to eliminate the live states, with `cost` in multiplications."""

    def __init__(self, graph: Graph, order: np.ndarray, cuts: np.ndarray) -> None:
        count, self._order = len(order), order
        self._positions = np.full(len(graph.pointers) - 1, count, np.uint32)
        self._positions[order] = np.arange(count, dtype=np.uint32)
        elder, pointers, room = np.empty(len(cuts), np.int64), np.empty(len(cuts) + 1, np.int64), 8
        while True:
            memory.require(4 * room * count, "planning an elimination")
            borders, stamps = np.empty(room * count, np.uint32), np.zeros(count, np.uint32)
            args = graph, order, self._positions, cuts, stamps, elder, pointers, borders
            if interruptibly(dissection.find_borders, args, room * count):
                break
            room *= 4
        pivots, border = cuts[:, STOP] - cuts[:, START], np.diff(pointers)
        sizes = pivots + border
        widths = (sizes // COLUMNS + 1) * COLUMNS
        factor_ptr = np.append(0, (pivots * (widths + sizes)).cumsum())
        self._plan = Plan(cuts, elder, pointers, borders, factor_ptr, np.empty_like(elder))
        self._largest = int(widths.max())
        costs = (sizes**3.0 - border**3.0) / 3 + tuning.FRONT_CELL * sizes * widths
        self.cost = float(costs.sum())
        self._share_out(costs, border * (border + 1))
        self._factors = np.empty(0)
        self._known: tuple = 0, np.nan  # What the factors are of.

    @classmethod
    def of(cls, process: Process, budget: float = np.inf) -> Elimination | None:
        """For any policy of `process`; None if it is seen early to cost more than `budget`."""
        graph, live = _neighbours(process), process.live
        degrees = np.diff(graph.pointers)
        # A state with very many neighbours would spoil every cut, so it goes last.
        hubs = live & (degrees > tuning.HUB * (len(graph.targets) / process.n_live + 1))
        order = np.append((live & ~hubs).nonzero()[0], hubs.nonzero()[0]).astype(np.uint32)
        count, rest = len(order), len(order) - int(np.count_nonzero(hubs))
        stamps = np.subtract(live & ~hubs, 1, dtype=np.uint32)
        cuts, work = np.empty((count + 1, 3), np.int64), np.empty((4, count + 1), np.uint32)
        args = graph, float(budget), stamps, order, work, cuts, 0, rest
        if (found := interruptibly(dissection.dissect, args, 20 * len(graph.targets))) < 0:
            return None
        cuts[found] = 0, rest, count
        cuts = cuts[: found + (rest < count)]
        return cls(graph, order, cuts[np.argsort(cuts[:, START])])

    def _share_out(self, costs: np.ndarray, update_sizes: np.ndarray) -> None:
        """Split the fronts into small subtrees, and the fronts above those.

        Each is a unit that is eliminated anew only if its part of the chain has changed.
        """
        elder, totals = self._plan.elder, np.append(0, costs.cumsum())
        weights, numbers = totals[1:] - totals[elder + 1], np.arange(len(costs))

        def ends(above: np.ndarray) -> np.ndarray:
            """A mask of the fronts that have only those of `above` over them."""
            reached = np.append(np.where(above, len(costs), elder + 1)[1:], len(costs))
            return np.minimum.accumulate(reached[::-1])[::-1] > numbers

        lasting, top = ends(weights > self.cost / tuning.UNITS), weights > self.cost / 3
        roots = np.minimum.accumulate(np.where(lasting, numbers, len(costs))[::-1])[::-1]
        self._units = self._plan.fronts[roots][:, [FIRST, STOP]]

        # Threads take runs of whole subtrees, and the few fronts on top come last.
        starts = np.append(True, ends(top)[:-1]).nonzero()[0]
        apart = top | np.append(True, top[:-1])
        apart[starts[np.unique(totals[starts] // (self.cost / 8), return_index=True)[1]]] = True
        runs = list(pairwise([*apart.nonzero()[0].tolist(), len(costs)]))
        below = [run for run in runs if not top[run[0]]]
        below.sort(key=lambda run: totals[run[0]] - totals[run[1]])  # Long jobs first.
        self._batches = [below, *([run] for run in runs if top[run[0]])]
        starts, stops = self._plan.fronts[top, START], self._plan.fronts[top, STOP]
        self._top = ranges(starts, stops - starts)[0]  # Their positions.
        self._room = fronts.place_updates(self._plan, update_sizes, lasting, apart)

    def inverse(self, chain: Process) -> Inverse:
        """A function that solves (I − γP) x = b, until this is called again. It gives NaN or inf
        for a chain that never exits."""
        count, entries, plan = len(self._order), chain.work, self._plan
        if not len(self._factors):
            cells = plan.factor_ptr[-1] + self._room + chain.threads * self._largest**2
            memory.require(8 * cells + 16 * entries + 40 * count, "evaluating a policy exactly")
            self._factors, self._updates = np.empty(plan.factor_ptr[-1]), np.empty(self._room)
        ends, pointers = np.empty((entries, 2), np.uint32), np.zeros(count + 2, np.int64)
        arrows = Arrows(
            pointers, ends, np.empty(entries), np.empty(count), np.zeros(count, np.uint64)
        )
        args = chain.tables, chain.gamma, self._positions, arrows
        interruptibly(fronts.sort_arrows, args, entries)
        same = (arrows.digests == self._known[0]) & (arrows.leaving == self._known[1])
        changes, self._known = np.append(0, (~same).cumsum()), (arrows.digests, arrows.leaving)
        stale = changes[self._units[:, 1]] > changes[self._units[:, 0]]

        def factor(first: int, last: int) -> None:
            slots = np.empty((2, count + 1), np.uint32)
            matrix = np.empty((self._largest + ROWS) * self._largest)
            listed = first + stale[first:last].nonzero()[0]
            fronts.factor_fronts(plan, arrows, self._factors, self._updates, slots, matrix, listed)

        self._threads = chain.threads
        for batch in self._batches:
            self._run(factor, batch, int(self.cost / tuning.MULTIPLICATIONS))
        chain.monitor.backups += chain.n_live
        return self._solve

    def _run(self, job: Callable[[int, int], Any], batch: list[tuple[int, int]], work: int) -> list:
        calls = [partial(job, *run) for run in batch]
        return interruptibly(side_by_side, (calls, work // 4, self._threads), work)

    def _solve(self, b: np.ndarray) -> np.ndarray:
        x, given = b[self._order], (self._plan, self._factors)

        def forward(first: int, last: int) -> np.ndarray:
            fronts.substitute_forward(*given, x, spill := np.zeros(len(x)), first, last)
            return spill

        def back(first: int, last: int) -> None:
            fronts.substitute_back(*given, x, np.empty(self._largest), first, last)

        for batch in self._batches:
            for spill in self._run(forward, batch, 2 * len(self._factors)):
                x[self._top] += spill[self._top]
        for batch in reversed(self._batches):
            self._run(back, batch, 2 * len(self._factors))
        return np.append(x, 0.0).take(self._positions)


def _neighbours(process: Process) -> Graph:
    """The links among the live states, whichever way they lead."""
    tables, count = process.tables, process.n_states
    predecessors = Reverse(tables, process.live, process.threads).exact
    room = 2 * entry_count(tables) + 1
    memory.require(4 * room + 70 * count, "planning an elimination")
    pointers, links = np.empty(count + 1, pointer_type(room)), np.empty(room, np.uint32)
    stamps = np.subtract(process.live, 1, dtype=np.uint32)
    interruptibly(dissection.fill_neighbours, (tables, predecessors, stamps, pointers, links), room)
    return Graph(pointers, links[: pointers[-1]])
