"""Bounds at γ = 1 where moves are free or pay, so that a small residual alone proves nothing.

Values that no backup can raise lie above the optimum, and values that a policy's backup raises
everywhere lie below that policy's own. Solving again with a tiny bonus, or fine, on every move
gives values with enough slack to show either through the rounding.
"""

import numpy as np

from fastdp.solvers.exits import Exits
from fastdp.solvers.process import Check, Process
from fastdp.solvers.refine import refine
from fastdp.solvers.rows import Rows, assemble

_TRIES = 5


def _without_self_loops(process: Process) -> tuple[Process, np.ndarray]:
    """The same values and choices, with each row conditioned on leaving; and which rows can."""
    rows = Rows(process)
    tables, moving = rows.tables, rows.moving()
    kept = (tables.targets != rows.sources) | np.repeat(~moving, rows.lengths)
    if kept.all():
        return rows.process, moving
    leaving = np.where(moving, rows.totals(tables.probs * kept), 1.0)
    probs = (tables.probs / np.repeat(leaving, rows.lengths))[kept]
    row_ptr = np.append(0, kept.cumsum())[tables.row_ptr]
    parts = row_ptr, tables.targets[kept], probs, tables.rewards / leaving
    return assemble(process, process.live, rows.owners, *parts), moving


class Enclosure:
    """`lower` ≤ the values of `choice` ≤ the optimal values ≤ `upper`; infinite if unproved."""

    def __init__(self, process: Process, values: np.ndarray, choice: np.ndarray) -> None:
        self._process, self._moving = _without_self_loops(process)
        self._values, self.choice = values.copy(), choice.copy()
        check = self._process.improve(self._values, self.choice, 0.0)
        self._check: Check = refine(Exits(self._process), self._values, self.choice, check, 0.0)
        self.upper = self._side(self._process, self._moving, self.choice.copy(), 1.0)
        self.lower = self._side(self._process, self._moving, self.choice, -1.0)

    def bound(self, values: np.ndarray, lower: np.ndarray | None = None) -> float:
        below = self.lower if lower is None else lower
        gaps = np.maximum(self.upper - values, values - below)
        return float(gaps.max(where=self._process.live, initial=0.0)) * (1 + 1e-12)

    def policy_bound(self, values: np.ndarray, choice: np.ndarray) -> float:
        if np.array_equal(choice, self.choice):
            return self.bound(values)
        chain = self._process.chain(choice)
        if Exits(chain).stranded().any():
            return np.inf
        return self.bound(values, self._side(chain, chain.live, chain.new_choice(), -1.0))

    def _side(
        self, process: Process, moving: np.ndarray, choice: np.ndarray, sign: float
    ) -> np.ndarray:
        values = self._values.copy()
        nudge = max(self._check.floor, 1e-290)
        for _ in range(_TRIES):
            nudged = process.paying(process.tables.rewards + sign * nudge * moving)
            check = nudged.improve(values, choice, 0.0)
            refine(Exits(nudged), values, choice, check, 0.0, enough=nudge / 2)
            proof = process.improve(values, choice, np.inf)
            if proof.high < 0 if sign > 0 else proof.chosen_low > 0:
                return values
            nudge = max(8 * nudge, 2 * proof.floor)
        return np.full(process.n_states, sign * np.inf)
