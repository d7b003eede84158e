"""Moving values toward those of one policy, by the cheapest means that works."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import linear
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly
from fastdp.solvers.core.process import Change, Process
from fastdp.solvers.routes.direct import Elimination, Inverse
from fastdp.solvers.routes.lapack import LU, suits_lapack
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.layers import by_moves


class Evaluator:
    """Solves for corrections to the values, by whichever means has so far proved cheapest."""

    def __init__(self, model: Process | None = None) -> None:
        """The chains to come are policies of `model`, if that is given."""
        self.mixes_fast, self._iterates, self._has_swept = True, True, False
        self.has_worked = False
        self.work = 0.0  # Of the last correction, in entries.
        few = model is not None and model.work <= tuning.MOST_SEARCHED * model.n_states
        self._model, self._lumping = model if few else None, tuning.LUMPING
        self._elimination: Elimination | None = None
        self._price = 0.0  # Of an exact evaluation, in steps of BiCGSTAB, once that is known.
        self._chain: Process | None = None  # The last one,
        self._rough: tuple | None = None  # and its incomplete
        self._exact: Inverse | None = None  # or complete factors.
        self._lu = LU()

    @property
    def is_exact(self) -> bool:
        return not (self.mixes_fast or self._iterates)

    @property
    def is_wary(self) -> bool:
        """If so, a chain that does not exit does no harm, or is found out at little cost."""
        return self._has_swept or self.is_exact

    def correct(self, chain: Process, values: np.ndarray, b: np.ndarray, reduction: float) -> float:
        """Cut `b`, the residuals of `values` under `chain`, to about `reduction` times their size.

        Overwrites `b`. Returns the sum of the corrections, or NaN, with `values` unchanged, if
        there are no finite ones.
        """
        self.work, self.has_worked = 0.0, True
        with np.errstate(all="ignore"):
            if chain.n_states <= tuning.DENSE_STATES:
                matrix = np.zeros((len(b), len(b) + 1))
                linear.eliminate(chain.tables, chain.gamma, chain.live, matrix, x := b)
            elif 0 < (scale := np.maximum(b.max(), -b.min())) < np.inf:
                args = chain, np.divide(b, scale, out=b), values, reduction
                x = np.multiply(interruptibly(self._solve, args, 10 * chain.work), scale, out=b)
            else:
                return 0.0
            if not abs(total := float(x.sum())) < np.inf:
                return np.nan
        values += x
        return total

    def _solve(
        self, chain: Process, b: np.ndarray, values: np.ndarray, reduction: float
    ) -> np.ndarray:
        if self.mixes_fast:
            x, trusted = swept(chain.paying(b), reduction), self._has_swept
            self._has_swept = x is not None and chain.gamma == 1
            if x is not None or trusted:  # The chain may be to blame, rather than the method.
                return np.full(len(b), np.nan) if x is None else x
            self.mixes_fast = False
        last, self._chain = self._chain, chain
        if last is None or not _has_same_moves(last, chain):
            self._rough = self._exact = None
            self._lu.is_current = False
        if suits_lapack(chain):
            return self._lu.solve(chain, b, reduction)
        if not self._price and (steps := _steps_foreseen(chain, reduction)) >= tuning.PLANNING:
            self._appraise(chain, steps)
        while self._iterates:
            if (x := self._try_krylov(chain, b, values, reduction)) is not None:
                return x
        if self._exact is None and (elimination := self._plan_for(chain)):
            self._exact = elimination.inverse(chain)
            self.work += elimination.cost / tuning.MULTIPLICATIONS + 3 * _step(chain)
        self._iterates = self._exact is None
        return np.full(len(b), np.nan) if self._exact is None else self._exact(b)

    def _try_krylov(
        self, chain: Process, b: np.ndarray, values: np.ndarray, reduction: float
    ) -> np.ndarray | None:
        """Try BiCGSTAB for about as long as the alternative takes, and learn from how it goes."""
        self._rough = self._rough or incomplete_factors(chain, values, self._lumping)
        order, factors = self._rough
        patience = int(min(2 * self._price + tuning.PLANNING, tuning.MOST_STEPS))
        x, steps, needed = _krylov(chain, order, factors, b, reduction, patience)
        self.work += (steps + tuning.FACTORING) * _step(chain)
        if x is None and self._price:  # Lumping can be to blame.
            self._iterates, self._lumping, self._rough = self._lumping > 0, 0.0, None
        if x is None or self._price:
            self._appraise(chain, needed)
        return x

    def _appraise(self, chain: Process, needed: float) -> None:
        """Turn to elimination if it costs less than the steps of BiCGSTAB that are `needed`."""
        if not self._price:
            price = _step(chain) * tuning.MULTIPLICATIONS
            plan = Elimination.of(self._model or chain, tuning.MOST_STEPS * price)
            self._price = plan.cost / price if plan else np.inf
            self._elimination = plan if self._price < tuning.MOST_STEPS else None
        if self._elimination and self._price < tuning.EXACTNESS * (needed + tuning.FACTORING):
            self._iterates = False

    def _plan_for(self, chain: Process) -> Elimination | None:
        """The model's plan, or else the chain's own; None if that would take all but for ever."""
        if self._model is None or self._elimination is None:
            most = 10 * tuning.MOST_STEPS * _step(chain) * tuning.MULTIPLICATIONS
            most += tuning.LONGEST_ELIMINATION
            plan = Elimination.of(chain, most)
            self._model, self._elimination = None, plan if plan and plan.cost <= most else None
        return self._elimination


def _has_same_moves(one: Process, other: Process) -> bool:
    same = one.form.probs is other.form.probs and one.form.row_ptr is other.form.row_ptr
    return same and one.gamma == other.gamma


def _step(chain: Process) -> float:
    """Entries' worth of work in a step of BiCGSTAB."""
    return 2.0 * (chain.work + 2 * chain.n_live)


