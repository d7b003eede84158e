"""What every method returns."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from fastdp.kernels.bellman import EPSILON, fill_q_values
from fastdp.kernels.threads import default_threads, over_range
from fastdp.model import MDP


class Status(StrEnum):
    """Why a run stopped."""

    CONVERGED = "converged"  # The error is proved to be within `tol`.
    FLOOR = "floor"  # float64 cannot prove `tol`.
    STALLED = "stalled"  # Progress ended above float64's floor.
    THETA = "theta"
    SPAN = "span"
    POLICY_STABLE = "policy-stable"
    SWEEPS = "sweeps"
    CALLBACK = "callback"
    MAX_ITERATIONS = "max-iterations"


@dataclass(frozen=True, eq=False)
class Result:
    """Values and a policy, with proved bounds on their errors."""

    values: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)  # -1 at terminal states.
    error_bound: float  # No finite value is further than this from the truth.
    policy_bound: float  # Nor further than this from what `policy` earns.
    converged: bool
    status: Status
    iterations: int
    sweeps: float  # Backups, divided by the number of states that act.
    residuals: np.ndarray = field(repr=False)  # One an iteration.
    seconds: float
    method: str
    gamma: float
    mdp: MDP = field(repr=False)
    policy_settled: int | None = None  # The last iteration to change the policy, if tracked.

    def q_values(self) -> np.ndarray:
        """The worth of each action, as (states, actions). An unavailable one is the worst: ±inf."""
        mdp = self.mdp
        q = np.full((mdp.n_states, mdp.n_actions), -np.inf)
        values = mdp._inward(self.values)
        if self.gamma == 0:
            values[:] = 0.0
        args = mdp._tables, self.gamma, mdp._actions, values, q
        over_range(fill_q_values, args, mdp.n_states, 4 * q.size, default_threads())
        return mdp._outward(q)

    def optimal_actions(self) -> np.ndarray:
        """A (states, actions) mask of the actions that the bound cannot tell from the best.

        At γ = 1 it can hold free moves that would never arrive if they were always taken.
        """
        q = self.mdp._sign * self.q_values()
        best = q.max(axis=1, keepdims=True, initial=-np.inf)
        size = np.abs(self.values).max(where=np.isfinite(self.values), initial=0.0)
        slack = 2 * self.gamma * self.error_bound if self.gamma else 0.0
        return (q > -np.inf) & (q >= best - slack - 8 * EPSILON * (size + np.abs(best)))
