"""Bounding a component that mixes too slowly for sweeps, by policy iteration.

Values that a policy's backup raises everywhere lie below that policy's own, and values that no
backup raises lie above the optimum. Solving with a tiny fine on every move gives the first kind.
The fine also keeps the solver from policies that dawdle for longer than float64 can count. The
second kind starts as what the first's policy earns with a bonus instead.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import intervals
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.blocks import Block, extract
from fastdp.kernels.intervals import Intervals
from fastdp.kernels.ordered import measure_spreads, raise_bound
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly
from fastdp.model.patterns import entry_counts
from fastdp.solvers.core.process import Process, Push
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.decimals import by_decimals
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.refine import refine
from fastdp.solvers.structure.exits import Exits

_PUSHED = Tolerance(residual=0.0)  # Within half the push.


def new_block(process: Process, states: int, rows: int, entries: int) -> Block:
    pointer = process.tables.row_ptr.dtype
    sizes = states + 2, rows + 1, entries, entries, 2 * rows, rows
    kinds = pointer, pointer, np.uint32, np.float64, np.float64, np.int32
    *tables, paid, choices = memory.carved(sizes, kinds)
    return Block._make([*tables, paid.reshape(rows, 2), choices])


@dataclass
class Component:
    """The states `order[first:last]`, which lead only to one another and to finished ones."""

    process: Process
    order: np.ndarray
    first: int
    last: int
    places: np.ndarray
    found: Intervals

    @property
    def members(self) -> np.ndarray:
        return self.order[self.first : self.last]

    def solve(self, tolerance: Tolerance, share: float, allowed: float) -> bool:
        """Add about `share` of the tolerance to the radii, and end within `allowed` of it.

        Returns whether the radii are proved. If not, the values are a guess and the radii 0.
        """
        members, found = self.members, self.found
        proved = self._by_passes(tolerance, share, allowed)
        sizes, radii = np.abs(found.values[members]), found.radii[members]
        enough = tolerance.absolute + max(tolerance.relative, tuning.OWN_DIGITS) * sizes
        if proved and (radii <= np.maximum(enough, tuning.SHARED_DIGITS * sizes.max())).all():
            return True
        sides, choices = self._extracted(tolerance)
        start = choices(Exits(sides[0]).proper_choice())
        return by_decimals(self.process, members, start, found, tolerance.scaled(share)) or proved

    def _by_passes(self, tolerance: Tolerance, share: float, allowed: float) -> bool:
        """Each pass solves for the error of the last, with a smaller push."""
        members, found, pushes = self.members, self.found, np.zeros(len(self.members) + 1)
        step, worst, failures = tolerance.scaled(share / tuning.SLOW_MOVES), np.inf, 0
        for _ in range(tuning.PASSES):
            values, radii = found.values[members], found.radii[members]
            absolute = step.absolute + tolerance.underflow
            intervals.prepare(members, absolute, step.relative, found, pushes)
            (least, most), choices = self._extracted(tolerance)
            enclosure = _Enclosure(least, most, Push(pushes, step.relative), not values.any())
            lower = enclosure.lower[:-1]
            room = tolerance.absolute + tolerance.relative * np.abs(values + lower).max()
            if (upper := enclosure.upper(room)) is not None:
                found.choice[members] = choices(enclosure.choice)
                bounds = np.stack([lower, upper[:-1]], axis=1).ravel()
                before, worst = worst, intervals.adopt(bounds, members, *tolerance[:2], found)
                if worst <= allowed or not worst < before / 2:
                    break
                step = step.scaled(intervals.tightening(share, worst))
            elif worst < np.inf:
                found.radii[members] = radii
                break
            else:  # Walks may be far longer than was supposed.
                found.choice[members] = choices(enclosure.choice)
                found.values[members] += np.nan_to_num(lower, posinf=0.0, neginf=0.0)
                step, failures = step.scaled(tuning.TIGHTEST), failures + 1
                if failures == 2:
                    break
        return worst < np.inf

    def _extracted(self, tolerance: Tolerance) -> tuple:
        """The component as two processes, which pay the least and the most that it might; and a
        function from their choices to the model's."""
        process, size = self.process, len(self.members)
        rows, entries = entry_counts(process.tables, self.members)
        memory.require(60 * rows + 12 * entries + 100 * size, "solving a component")
        block = new_block(process, size, rows, entries + rows)
        args: tuple = (
            process.tables,
            process.gamma,
            *self.found[:2],
            self.order,
            self.first,
            self.last,
        )
        args += self.places, True, tolerance.underflow, block
        interruptibly(extract, args, 4 * entries)
        rows = block.state_ptr[size + 1] = block.state_ptr[size]
        entries, live = block.row_ptr[rows], np.arange(size + 1) < size
        arrays = block.row_ptr[: rows + 1], block.targets[:entries], block.weights[:entries]
        tables = Tables(block.state_ptr, *arrays, block.paid[:rows, 0].copy()).frozen()
        least = replace(process, form=tables, gamma=1.0, checkpoint=None).among(live)

        def choices(choice: np.ndarray) -> np.ndarray:
            return block.choices[block.state_ptr[:size].astype(np.int64) + choice[:size]]

        return (least, least.paying(block.paid[:rows, 1].copy())), choices


