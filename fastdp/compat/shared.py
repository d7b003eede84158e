"""What the adapters share: caps, and the textbook runs that the tools all make."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastdp import (
    MDP,
    ConvergenceWarning,
    Result,
    Status,
    bellman_backup,
    policy_iteration,
    solve,
    value_iteration,
)
from fastdp.compat.borrowed import Borrowed
from fastdp.kernels.policies import name_choices
from fastdp.model.dense import quickest_form
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.textbook.controls import Controls
from fastdp.solvers.textbook.policy_iteration import first_choice


class Default(int):
    """A tool's default cap. It reads as the same number, but only a caller's own cap binds."""


class Outcome(NamedTuple):
    values: np.ndarray
    policy: np.ndarray
    iterations: int
    capped: bool


def cap(limit: float | None, less: int = 0) -> int | None:
    """The caller's own cap, if the tools' count of iterations can ever meet it."""
    if limit is None or isinstance(limit, Default) or not 1 <= limit < np.inf:
        return None
    return int(limit) - less


def enough_sweeps(gamma: float) -> int:
    """These shrink any error by e⁻¹⁰⁰, so what is left is rounding."""
    return math.ceil(100 / (1 - gamma))


def warn_capped(limit: int) -> None:
    message = f"stopped after {limit:,} iterations, perhaps short of the tolerance"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


class _Unpinned(MDP):
    """A model whose free self-loops are swept like any other state, instead of held at 0."""

    def __post_init__(self) -> None:
        live = np.ones(self._tables.n_states, bool)
        live[self.n_states :] = False
        live.flags.writeable = False
        object.__setattr__(self, "_live", live)
        object.__setattr__(self, "_form", quickest_form(self._tables))


def synchronous(
    mdp: MDP, gamma: float, tol: float, start: np.ndarray, **controls: Unpack[Controls]
) -> Result:
    """Value iteration with the tools' own iterates, in which an absorbing state's start decays."""
    if gamma < 1 and start[~mdp._live[: mdp.n_states]].any():
        mdp = _Unpinned(mdp._tables, mdp._actions, mdp.n_states)
    controls["initial_values"] = start
    return _pinned(value_iteration(mdp, gamma, tol, in_place=False, **controls))


def _pinned(result: Result) -> Result:
    """Extrapolation lifts all states alike, even any that are worth exactly 0."""
    if result.status == Status.SPAN and isinstance(result.mdp, Borrowed):
        return replace(result, values=result.mdp.pinned(result.values))
    return result


def first_policy(mdp: MDP, gamma: float, start: np.ndarray) -> np.ndarray:
    """The policy that fastdp's own policy iteration would take first, from the values `start`."""
    process = process_of(mdp, gamma)
    choice = first_choice(Exits(process), mdp._inward(start))
    process.over_form(name_choices, mdp._actions, choice, choice, work=len(choice))
    return choice[: mdp.n_states]


def exact(mdp: MDP, gamma: float, policy: ArrayLike | None, **controls: Unpack[Controls]) -> Result:
    """Policy iteration, evaluated as closely as float64 allows, until the policy holds."""
    controls["stable_sweeps"] = 1
    return policy_iteration(mdp, gamma, tol=0.0, initial_policy=policy, **controls)


def modified(
    mdp: MDP,
    gamma: float,
    epsilon: float,
    start: np.ndarray,
    sweeps: int,
    eval_theta: float | None = None,
    **controls: Unpack[Controls],
) -> Result:
    """Modified policy iteration, with `sweeps` after each backup, to within `epsilon` / 2."""
    span = threshold(epsilon, gamma) if gamma < 1 else 0.0
    first = None
    if not mdp._live.all():  # Values are not extrapolated past an exit, so must get closer.
        span, first = epsilon * (1 - gamma) / 2, first_policy(mdp, gamma, start)
    controls["initial_values"], controls["span"] = start, span if gamma < 1 else None
    result = policy_iteration(
        mdp,
        gamma,
        sweeps + 1,
        tol=epsilon / 2,
        eval_theta=eval_theta,
        in_place=False,
        initial_policy=first,
        **controls,
    )
    result = _pinned(result)
    # The tools also count the backup that finds nothing left to do, which may be the very first.
    if result.iterations == controls.get("max_iterations") or (
        result.iterations == 1 and np.ptp(bellman_backup(mdp, start, gamma) - start) < span
    ):
        return result
    return replace(result, iterations=result.iterations + 1)


def useful_policy(result: Result) -> np.ndarray:
    """The result's policy. Where every action is worth -inf, the one that loses most slowly.

    The tools give such a policy by stopping at their cap, about a thousand steps ahead.
    """
    hopeless = result.values == -np.inf
    if not hopeless.any():
        return result.policy
    return np.where(hopeless, solve(result.mdp, 0.999).policy, result.policy)


def threshold(epsilon: float, gamma: float) -> float:
    """The change below which the error is within `epsilon`. At γ = 1 none is."""
    if gamma == 1:
        return epsilon
    return epsilon * (1 - gamma) / gamma if gamma else np.inf
