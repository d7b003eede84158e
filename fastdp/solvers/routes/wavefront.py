"""Driving the wavefront: choosing how close it must come, and limiting its work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.graph import Graph
from fastdp.kernels.stencils import Stencils, fill_advantages, scatter
from fastdp.kernels.threads import interruptibly, over_range, side_by_side
from fastdp.kernels.wavefront import Pace, advance
from fastdp.kernels.window import BACKUPS, CHASED, FIRST, HEAD, LAST, QUIET, STRIDE, TAIL, Window
from fastdp.solvers.core.checkpoint import Checkpoint
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.stencils import damping_for, in_order, renumbered, stencils_of


def pace_for(
    exits: Exits, tolerance: Tolerance, depth: float, slope: float, damping: float
) -> Pace:
    """For a front that goes `depth` layers, and loses about `slope` in each."""
    top, fall = exits.terminal_reward - exits.step_cost, depth * slope
    settled, blur = tolerance.residual_for(exits, top, top - fall) / 2, 0.0
    if _is_fined(exits, fall):  # Its rewards round coarsely, and its proof adds up the residuals.
        settled, blur = settled / 4, 4 * EPSILON
    return Pace(float(settled), blur, damping, float(tuning.LEAP * slope))


def _is_fined(exits: Exits, fall: float) -> bool:
    """Whether one move or exit can cost more than a whole walk, which costs `fall`."""
    return exits.terminal_reward - exits.worst_reward > fall


def cheap_move(exits: Exits) -> float:
    """The size of the step cost, unless that is next to nothing beside the dearest move."""
    dearest = abs(exits.worst_move) if exits.worst_move < np.inf else 0.0
    return max(abs(exits.step_cost), dearest / tuning.STEEPEST**2)


@dataclass
class Wavefront:
    """A model laid out for the wavefront. Without an `order`, its states are named by position."""

    exits: Exits
    stencils: Stencils
    predecessors: Graph
    order: np.ndarray | None
    damping: float

    @classmethod
    def of(cls, exits: Exits) -> Wavefront | None:
        """None unless the model has chance, exits, and few neighbours a state, not scattered."""
        process = exits.process
        sparse = tuning.TINY < process.work <= tuning.MOST_SEARCHED * process.n_states
        if not (sparse and process.has_exits and len(exits.exiting)):
            return None
        if exits.searchable or exits.shape.scattered:
            return None
        predecessors = exits.predecessors
        links = predecessors if exits.reverse.is_own else None
        calls: list = [lambda: exits.layers.order, partial(stencils_of, process, links)]
        order, stencils = side_by_side(calls, len(process.tables.probs), process.threads)
        if stencils is None:
            return None
        damping = damping_for(stencils, order)
        # A copy in the front's order lets sweeps stream. A checkpoint needs values by state.
        if predecessors.pointers is None and process.can_expand and not process.checkpoint:
            given = _named(exits), process.n_states, process.threads
            return cls(exits, *renumbered(stencils, predecessors, *given), None, damping)
        return cls(exits, stencils, predecessors, order, damping)

    @property
    def is_fined(self) -> bool:
        return _is_fined(self.exits, self.exits.layers.depth * cheap_move(self.exits))

    def values(self, tolerance: Tolerance) -> np.ndarray:
        """A proposal. Where values will not settle, the front hurries on and leaves rough ones."""
        exits, step = self.exits, cheap_move(self.exits)

        def pace(values: np.ndarray, head: int) -> Pace:
            slope = tuning.FIRST_SLOPE * step
            if head:  # The best of the latest values, since others may be risking a fine.
                latest = slice(max(head - tuning.LEAST_WINDOW, 0), head)
                best = values[latest if self.order is None else self.order[latest]].max()
                layers = 1 + np.count_nonzero(exits.layers.opens[:head])
                slope = tuning.STEEPENING * (exits.terminal_reward - best) / layers
                slope = min(max(step, slope), tuning.STEEPEST * step)
            return pace_for(exits, tolerance, exits.layers.depth, slope, self.damping)

        return self._run(self.stencils, exits.staying, pace, exits.process.checkpoint)

    def correction(self, base: np.ndarray, bonus: np.ndarray, settled: float) -> np.ndarray:
        """What must be added to the values `base`, if each move earns its state's `bonus` too."""
        process, count, width = (
            self.exits.process,
            len(self.exits.layers.order),
            len(self.stencils.actions),
        )
        leap, dearest, threads = cheap_move(self.exits), bonus.max(), process.threads
        if self.order is None:
            named = _named(self.exits)
            base, bonus = (
                np.append(in_order(base, named, threads), 0.0),
                in_order(bonus, named, threads),
            )
        else:
            count = process.n_states
        memory.require(8 * width * count, "a radius for each state")
        advantages = np.empty(count * width)
        args = self.stencils, base, bonus, advantages
        over_range(fill_advantages, args, count, len(advantages), threads)
        stencils, gamma = self.stencils._replace(scales=None, rewards=advantages), process.gamma

        def pace(*_: object) -> Pace:
            return Pace(settled, 0.0, self.damping, leap)

        return self._run(stencils, lambda _: dearest / (1 - gamma), pace)

    def _run(
        self,
        stencils: Stencils,
        staying: Callable[[np.ndarray], np.ndarray],
        pace: Callable[[np.ndarray, int], Pace],
        checkpoint: Checkpoint | None = None,
    ) -> np.ndarray:
        """The values, by state. `staying` guesses those of the states that cannot exit."""
        process, (order, opens) = self.exits.process, self.exits.layers
        count, width = len(order), len(stencils.actions)
        memory.require(9 * process.n_states + (8 + width) * count, "the wavefront")
        out = np.zeros(process.n_states)
        if len(stranded := self.exits.stranded_states):
            out[stranded] = staying(stranded)
        if self.order is None:
            values = np.full(count + len(stranded) + 1, np.nan)
            values[count:], window = (
                np.append(out[stranded], 0),
                Window.new(len(values), count, width),
            )
            window.marks[count:] = QUIET
        else:
            values, window = out, Window.new(len(out), count, width)
            pending = process.live & ~self.exits.stranded() if len(stranded) else process.live
            interruptibly(np.copyto, (values, np.nan, "same_kind", pending), len(values))
            np.logical_not(pending, out=window.marks, casting="unsafe")  # That is, QUIET.
        cursor = window.cursor
        saved = {"values": values, "cursor": cursor, "marks": window.marks, "boosts": window.boosts}
        if checkpoint and checkpoint.restore("window", **saved):
            cursor[TAIL : HEAD + 1] = np.sort(cursor[TAIL : HEAD + 1]).clip(0, count)
            cursor[FIRST : LAST + 1] = 0
        elif checkpoint and checkpoint.restore("front", values=values):  # As 0.1.0 saved it.
            cursor[HEAD] = np.append(np.isnan(values[order]), True).argmax()

        def go_on(backups: int, reach: int = 0) -> None:
            # The first calls are short, so that the pace is soon set by measurement.
            backups = min(backups, tuning.BACKUPS_A_CALL, 4 * cursor[BACKUPS] + count // 8 + 1)
            given = window, pace(values, cursor[HEAD])._replace(reach=reach), self.order, opens
            advance(stencils, self.predecessors, *given, values, count, backups)
            process.monitor.report("wavefront: {:.0%} of the states settled", cursor[TAIL] / count)
            if checkpoint and not window.has_work:
                checkpoint.offer("window", **saved)

        calmed = False
        while cursor[TAIL] < count or window.has_work:
            if (cursor[LAST] - cursor[FIRST]) * tuning.BATCHES > cursor[TAIL]:
                window.reopen(slice(count) if self.order is None else order[: cursor[HEAD]])
            # Each state is swept once for each step that the window is deep.
            steps = np.count_nonzero(opens[cursor[TAIL] : cursor[HEAD]]) / cursor[STRIDE]
            if (allowed := _allowed(cursor, count, steps)) <= 0:
                break
            if steps > tuning.RINGING and not calmed:
                calmed, self.damping = True, self.damping * tuning.CALMING
                np.multiply(window.boosts, tuning.CALMING, out=window.boosts, casting="unsafe")
            go_on(allowed)
        while cursor[HEAD] < count:
            go_on(count, 1 + tuning.HURRIED_LAYERS * count // self.exits.layers.depth)
        process.monitor.backups += int(cursor[BACKUPS])
        if self.order is None:
            over_range(scatter, (values, order, out), count, count, process.threads)
        return out


def _named(exits: Exits) -> np.ndarray:
    """The live states by position. Those that cannot exit come last, and are never admitted."""
    order, stranded = exits.layers.order, exits.stranded_states
    return (
        np.concatenate((order, stranded), dtype=np.uint32, casting="unsafe")
        if len(stranded)
        else order
    )


def _allowed(cursor: np.ndarray, count: int, steps: float) -> int:
    """Backups to go on for, before asking again whether policy iteration would be quicker."""
    least, most = tuning.ALLOWANCE
    allowance = min(max(tuning.ALLOWANCE_A_SIDE * sqrt(count), least), most)
    if steps * (count - cursor[TAIL]) > allowance * count:
        return 0
    spent = cursor[BACKUPS] + tuning.CHASING * cursor[CHASED]
    granted = allowance * min(cursor[HEAD] + tuning.ADVANCE * count, count)
    return int(min(granted - spent, tuning.HURRIED_LAYERS * count))
