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
from fastdp.solvers.routes.pacing import cheap_move
from fastdp.solvers.routes.ties import head_for_exits
from fastdp.solvers.routes.wavefront import Wavefront
from fastdp.solvers.structure.exits import Exits


def proved_along_walks(
    front: Wavefront, tolerance: Tolerance, values: np.ndarray, choice: np.ndarray, check: Check
) -> Solution | None:
    """None if `check` proves the tolerance already, or this way cannot."""
    exits, tol = front.exits, tolerance.least(check.top, check.bottom)
    if tolerance.is_proved(exits, check) or not _is_hopeful(front, tol, check):
        return None
    process = exits.process
    memory.require(24 * process.n_states, "a radius for each state")
    residuals = np.zeros(process.n_states)

    def measure(radii: np.ndarray, widest: float) -> float:
        process.monitor.backups += process.n_live
        given = process.gamma, process.live, values, choice, radii, widest, residuals
        return max(process.over_states(fill_shortfalls, *given))

    if not measure(residuals, 0.0) < tol:
        return None
    # A residual counts once to be cancelled and once to be covered. The rest of the bonus is room
    # to stop early, and takes a quarter of the tolerance. No loop may come near to gaining by it.
    room = min(tol / _most_moves(exits, values, check.top), cheap_move(exits) / 8 or tol) / 4
    for _ in range(2):  # The first radii show how long walks really are.
        radii = front.correction(values, 2 * residuals + room, room / 4)
        narrowest, widest = extremes(radii)
        if not (narrowest >= 0 and 0 < widest < np.inf):
            return None
        if widest <= tol:
            break
        room *= tol / widest / 4
    proof = tolerance.judge_radii(values, radii)
    if not (proof.within and measure(radii, widest) < -UNDERFLOW):
        return None
    return head_for_exits(exits, Solution(values, choice, proof, proof.bound), check)


def _is_hopeful(front: Wavefront, tol: float, check: Check) -> bool:
    reach = tuning.NEAR_MISS * tol
    if front.is_fined:
        return check.excess < min(max(reach / front.exits.layers.depth, check.floor), tol)
    # Rounding is spread more evenly than other residuals are.
    is_rounding = check.residual <= check.floor
    return front.exits.bound(check.residual, check) < (reach / 2 if is_rounding else reach)


def _most_moves(exits: Exits, values: np.ndarray, top: float) -> float:
    """A guess at the longest walk, from what a usual one costs."""
    gamma, depth, order = exits.process.gamma, exits.layers.depth, exits.layers.order
    cost = top - float(np.median(values[order[:: 1 + len(order) // tuning.SAMPLED_FRONT]]))
    paid_for = 2 * cost / exits.step_cost if exits.step_cost > 0 else 0.0
    moves = min(max(paid_for, depth), tuning.STEEPEST * depth)
    return moves if gamma == 1 else min(moves, 1 / (1 - gamma))
