"""Undiscounted sweeps under a caller's cap, which the tools make whether or not totals are finite.

fastdp's own methods would first refuse a total that grows, or set one that falls to -inf.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fastdp import MDP, ConvergenceWarning, Result, UnboundedError, solve
from fastdp.compat.shared import Outcome
from fastdp.solvers.core.process import Change, Process


def sweep(
    process: Process,
    start: np.ndarray,
    limit: int,
    settled: Callable[[Change], bool],
    in_place: bool = False,
    record: Callable[[np.ndarray, np.ndarray], object] | None = None,
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """The values before and after the last sweep, the sweeps made, and whether `limit` ended them.

    `record` gets the first two after each sweep, and must copy what it keeps.
    """
    before = np.pad(np.asarray(start, float), (0, process.n_states - len(start)))
    values, done, ended = before.copy(), 0, False
    while not ended and done < limit:
        before, values, done = values, before, done + 1
        if in_place:
            values[:] = before
        change = process.sweep(values if in_place else before, values)
        if process.has_exits:
            change = change._replace(low=min(change.low, 0.0), high=max(change.high, 0.0))
        if record:
            record(before[: len(start)], values[: len(start)])
        ended = settled(change)
    return before[: len(start)], values[: len(start)], done, not ended


def proved(mdp: MDP, tol: float, done: int, capped: bool) -> Outcome | None:
    """The optimum, if `done` sweeps ended by their own rule and it is finite.

    A small change proves nothing at γ = 1, and a greedy policy need not arrive.
    """
    if capped:
        return None
    if best := finite_optimum(mdp, tol):
        return Outcome(best.values, best.policy, done, False)
    warn_endless(done)
    return None


def finite_optimum(mdp: MDP, tol: float) -> Result | None:
    with suppress(UnboundedError):
        best = solve(mdp, 1.0, tol=tol)
        if np.isfinite(best.values).all():
            return best
    return None


def warn_endless(iterations: int) -> None:
    message = f"the total reward has no limit; these are the values of {iterations:,} iterations"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
