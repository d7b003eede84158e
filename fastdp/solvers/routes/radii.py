"""Proving each state's own error, by adding up the residuals along its walks.

One pass charges every move with the worst residual, and supposes as many moves as a value could pay
for. Both are far too much where a few states risk a huge fine. See docs/bounds.md.
"""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.bellman import extremes
from fastdp.kernels.radii import fill_shortfalls
from fastdp.solvers.core.bounds import UNDERFLOW, Solution
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.wavefront import Wavefront, cheap_move, is_fined
from fastdp.solvers.structure.exits import Exits


def proved_along_walks(
    exits: Exits, tolerance: Tolerance, values: np.ndarray, choice: np.ndarray, check: Check
) -> Solution | None:
    """None if `check` proves the tolerance already, or this way cannot."""
    process, tol = exits.process, tolerance.least(check.top, check.bottom)
    if not (check.excess < tol and Wavefront.suits(exits)) or tolerance.is_proved(exits, check):
        return None
    step, depth = cheap_move(exits), exits.layers.depth
    if is_fined(exits, depth * step):
        hopeful = check.excess < max(tuning.NEAR_MISS * tol / depth, check.floor)
    else:  # Rounding is spread more evenly than other residuals are.
        hopeful = exits.bound(check.residual, check) < tuning.NEAR_MISS * tol / (
            1 if check.excess else 2
        )
    if not hopeful:
        return None
    if (front := Wavefront.of(exits)) is None:
        return None
    memory.require(24 * process.n_states, "a radius for each state")
    shortfalls = np.zeros(process.n_states)

    def measure(radii: np.ndarray, widest: float) -> float:
        given = process.gamma, process.live, values, choice, radii, widest, shortfalls
        process.over_states(fill_shortfalls, *given)
        process.monitor.backups += process.n_live
        return shortfalls.max(where=process.live, initial=-np.inf)

    # A residual counts once to be cancelled and once to be covered. The rest is room to stop early.
    settled = min(tol / _most_moves(exits, values, check.top), step / 8 or tol) / 16
    if not measure(shortfalls, 0.0) < tol:
        return None
    radii = front.correction(values, 2 * shortfalls + 4 * settled, settled)
    narrowest, widest = extremes(radii)
    if not (narrowest >= 0 and 0 < widest < np.inf and measure(radii, widest) < -UNDERFLOW):
        return None
    proof = tolerance.judge_radii(values, radii)
    return Solution(values, choice, proof, proof.bound) if proof.within else None


def _most_moves(exits: Exits, values: np.ndarray, top: float) -> float:
    """A guess at the longest walk, from what a usual one costs."""
    gamma, depth, order = exits.process.gamma, exits.layers.depth, exits.layers.order
    cost = top - float(np.median(values[order[:: 1 + len(order) // tuning.SAMPLED_FRONT]]))
    paid_for = 2 * cost / exits.step_cost if exits.step_cost > 0 else 0.0
    moves = min(max(paid_for, depth), tuning.STEEPEST * depth)
    return moves if gamma == 1 else min(moves, 1 / (1 - gamma))
