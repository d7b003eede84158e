"""A fixed number of steps, by backward induction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.induction import induct
from fastdp.model import MDP
from fastdp.model.unpaid import check_filler
from fastdp.solvers.core.arguments import process_of, whole_number
from fastdp.solvers.core.monitor import Progress

_ENTRIES_A_CALL = 100_000  # A small model takes many steps in each call, on one thread.


@dataclass(frozen=True, eq=False)
class HorizonResult:
    """The best values and actions at each step. The first index is the step, from 0."""

    values: np.ndarray = field(repr=False)  # (horizon + 1, states)
    policy: np.ndarray = field(repr=False)  # (horizon, states); -1 at terminal states.
    error_bound: float  # No finite value is further than this from the truth.
    horizon: int
    gamma: float
    seconds: float
    mdp: MDP = field(repr=False)

    def value(self, state: Hashable, step: int = 0) -> float:
        return float(self.values[step, self.mdp.index(state)])

    def action(self, state: Hashable, step: int = 0) -> Hashable:
        """The action by its name, or None at a terminal state."""
        return self.mdp._action_name(self.policy[step, self.mdp.index(state)])


def finite_horizon(
    mdp: MDP,
    horizon: int,
    gamma: float = 1.0,
    *,
    terminal_values: ArrayLike | Mapping | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> HorizonResult:
    """Find the best expected total over `horizon` steps, and a policy for each step.

    `terminal_values` are paid where the steps run out, unless the episode has ended by then.
    """
    process = process_of(mdp, gamma, threads, progress)
    if horizon is None:
        raise ValueError("horizon must be a whole number; `solve` takes an endless one")
    whole_number("horizon", horizon, 0)
    horizon, gamma, count = int(horizon), process.gamma, process.n_states
    memory.require(12 * (horizon + 1) * count, f"a plan of {horizon:,} steps")
    values, policy = np.empty((horizon + 1, count)), np.empty((horizon, count), np.int32)
    last = np.zeros(count)
    if terminal_values is not None:
        given = mdp._by_place(terminal_values, "terminal_values")
        check_filler("terminal_values", given, mdp.terminal, mdp._names.state)
        last = mdp._inward(given, "terminal_values")
    values[horizon] = last if gamma else 0.0  # 0 × -inf would be NaN.

    size = np.abs(last).max(where=last > -np.inf, initial=0.0)
    stride = max(1, _ENTRIES_A_CALL // (process.work + count))
    for stop in range(horizon, 0, -stride):
        start = max(0, stop - stride)
        args = gamma, mdp._actions, values[start : stop + 1], policy[start:stop]
        size = max(size, *process.over_form(induct, *args))
        process.monitor.report("backward induction: {:,} steps left", start)
    if size > np.finfo(float).max / 4:
        raise ModelError("the values overflow float64; scale the rewards down")
    values[horizon] = last
    if mdp.minimize:
        np.subtract(0.0, values, out=values)

    # Each step adds the rounding of one row's sum and of its normalisation, and discounts the rest.
    steps = horizon if gamma == 1 else min(horizon, 1 / (1 - gamma))
    bound = float(steps * 2 * (process.width + 2) * EPSILON * size)
    own = np.s_[:, : mdp.n_states]
    plan = mdp._names.placed(policy[own])
    return HorizonResult(values[own], plan, bound, horizon, gamma, process.monitor.seconds, mdp)
