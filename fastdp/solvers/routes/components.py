"""Solving one strongly connected component after another, with an interval for every state.

This is topological interval iteration. A component is swept, with Anderson's acceleration. If that
proves slow it goes to policy iteration, and if float64 cannot settle it, to decimal arithmetic.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import intervals
from fastdp.kernels.anderson import History
from fastdp.kernels.blocks import BUCKETS
from fastdp.kernels.components import fill_stages
from fastdp.kernels.intervals import Intervals, Scratch
from fastdp.kernels.threads import interruptibly, side_by_side
from fastdp.solvers.core.bounds import Solution
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.pushed import Component, new_block
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.exits import Exits

Span = tuple[int, int]  # Of the order of the states.


def by_components(
    exits: Exits, tolerance: Tolerance, values: np.ndarray | None = None, sweep: bool = True
) -> Solution:
    """Solve from `values`, which are overwritten. Without `sweep`, large components skip that."""
    process = exits.process
    values = np.zeros(process.n_states) if values is None else values
    parts = exits.components
    if sweep and process.n_live > tuning.SPRAWLING < parts.sizes.max(initial=0):
        sweep = not exits.shape.reversible  # A walk that can turn back diffuses, which is slow.
    aim, widest = tolerance._replace(absolute=max(tolerance.absolute, tuning.NEGLIGIBLE)), np.inf
    while True:
        walk = _Walk(process, parts, aim, values, sweep)
        _, radii, choice = walk.through(exits)
        proof = tolerance.judge_radii(values, radii, stalled=bool(walk.unproved))
        if not proof.at_floor or aim.relative < tuning.LAST_DIGITS:
            break
        # Where large values cancel, their relative errors are too much for what is left.
        allowed = aim.absolute + tolerance.relative * np.abs(values)
        before, widest = widest, radii.max(where=radii > allowed, initial=0.0)
        if not 0 < widest < before / 2:
            break
        worst = (radii / np.maximum(allowed, radii * tuning.NEGLIGIBLE)).max()
        aim = aim._replace(relative=aim.relative * intervals.tightening(1.0, worst))
    process.monitor.residuals.append(proof.bound)
    return Solution(values, choice, proof, proof.bound)


class _Walk:
    """The components in batches of spans. The spans of one batch do not lead to one another."""

    def __init__(
        self,
        process: Process,
        parts: graphs.Components,
        tolerance: Tolerance,
        values: np.ndarray,
        sweep: bool,
    ) -> None:
        memory.require(24 * process.n_states, "an interval for each state")
        self.process, self.tolerance, self._sweep = process, tolerance, sweep
        self.found = Intervals(values, np.zeros(process.n_states), process.new_choice())
        self.unproved: list[np.ndarray] = []
        self._places, self._stubborn = np.zeros(process.n_states, np.uint32), 0
        self._order, self._cycles = parts.order, parts.cycles[parts.sizes > 1]
        self._spare: list[Scratch] = []
        self._batches = self._schedule(parts)
        # Errors add up along a walk, so a component may add only its share of the tolerance.
        sizes = self._cycles[:, 1] - self._cycles[:, 0]
        self._budgets = np.empty((len(sizes), 2))
        if len(sizes):
            so_far = sizes.cumsum()
            self._budgets[:, 0] = sizes / max(so_far[-1], tuning.FEWEST_STATES)
            self._budgets[:, 1] = so_far * (tuning.SPENT / so_far[-1])
            if process.gamma < 1 and so_far[-1] > tuning.FEWEST_STATES:  # Walks are only so long.
                least = min((1 - process.gamma) * tuning.MOVES / 2, 1.0)
                if least > self._budgets[:, 0].min():
                    self._budgets[:] = least, tuning.SPENT
        process.monitor.took("components")

    def _schedule(self, parts: graphs.Components) -> list[list[Span]]:
        """A component with more entries than an errand is a span by itself."""
        process, count = self.process, len(self._order)
        works, stages = self._cycles[:, 2][self._cycles[:, 2] > tuning.ERRAND], None
        if not len(works) and count <= tuning.STATES_A_CALL:
            return [[(0, count)]] if count else []
        if works.sum() - works.max(initial=0) > tuning.WORTH_STAGING * process.work:
            stages = np.zeros(process.n_states, np.uint32)
            args = process.tables, self._order, self._cycles, tuning.ERRAND, stages
            interruptibly(fill_stages, args, 4 * process.work)
            stages = stages[self._order]
            shuffle = np.argsort(stages.astype(np.min_scalar_type(stages.max())), kind="stable")
            self._order, stages = self._order[shuffle], stages[shuffle]
            moved = np.empty_like(shuffle)
            moved[shuffle] = np.arange(count)
            self._cycles[:, :2] += (moved[self._cycles[:, 0]] - self._cycles[:, 0])[:, None]
            self._cycles = self._cycles[np.argsort(self._cycles[:, 0])]
        cuts = {0, count, *self._cycles[self._cycles[:, 2] > tuning.ERRAND, :2].ravel().tolist()}
        for cut in range(tuning.STATES_A_CALL, count, tuning.STATES_A_CALL):
            around = self._cycles[np.searchsorted(self._cycles[:, 1], cut) :][:1]
            cuts.add(int(around[:, 0].min(initial=cut)))
        spans = list(pairwise(sorted(cuts)))
        if stages is None:
            return [[span] for span in spans]
        return list(_side_by_side(spans, stages))

    def through(self, exits: Exits) -> Intervals:
        """Solve every batch. A state that can reach an unproved component is unproved too."""
        process = self.process
        for batch in self._batches:
            self._solve(batch)
            process.monitor.report(
                "components: {:.0%} of the states", batch[-1][1] / process.n_live
            )
            if process.checkpoint:
                process.checkpoint.offer("values", values=self.found.values)
        if self.unproved:
            seeds = np.concatenate(self.unproved)
            leading = graphs.search_back(exits.predecessors, seeds, process.live.copy())
            self.found.radii[leading.order] = np.inf
        return self.found

    def _solve(self, batch: list[Span]) -> None:
        batch = sorted(batch, key=lambda span: span[0] - span[1])  # Long jobs first.
        calls: list = [partial(self._settle, *span) for span in batch]
        outcomes = side_by_side(calls, 10**7 * (len(batch) > 1), self.process.threads)
        for (_, stop), (failed, backups) in zip(batch, outcomes, strict=True):
            self.process.monitor.backups += backups
            while failed is not None:
                failed, backups = self._settle(self._take_over(failed, stop), stop)
                self.process.monitor.backups += backups

    def _settle(self, start: int, stop: int) -> tuple[int | None, int]:
        """Solve a span by sweeps. Returns the cycle that they gave up on, if any, and backups."""
        process, tolerance, order = self.process, self.tolerance, self._order
        first, last = self._cycles[:, 0].searchsorted((start, stop)).tolist()
        given = process.tables, process.gamma
        if first == last:
            args: tuple = *given, tolerance.underflow, order, self.found, start, stop
            work = process.work * (stop - start) // process.n_states
            interruptibly(intervals.back_up, args, work)
            return None, stop - start
        cycles = self._cycles[first:last]
        if not self._sweep and cycles[0, 0] == start < cycles[0, 1] - tuning.SPRAWLING:
            return first, 0
        if cycles[0, 2] > tuning.ERRAND:  # So that it is read in one stream, from the far end.
            order[start:stop] = np.sort(order[start:stop])[::-1]
        scratch = self._borrow()
        args = *given, order, cycles, self._budgets[first:last], *tolerance[:2], tolerance.underflow
        args += self.found, self._places, scratch, start, stop
        work = 10 * process.work * (stop - start) // process.n_states
        solved, backups = interruptibly(intervals.settle, args, work)
        self._spare.append(scratch)
        return first + solved if first + solved < last else None, backups

    def _borrow(self) -> Scratch:
        try:
            return self._spare.pop()
        except IndexError:
            states = int((self._cycles[:, 1] - self._cycles[:, 0]).max())
            return _new_scratch(self.process, states, int(self._cycles[:, 2].max()))

    def _take_over(self, cycle: int, stop: int) -> int:
        """Solve a component that sweeps gave up on, and return where to go on from."""
        start, end, entries = self._cycles[cycle].tolist()
        budget, self._stubborn = self._budgets[cycle], self._stubborn + 1
        self._spare.clear()
        if self._stubborn > tuning.STUBBORN and entries <= tuning.ERRAND:
            # Each costs a millisecond in Python, so the rest of the span go together.
            end, last = stop, int(self._cycles[:, 0].searchsorted(stop))
            allowed = self._budgets[last - 1, 1]
            budget = np.array([min(self._budgets[cycle:last, 0].sum(), allowed / 2), allowed])
        component = Component(self.process, self._order, start, end, self._places, self.found)
        if not component.solve(self.tolerance, *budget):
            self.unproved.append(component.members)
        return end


def _side_by_side(spans: list[Span], stages: np.ndarray) -> Iterator[list[Span]]:
    """The large components of one stage form a batch."""
    for stage, alike in groupby(spans, lambda span: stages[span[0]]):
        if stage % 2:
            yield list(alike)
        else:
            yield from ([span] for span in alike)


def _new_scratch(process: Process, states: int, entries: int) -> Scratch:
    kept = 2 * tuning.MEMORY * states
    memory.require(16 * kept + 92 * states + 50 * entries, "solving a component")
    # `arrange` is done before the sweeps begin, so they can share memory, which is dear when new.
    links = 3 * (states + entries)
    shared = np.empty(max(2 * kept + 8 * states + 8, links // 2 + 2 * states + 2))
    vectors, history = shared[: 8 * states + 8].reshape(4, -1), shared[8 * states + 8 :]
    products, numbers = np.empty((2, tuning.MEMORY, tuning.MEMORY)), shared.view(np.uint32)
    return Scratch(
        new_block(process, states, entries, entries + 1),
        History(history[:kept], history[kept : 2 * kept], products, np.empty(tuning.MEMORY)),
        vectors,
        numbers[:links].reshape(-1, 3),
        numbers[links : links + 3 * states].reshape(-1, 3),
        np.empty((BUCKETS, 2), np.uint32),
    )