def _steps_foreseen(chain: Process, reduction: float) -> float:
    """About the fewest steps of BiCGSTAB that a chain which mixes slowly will need; or 0."""
    if chain.push.side:
        return tuning.PLANNING * (reduction <= tuning.TIGHT)
    endless = chain.gamma < 1 and not chain.has_exits and chain.n_live > tuning.SPRAWLING
    return min((1 - chain.gamma) ** -0.5 / 2, 2 * tuning.PLANNING) if endless else 0.0


def swept(chain: Process, reduction: float) -> np.ndarray | None:
    """Synchronous sweeps, or None once they prove slow.

    In a chain that mixes fast, the changes soon take one shape and shrink at one rate, so the rest
    of them can be added up. With no exits that shape is level, and the rate is γ.
    """
    x, spare = chain.form.rewards.copy(), np.zeros(chain.n_states)
    allowed = 4.0
    if chain.has_exits:
        last, step, total = x.copy(), np.empty(chain.n_states), chain.total(x.sum())
    while True:
        change = _sweep(chain, x, spare)
        x, spare = spare, x
        misfit = change.high - change.low
        if misfit <= reduction:
            if not chain.has_exits:
                x += chain.gamma / (1 - chain.gamma) * (change.low + change.high) / 2
            return x
        if chain.has_exits:
            before, total = total, chain.total(linear.subtract(x, spare, chain.live, step))
            rate = total / (before or np.inf)
            misfit = min(misfit, 2 * chain.largest(linear.misfit(step, last, rate)))
            if misfit <= reduction * (1 - rate) and 0 < rate < 1:
                return x + rate / (1 - rate) * step
            last, step = step, last
        if not 1e-16 < misfit <= allowed:
            return None
        allowed = min(allowed * tuning.FAST_MIXING, 2 * misfit)


def _sweep(chain: Process, source: np.ndarray, result: np.ndarray) -> Change:
    if chain.is_shared_out or not isinstance(chain.form, Tables):
        return chain.sweep(source, result)
    chain.monitor.backups += chain.n_live
    return Change.merge(chain.over_states(linear.sweep, chain.gamma, source, result))


def _elimination_order(chain: Process, values: np.ndarray) -> np.ndarray:
    """The live states upstream first: by component, and within one from the lowest value up."""
    parts = graphs.components(chain.tables, chain.live)
    order = parts.order
    if parts.sizes.max(initial=0) > 1:
        if not values.any():  # Nothing is known yet, so distance from the exits stands in.
            values, outward = (
                np.full(chain.n_states, -chain.n_live),
                by_moves(Exits(chain))[0].order,
            )
            values[outward] = -np.arange(len(outward))
        labels = parts.labels[order]
        places = np.where(labels, np.append(0, parts.cycles[:, 0])[labels], np.arange(len(order)))
        order = order[
            np.argsort(places - (values[order] - values.min()) / (2 * np.ptp(values) or 1))
        ]
    return order[::-1].copy()


def incomplete_factors(
    chain: Process, values: np.ndarray, lumping: float = tuning.LUMPING
) -> tuple[np.ndarray, linear.Factors]:
    """The live states in the order of their elimination, and the factors that it leaves."""
    tables, size, entries = chain.tables, chain.n_live, chain.work
    memory.require(12 * entries + 150 * size, "evaluating a policy")
    order = _elimination_order(chain, values)
    places = np.full(chain.n_states, -1, np.int32)
    places[order] = np.arange(size, dtype=np.int32)
    lower, upper = (
        linear.Triangle(
            np.zeros(size + 1, tables.row_ptr.dtype),
            np.empty(entries, np.uint32),
            np.empty(entries),
        )
        for _ in range(2)
    )
    factors = linear.Factors(lower, upper, np.empty(size), np.empty(size))
    args: tuple = tables, chain.gamma, order, places, lumping, np.empty(size), factors
    interruptibly(linear.factor, args, entries)
    return order, factors


def _krylov(
    chain: Process,
    order: np.ndarray,
    factors: linear.Factors,
    b: np.ndarray,
    reduction: float,
    patience: int,
) -> tuple[np.ndarray | None, int, float]:
    """BiCGSTAB after incomplete elimination. Returns the solution, or None if `patience` steps
    were too few; the steps taken; and about how many it needs."""
    size, x, total = chain.n_live, np.zeros(chain.n_states), 0
    for goal in (reduction, reduction * 1e-5):
        solution = b[order]
        args = factors, goal, patience, np.zeros((7, size)), solution
        steps, achieved = interruptibly(linear.bicgstab, args, patience * chain.work // 10)
        chain.monitor.backups, total = chain.monitor.backups + (2 * steps + 1) * size, total + steps
        if not achieved <= max(goal, 1e-3):
            return None, total, total * np.log(goal) / np.log(achieved) if achieved < 1 else np.inf
        x[order] = solution
        if reduction > 0.01:
            return x, total, total
        # BiCGSTAB measures the preconditioned residual, which can fall while the true one does not.
        check = chain.paying(b).improve(x, chain.new_choice())
        if check.residual <= max(0.2, check.floor):
            return x, total, total
    return None, total, np.inf
