"""Which rows can keep a walk within a set of states, and which states can surely reach a goal."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastdp import memory
from fastdp.kernels import pruning as kernels
from fastdp.kernels.graph import Graph
from fastdp.kernels.pruning import CLOSED, GOAL, Pruning
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly
from fastdp.model.patterns import expanded
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure import graphs

_NO_STOPS = np.zeros(0, bool)


class Kept(NamedTuple):
    rows: np.ndarray  # A mask.
    counts: np.ndarray  # Of each state's rows. 0 for a state that is sealed, or plays no part.


class RowGraph:
    """A process in plain form, with the rows that enter each state."""

    def __init__(self, process: Process) -> None:
        self.tables = expanded(process.tables)[0]
        self.process = replace(process, form=self.tables)

    def among(self, live: np.ndarray) -> RowGraph:
        graph = copy(self)
        graph.process = self.process.among(live)
        return graph

    def _run(self, kernel: Callable[..., Any], *args: object) -> int:
        return interruptibly(kernel, (self.tables, *args), self.process.work)

    @cached_property
    def _entering(self) -> tuple[Graph, np.ndarray]:
        tables, pointer = self.tables, self.tables.row_ptr.dtype
        edges, count = len(tables.probs), self.process.n_states
        memory.require(8 * edges + 24 * count, "reversing the model")
        pointers, rows = np.zeros(count + 2, pointer), np.empty(edges, pointer)
        self._run(kernels.count_entering, pointers)
        self._run(kernels.fill_entering, pointers, rows, states := np.empty(edges, np.uint32))
        return Graph(pointers, states), rows

    def leading_to(
        self, seeds: np.ndarray, through: np.ndarray, kept: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states of the mask `through` with a way through it to the states `seeds`, by `kept`
        rows if given: as a mask, and listed after the seeds, nearest first."""
        (graph, rows), unseen = self._entering, through.copy()
        layers = graphs.search_back(graph, seeds, unseen, *(() if kept is None else (rows, kept)))
        return through ^ unseen, layers.order

    def rows_of(self, region: np.ndarray) -> Kept:
        """All the rows of the states in a mask."""
        counts = np.diff(self.tables.state_ptr).astype(np.uint32, copy=False)
        return Kept(
            np.ones(len(self.tables.rewards), bool), np.multiply(counts, region, out=counts)
        )

    def no_rows(self) -> Kept:
        return Kept(
            np.zeros(len(self.tables.rewards), bool), np.zeros(self.process.n_states, np.uint32)
        )

    def keep_within(self, labels: np.ndarray, kept: Kept, free: bool = False) -> np.ndarray:
        """Keep the rows of labelled states that stay within their label, and with `free` only
        those that pay nothing. Returns a mask of the states that lost a row."""
        lost = np.zeros(len(labels), bool)
        work = self.work_in(labels)
        self.process.over_states(kernels.keep_rows_within, labels, free, *kept, lost, work=work)
        return lost

    def work_in(self, region: np.ndarray) -> int:
        return self.process.work * int(np.count_nonzero(region)) // self.process.n_states

    def prune(
        self,
        kept: Kept,
        seeds: np.ndarray,
        tails: np.ndarray | None = None,
        goals: np.ndarray | None = None,
    ) -> np.ndarray:
        """Seal the states `seeds`, and those that cannot then avoid a sealed one.

        Given the states that have lost a row, `tails`, also seal the small closed sets near them
        that hold none of the states `goals`. Returns a mask of those.
        """
        marks = np.zeros(len(kept.counts), np.uint8)
        queue, waiting = np.empty((2, len(marks) + 1), np.uint32)
        queue[: len(seeds)], credit, count = seeds, 0, 0
        if tails is not None:
            credit, count = 1000 + self.work_in(kept.counts) // 4, len(tails)
            waiting[:count] = tails
        if goals is not None:
            marks[goals] = GOAL
        pruning = Pruning(*self._entering, *kept, marks)
        self._run(kernels.prune, pruning, credit, queue, len(seeds), waiting, count)
        return marks == CLOSED

    def choose(
        self, region: np.ndarray, kept: np.ndarray, order: np.ndarray, choice: np.ndarray
    ) -> None:
        """Give each state of the mask `region` a kept row: if it is in `order`, the one that most
        surely leads to the states before it."""
        ranks = np.zeros(len(region), np.uint32)
        ranks[order] = np.arange(len(order), 0, -1, dtype=np.uint32)
        args = region, kept, ranks, choice
        self.process.over_states(kernels.choose_kept, *args, work=self.work_in(region))

    def surely_reaching(
        self, goals: np.ndarray, region: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states of `region` that can reach `goals` with chance 1, without leaving it.

        All three are masks. Also returns the rows that keep it so, and an order for `choose`.
        """
        kept, ends = self.no_rows(), goals.nonzero()[0]
        self.keep_within((region | goals).astype(np.uint32), kept)
        kept.counts[ends] = 0
        seeds, tails = (region & (kept.counts == 0)).nonzero()[0], None
        while True:
            self.prune(kept, seeds, tails, ends)
            hopeful = kept.counts > 0
            sure, order = self.leading_to(ends, hopeful, kept.rows)
            seeds, tails = (hopeful ^ sure).nonzero()[0], ends[:0]
            if not len(seeds):
                return sure, kept.rows, order

    def gather(
        self,
        kept: np.ndarray,
        states: np.ndarray,
        numbers: np.ndarray | None = None,
        stops: np.ndarray = _NO_STOPS,
        count: int = 0,
    ) -> tuple[Process, np.ndarray]:
        """The process of just the `kept` rows of `states`, and the row that each came from.

        `numbers` renames the states, of which there may then be another `count`, and must not
        fall along `states`. Or the mask `stops` has one more item than there are states, and those
        that it marks get a last row, from row -1, which leads to one more state for nothing.
        """
        tables, pointer = self.tables, self.tables.row_ptr.dtype
        count, extra = count or max(self.process.n_states, len(stops)), int(np.count_nonzero(stops))
        rows, edges = len(tables.rewards) + extra, len(tables.probs) + extra
        memory.require(20 * rows + 12 * edges + 12 * count, "reducing the model")
        numbers = np.arange(count, dtype=np.uint32) if numbers is None else numbers
        state_ptr, row_ptr = np.zeros(count + 1, pointer), np.empty(rows + 1, pointer)
        out = Tables(
            state_ptr, row_ptr, np.empty(edges, np.uint32), np.empty(edges), np.empty(rows)
        )
        origins = np.empty(rows, np.int64)
        rows = self._run(kernels.gather, kept, states, numbers, stops, out, origins)
        live, edges = state_ptr[1:] > 0, row_ptr[rows]
        live.flags.writeable = False
        np.add.accumulate(state_ptr, out=state_ptr, dtype=pointer)
        parts = row_ptr[: rows + 1], out.targets[:edges], out.probs[:edges], out.rewards[:rows]
        gathered = Tables(state_ptr, *parts).frozen()
        return replace(self.process, form=gathered, live=live), origins[:rows]
