"""One search outward from the exits, which solves a deterministic model."""

import numpy as np

from fastdp.solvers.core.bounds import UNDERFLOW, Proof, Radius, Solution
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.pockets import settle_pockets
from fastdp.solvers.structure.exits import Exits


def search(exits: Exits, tolerance: Tolerance) -> np.ndarray:
    exits.process.monitor.took("search")
    exits.process.monitor.backups += exits.process.n_live
    values = exits.paths.values
    settle_pockets(exits, tolerance, values)
    del exits.paths  # The caller will change them.
    return values


def proved_by_length(
    exits: Exits, tolerance: Tolerance, values: np.ndarray, choice: np.ndarray, check: Check
) -> Solution | None:
    """At γ = 1 a best path visits no state twice, however cheap its moves. See docs/bounds.md.

    Every loop must lose. None if `check` proves the tolerance already, or this way cannot.
    """
    process = exits.process
    if process.gamma < 1 or not exits.searchable or tolerance.is_proved(exits, check):
        return None
    bound = process.n_live * (check.policy_residual + UNDERFLOW * (check.size > 0)) * (1 + 1e-12)
    if not bound <= tolerance.least(check.top, check.bottom):
        return None
    least = 1.0  # Of a move that is not free, and so of a loop.
    for factors in process.tables.rewards, process.tables.scales:
        if factors is not None:
            least *= float(np.abs(factors).min(where=factors != 0, initial=np.inf))
    if not bound < least / 2:  # Then `choice` might go round one.
        return None
    return Solution(values, choice, Proof(bound, Radius(bound), True, False, True), bound)