class _Enclosure:
    """A component that pays from `least` to `most`. A `fresh` one's values are all 0, and the
    others' nearly right."""

    def __init__(self, least: Process, most: Process, push: Push, fresh: bool) -> None:
        self._most, self._push, self._evaluator = most, push, Evaluator(least)
        fine = Push(tuning.FINE * push.amounts, tuning.FINE * push.ratio, -1.0)
        self._exits = exits = Exits(replace(least, push=fine))
        self.lower = np.zeros(least.n_states)
        self.choice = exits.proper_choice(best=True) if fresh else least.new_choice()
        check = exits.process.improve(self.lower, self.choice, np.inf if fresh else None)
        refine(exits, self.lower, self.choice, check, _PUSHED, self._evaluator)
        self._is_below = least.improve(self.lower, self.choice, np.inf).chosen_low >= 0

    def upper(self, room: float) -> np.ndarray | None:
        """Values above the optimum, if `lower` is proved to be below what `choice` earns.

        Raising is quick unless ties mix slowly, and policy iteration unless they can dawdle,
        which shows when it takes up more than `room`.
        """
        if not self._is_below:
            return None
        raised, (short, long) = self._guess(), tuning.RAISES
        if self._is_above(raised) or self._raise(raised, short):
            return raised
        if self._is_above(solved := self._with_bonus(raised.copy(), room)):
            return solved
        return raised if self._raise(raised, long) else None

    def _pushes(self, values: np.ndarray) -> np.ndarray:
        return self._push.amounts + (self._push.ratio + 64 * EPSILON) * np.abs(values)

    def _guess(self) -> np.ndarray:
        """What the lower bound's policy earns with a bonus, except on level ground."""
        chain, upper = self._most.chain(self.choice), self.lower.copy()
        bonuses, sizes = self._pushes(upper), np.abs(upper)
        if not self._most.is_chain and sizes.any():
            spreads = np.zeros(len(upper))
            chain.over_states(measure_spreads, upper, spreads)
            level = tuning.LEVEL * (bonuses.max() / sizes.max()) * sizes
            np.multiply(
                bonuses, spreads / (level + (level == 0)), out=bonuses, where=spreads < level
            )
        chain = chain.paying(chain.tables.rewards + bonuses)
        only, close = chain.new_choice(), Tolerance(residual=bonuses.max() * tuning.FINE)
        refine(Exits(chain), upper, only, chain.improve(upper, only), close, self._evaluator)
        return upper

    def _with_bonus(self, upper: np.ndarray, room: float) -> np.ndarray:
        """Solve with a bonus on every move, unless that turns out to pay for dawdling."""
        most, choice = replace(self._most, push=self._push._replace(side=1.0)), self.choice.copy()
        exits, check = Exits(most), most.improve(upper, choice, 0.0)
        highest = upper + max(room, tuning.DAWDLING * (upper - self.lower).max())
        for _ in range(tuning.UPPER_ROUNDS):
            check = refine(exits, upper, choice, check, _PUSHED, self._evaluator, most=2)
            if _PUSHED.reached(exits, check) or (upper > highest).any():
                break
        return np.minimum(upper, highest)

    def _is_above(self, upper: np.ndarray) -> bool:
        return self._most.improve(upper, self._most.new_choice()).high <= 0

    def _raise(self, upper: np.ndarray, sweeps: int) -> bool:
        most, dirty = self._most, self._most.live.copy()
        args = most.tables, self._exits.reverse.exact, self._pushes(upper), sweeps * most.n_live
        work = sweeps * most.work
        most.monitor.backups += interruptibly(raise_bound, (*args, dirty, upper), work)
        return not dirty.any()
