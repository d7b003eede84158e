"""Driving the wavefront. See docs/algorithms.md."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.graph import Graph
from fastdp.kernels.stencils import Stencils, fill_advantages, scatter
from fastdp.kernels.threads import interruptibly, over_range, side_by_side
from fastdp.kernels.wavefront import Pace, advance
from fastdp.kernels.window import BACKUPS, FIRST, HEAD, LAST, QUIET, RETIRED, STRIDE, TAIL, Window
from fastdp.solvers.core.checkpoint import Checkpoint
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes import pacing
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.stencils import damping_for, in_order, renumbered, stencils_of


@dataclass
class Wavefront:
    """A model laid out for the wavefront.

    Without an `order`, states are renumbered by position. Those that cannot exit then come after
    the rest, and one more number stands for all the exits.
    """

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
        affordable = process.tables.patterns is None or process.n_live <= tuning.MOST_RENUMBERED
        if predecessors.pointers is None and affordable and not process.checkpoint:
            given = _by_position(exits), process.n_states, process.threads
            with suppress(MemoryError):
                return cls(exits, *renumbered(stencils, predecessors, *given), None, damping)
        return cls(exits, stencils, predecessors, order, damping)

    @property
    def is_fined(self) -> bool:
        return pacing.is_fined(self.exits, self.exits.layers.depth * pacing.cheap_move(self.exits))

    def values(self, tolerance: Tolerance) -> np.ndarray:
        """A proposal. Where values will not settle, the front hurries on and leaves rough ones."""
        exits, opens, depth = self.exits, self.exits.layers.opens, self.exits.layers.depth

        def pace(values: np.ndarray, head: int) -> Pace:
            last = slice(max(head - tuning.LEAST_WINDOW, 0), head)
            latest = values[last if self.order is None else self.order[last]]
            slope = pacing.measured_slope(exits, latest, 1 + int(np.count_nonzero(opens[:head])))
            return pacing.pace_for(exits, tolerance, depth, slope, self.damping)

        return self._run(self.stencils, exits.staying, pace, exits.process.checkpoint)

    def correction(self, values: np.ndarray, bonus: np.ndarray, settled: float) -> np.ndarray:
        """What must be added to `values`, if each move earns its state's `bonus` too."""
        process, width = self.exits.process, len(self.stencils.actions)
        leap, dearest = pacing.cheap_move(self.exits), bonus.max()
        if self.order is None:
            gathered = partial(in_order, order=_by_position(self.exits), threads=process.threads)
            values, bonus = np.append(gathered(values), 0.0), gathered(bonus)
        memory.require(8 * width * len(bonus), "a radius for each state")
        advantages = np.empty(len(bonus) * width)
        args = self.stencils, values, bonus, advantages
        over_range(fill_advantages, args, len(bonus), len(advantages), process.threads)
        return self._run(
            self.stencils._replace(scales=None, rewards=advantages),
            lambda _: dearest / (1 - process.gamma),
            lambda *_: Pace(settled, 0.0, self.damping, leap, least=0.0),
        )

    def _run(
        self,
        stencils: Stencils,
        staying: Callable[[np.ndarray], np.ndarray],
        pace: Callable[[np.ndarray, int], Pace],
        checkpoint: Checkpoint | None = None,
    ) -> np.ndarray:
        """The values, by state. `staying` guesses those of the states that cannot exit."""
        process, order = self.exits.process, self.exits.layers.order
        count, width = len(order), len(stencils.actions)
        memory.require(10 * process.n_states + (8 + width) * count, "the wavefront")
        out = np.zeros(process.n_states)
        if len(stranded := self.exits.stranded_states):
            out[stranded] = staying(stranded)
        if self.order is None:
            values = np.concatenate([np.broadcast_to(np.nan, count), out[stranded], [0.0]])
            window = Window.new(len(values), count, width)
            window.marks[count:] = QUIET
        else:
            values, window = out, Window.new(len(out), count, width)
            pending = process.live & ~self.exits.stranded() if len(stranded) else process.live
            interruptibly(np.copyto, (values, np.nan, "same_kind", pending), len(values))
            np.logical_not(pending, out=window.marks, casting="unsafe")  # That is, QUIET.
        self._cross(stencils, window, values, pace, checkpoint)
        process.monitor.backups += int(window.cursor[BACKUPS])
        if self.order is None:
            over_range(scatter, (values, order, out), count, count, process.threads)
        return out

    def _cross(
        self,
        stencils: Stencils,
        window: Window,
        values: np.ndarray,
        pace: Callable[[np.ndarray, int], Pace],
        checkpoint: Checkpoint | None,
    ) -> None:
        layers, monitor, cursor = self.exits.layers, self.exits.process.monitor, window.cursor
        count, calmed = len(layers.order), False
        saved = {"values": values, "cursor": cursor, "marks": window.marks, "boosts": window.boosts}
        if checkpoint:
            _restore(checkpoint, saved, layers.order)

        def go_on(backups: int, reach: int = 0) -> None:
            given = window, pace(values, cursor[HEAD])._replace(reach=reach), self.order
            limits = count, min(backups, tuning.BACKUPS_A_CALL)
            advance(stencils, self.predecessors, *given, layers.opens, values, *limits)
            monitor.report("wavefront: {:.0%} of the states settled", cursor[TAIL] / count)
            if checkpoint and not window.has_work:
                checkpoint.offer("window", **saved)

        while cursor[TAIL] < count or window.has_work:
            if (cursor[LAST] - cursor[FIRST]) * tuning.BATCHES > cursor[TAIL]:
                window.reopen(slice(count) if self.order is None else self.order[: cursor[HEAD]])
            steps = np.count_nonzero(layers.opens[cursor[TAIL] : cursor[HEAD]]) / cursor[STRIDE]
            if (backups := pacing.allowed_backups(cursor, count, steps)) <= 0:
                break
            if steps > tuning.RINGING and not calmed:
                calmed, self.damping = True, self.damping * tuning.CALMING
                np.multiply(window.boosts, tuning.CALMING, out=window.boosts, casting="unsafe")
            go_on(backups)
        while cursor[HEAD] < count:
            go_on(count, 1 + tuning.HURRIED_LAYERS * count // layers.depth)


def _restore(checkpoint: Checkpoint, saved: dict[str, np.ndarray], order: np.ndarray) -> None:
    values, cursor, earlier = saved["values"], saved["cursor"], np.zeros(4, np.int64)
    if checkpoint.restore("window", **saved):
        cursor[FIRST : LAST + 1] = 0
    elif checkpoint.restore("front", values=values, cursor=earlier):  # As 0.1.0 saved it.
        cursor[HEAD] = np.append(np.isnan(values[order]), True).argmax()
        cursor[TAIL:HEAD] = np.clip(earlier[0], 0, cursor[HEAD])
        saved["marks"][order[: cursor[TAIL]]] = RETIRED | QUIET
    cursor[TAIL : HEAD + 1] = np.sort(cursor[TAIL : HEAD + 1]).clip(0, len(order))


def _by_position(exits: Exits) -> np.ndarray:
    order, stranded = exits.layers.order, exits.stranded_states
    return np.append(order, stranded.astype(np.uint32)) if len(stranded) else order
