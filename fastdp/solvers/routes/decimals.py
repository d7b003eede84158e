"""The last resort for a component: policy iteration in decimal arithmetic, as long as it needs.

Where a walk takes 10¹⁶ moves to leave, no backup in float64 can tell one policy from another.
The bounds are proved as in `pushed`, and states are eliminated without subtraction, as
Grassmann, Taksar and Heyman do.
"""

from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.intervals import Intervals
from fastdp.kernels.tables import Tables
from fastdp.model.patterns import entry_counts
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance


class _Row(NamedTuple):
    paid: Decimal
    doubt: Decimal
    leaving: Decimal  # The chance of leaving the component.
    weights: dict[int, Decimal]


class _OverBudget(Exception):
    pass


def by_decimals(
    process: Process,
    members: np.ndarray,
    proper: np.ndarray,
    found: Intervals,
    tolerance: Tolerance,
) -> bool:
    """Solve `members`, from a `proper` policy, adding at most `tolerance` to the radii.

    Returns False, with nothing changed, if that would take too long.
    """
    entries = entry_counts(process.tables, members)[1]
    if entries > tuning.DECIMAL_ENTRIES or not np.isfinite(found.radii).all():
        return False
    solver, digits = _Solver(process, tuning.DECIMAL_STEPS + 200 * entries), tuning.DIGITS[0]
    while digits <= tuning.DIGITS[1]:
        with localcontext(Context(prec=digits, Emin=MIN_EMIN, Emax=MAX_EMAX)):
            model = _rows(process.tables, Decimal(process.gamma), members.tolist(), found)
            try:
                solution = solver.enclose(model, proper.tolist(), digits, tolerance)
            except _OverBudget:
                return False
        if solution is not None:
            values, radii, found.choice[members] = map(np.array, solution)
            found.values[members] = values
            found.radii[members] = radii + EPSILON * (radii + np.abs(values)) + tolerance.underflow
            process.monitor.took("decimals")
            return True
        digits *= 2
    return False


def _rows(tables: Tables, gamma: Decimal, members: list[int], found: Intervals) -> list[list[_Row]]:
    places, model = {state: place for place, state in enumerate(members)}, []
    for state in members:
        owner, base = (
            (state, 0) if tables.patterns is None else (int(tables.patterns[state]), state)
        )
        rows, factor = [], 1.0 if tables.scales is None else tables.scales[state]
        for row in range(tables.state_ptr[owner], tables.state_ptr[owner + 1]):
            own = slice(tables.row_ptr[row], tables.row_ptr[row + 1])
            probs = [Decimal(prob) for prob in tables.probs[own].tolist()]
            paid, doubt, leaving = Decimal(tables.rewards[row] * factor), Decimal(0), 1 - gamma
            scale, weights = gamma / sum(probs), dict[int, Decimal]()
            for offset, prob in zip(tables.targets[own].tolist(), probs, strict=True):
                end, weight = (base + offset) % 2**32, scale * prob
                if end in places:
                    weights[places[end]] = weights.get(places[end], 0) + weight
                else:
                    paid += weight * Decimal(found.values[end])
                    doubt, leaving = doubt + weight * Decimal(found.radii[end]), leaving + weight
            rows.append(_Row(paid, doubt, leaving, weights))
        model.append(rows)
    return model


class _Solver:
    def __init__(self, process: Process, budget: int) -> None:
        self._monitor, self._budget, self._price = process.monitor, budget, 1

    def _spend(self, multiplications: int) -> None:
        self._budget -= multiplications * self._price
        if self._budget < 0:
            raise _OverBudget

    def enclose(
        self, model: list[list[_Row]], choice: list[int], digits: int, tolerance: Tolerance
    ) -> tuple[list[float], list[float], list[int]] | None:
        """Values, radii and choices; or None if these `digits` are too few."""
        self._price = 1 + (digits // 200) ** 2
        size = max(abs(row.paid) + row.doubt for rows in model for row in rows) or Decimal("1e-400")
        push = size.scaleb(-digits // 2)
        if (lower := self._optimum(model, choice, -1, push)) is None:
            return None
        riskier = choice.copy()
        if (upper := self._optimum(model, riskier, 1, push)) is None:
            return None
        largest = max(map(abs, [*lower, *upper]))
        if largest.scaleb(12 - digits) > push:  # Rounding might outweigh the push.
            return None
        values = [float((low + high) / 2) for low, high in zip(lower, upper, strict=True)]
        for policy in choice, riskier:
            added = self._evaluate(model, policy, [push] * len(model)) or []
            for own, value in zip(added, values, strict=True):
                if own > tolerance.absolute + max(tolerance.relative, EPSILON) * abs(value):
                    return None
        return (
            values,
            [float((high - low) / 2) for low, high in zip(lower, upper, strict=True)],
            choice,
        )

    def _optimum(
        self, model: list[list[_Row]], choice: list[int], side: int, push: Decimal
    ) -> list[Decimal] | None:
        """Improve `choice`, with every row pushed to one `side`, until none gains half the push."""
        while True:
            self._monitor.report("policy iteration in decimal arithmetic")
            chosen = (rows[own] for rows, own in zip(model, choice, strict=True))
            rewards = [row.paid + side * (row.doubt + push) for row in chosen]
            if (values := self._evaluate(model, choice, rewards)) is None:
                return None
            before, margin = choice.copy(), push / 2
            for state, rows in enumerate(model):
                self._spend(sum(1 + len(row.weights) for row in rows))
                q_values = [
                    row.paid
                    + side * (row.doubt + push)
                    + sum(weight * values[end] for end, weight in row.weights.items())
                    for row in rows
                ]
                if abs(q_values[choice[state]] - values[state]) > margin:
                    return None
                if max(q_values) > values[state] + margin:
                    choice[state] = q_values.index(max(q_values))
            self._monitor.backups += 2 * len(model)
            if choice == before:
                return values

    def _evaluate(
        self, model: list[list[_Row]], choice: list[int], rewards: list[Decimal]
    ) -> list[Decimal] | None:
        """The total of `rewards` under `choice`, or None if that never leaves."""
        solved: list[tuple[Decimal, Decimal, dict[int, Decimal]]] = []  # In terms of later states.
        for state, rows in enumerate(model):
            row, paid = rows[choice[state]], rewards[state]
            leaving, weights = row.leaving, dict(row.weights)
            heapify(earlier := [end for end in weights if end < state])
            while earlier:
                share, (its_paid, its_leaving, onward) = weights.pop(earlier[0]), solved[earlier[0]]
                heappop(earlier)
                self._spend(2 + len(onward))
                paid, leaving = paid + share * its_paid, leaving + share * its_leaving
                for end, weight in onward.items():
                    if end < state and end not in weights:
                        heappush(earlier, end)
                    weights[end] = weights.get(end, 0) + share * weight
            weights.pop(state, None)
            if not (pivot := leaving + sum(weights.values())):
                return None
            onward = {end: weight / pivot for end, weight in weights.items()}
            solved.append((paid / pivot, leaving / pivot, onward))
        values = [Decimal(0)] * len(model)
        for state in reversed(range(len(model))):
            paid, _, onward = solved[state]
            values[state] = paid + sum(weight * values[end] for end, weight in onward.items())
        return values
