"""The best long-run reward a step.

Where it differs between states, each maximal end component has one gain, and the rest is the total
reward of choosing a component to stay in.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastdp.errors import ConvergenceWarning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.policies import name_choices
from fastdp.model import MDP
from fastdp.solvers.core.arguments import process_of, real_number
from fastdp.solvers.core.bounds import Solution, interval_around
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.objectives.levelling import Levelling
from fastdp.solvers.result import Status
from fastdp.solvers.routes.components import by_components
from fastdp.solvers.routes.haste import hasten
from fastdp.solvers.structure.end_components import end_components, touring_rows
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.pruning import RowGraph
from fastdp.solvers.structure.reductions import Gathered, Quotient


@dataclass(frozen=True, eq=False)
class AverageResult:
    """Each state's gain, with relative values and a policy that earns it."""

    gain: float | np.ndarray  # One number if all states share it, and otherwise `gains`.
    gains: np.ndarray = field(repr=False)
    bias: np.ndarray = field(repr=False)  # 0 at the exits, or if there are none at state 0.
    policy: np.ndarray = field(repr=False)  # -1 at terminal states.
    error_bound: float  # From any state, the best gain and the policy's are this close to `gains`.
    converged: bool
    status: Status
    iterations: int
    sweeps: float
    seconds: float
    mdp: MDP = field(repr=False)
    routes: tuple[str, ...]
    backups: int
    _radii: np.ndarray = field(repr=False)

    def __setstate__(self, state: dict) -> None:
        if "gains" not in state:  # Pickled by 0.1.0, which had one gain and one bound.
            gains, radii = (np.full(len(state["bias"]), state[n]) for n in ("gain", "error_bound"))
            backups = round(state["sweeps"] * len(gains))
            state |= {"gains": gains, "_radii": radii, "routes": (), "backups": backups}
        vars(self).update(state)

    @property
    def values(self) -> np.ndarray:
        """`gains`, under the name that other results use."""
        return self.gains

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """A lower and an upper bound for each state, proved to hold its best gain."""
        return interval_around(self.gains, self._radii)

    def value(self, state: Hashable) -> float:
        """The gain of a state, given by its name or, in a model without names, its number."""
        return float(self.gains[self.mdp.index(state)])

    def action(self, state: Hashable) -> Hashable:
        """The action by its name, or None at a terminal state."""
        return self.mdp._action_name(self.policy[self.mdp.index(state)])


class _Gains(NamedTuple):
    gains: np.ndarray
    choice: np.ndarray
    radii: np.ndarray
    at_floor: bool
    converged: bool

    def differ(self, tol: float) -> bool:
        """Whether one number cannot serve for all."""
        slack = np.maximum(self.radii, tol - self.radii)
        return bool((self.gains - slack).max() > (self.gains + slack).min())

    def levelled(self) -> _Gains:
        """With the best known gain for all."""
        gains = np.full_like(self.gains, self.gains[self.radii.argmin()])
        return self._replace(gains=gains, radii=self.radii + np.abs(gains - self.gains))


def average_reward(
    mdp: MDP, tol: float = 1e-6, *, threads: int | None = None, progress: Progress | None = None
) -> AverageResult:
    """Find each state's best long-run reward a step to within `tol`, and a policy that earns it.

    Chains may be periodic or have several classes, and the gain may differ between states.
    """
    given, tol = process_of(mdp, 1.0, threads, progress), real_number("tol", tol)
    graph, monitor = RowGraph(given), given.monitor
    one_class = np.full(given.n_states, int(not given.has_exits))
    run, apart, uneven = Levelling(graph.process, one_class), None, False
    for count, _ in enumerate(run.setbacks(tol)):
        if not count and (apart := _by_end_components(graph, tol)):
            uneven = apart.differ(0.45 * tol if given.has_exits else 0.9 * tol)
        if uneven:
            break
    found = _Gains(run.gains, run.choice, run.radii, *run.verdict(tol))
    if apart and uneven:
        found, chain = apart, graph.process.chain(apart.choice)
        run = Levelling(chain.paying(chain.tables.rewards - apart.gains), 0 * one_class).level(tol)
    elif apart and max(tol, (level := apart.levelled()).radii.max()) < run.radii.max():
        found = level
    gains, choice, radii, at_floor, converged = found
    run.bias -= 0.0 if given.has_exits else run.bias[0]

    bound = radii.max()
    status = Status.CONVERGED if bound <= tol else Status.FLOOR if at_floor else Status.STALLED
    if not converged:
        message = f"average_reward stopped ({status}) with the gain proved only within {bound:.3g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    given.over_states(name_choices, mdp._actions, choice, choice)
    gains = mdp._outward(gains) + 0.0
    return AverageResult(
        gain=gains if uneven else float(gains[0]),
        gains=gains,
        bias=mdp._outward(run.bias),
        policy=mdp._names.placed(choice[: mdp.n_states]),
        error_bound=float(bound),
        converged=bool(converged),
        status=status,
        iterations=len(monitor.residuals),
        sweeps=monitor.backups / max(given.n_live, 1),
        seconds=monitor.seconds,
        mdp=mdp,
        routes=tuple(monitor.routes),
        backups=int(monitor.backups),
        _radii=radii[: mdp.n_states],
    )


def _by_end_components(graph: RowGraph, tol: float) -> _Gains | None:
    """Each state's gain, or None if there is only one place to stay."""
    process = graph.process
    labels = end_components(graph, Exits(process).components, free=False)
    members = labels.nonzero()[0]
    if len(np.unique(labels[members])) + process.has_exits < 2:
        return None
    process.monitor.took("graph analysis")
    tours = Gathered(graph, *graph.gather(touring_rows(graph, labels, free=False), members))
    inside = Levelling(tours.process, labels.astype(np.int64)).level(tol / 8)

    quotient = Quotient(graph, labels, free=False, may_stay=True)
    merged, stops = quotient.inner.process, quotient.rows.origins < 0
    leaders = np.unique(quotient.leaders[members])

    def choosing(side: int) -> Solution:
        """The best component to stay in, if each one's gain is at that side of its interval."""
        rewards = np.zeros(len(stops))
        rewards[stops] = (inside.gains + side * inside.radii)[leaders]
        return by_components(Exits(merged.paying(rewards)), Tolerance(tol / 8))

    if (radii := inside.radii.max()) <= tol / 8:
        gains, choice, proof, _ = choosing(0)
    else:  # Only the states that may want a loosely known component share its doubt.
        (lower, choice, proof, _), (upper, _, above, _) = choosing(-1), choosing(1)
        gains, radii = lower / 2 + upper / 2, np.abs(upper - lower) / 2 + above.radii
        radii += 2 * EPSILON * np.abs(gains)
    stays = np.append(stops, False)[merged.tables.state_ptr[:-1].astype(np.int64) + choice]
    gains, choice = quotient.lift_values(gains), quotient.lift_choice(choice, hasten)
    radii = quotient.lift_radii((radii + proof.radii) * (1 + 1e-12))
    owners, chosen = tours.taken(inside.choice)
    staying = stays[quotient.leaders[owners]]
    choice[owners[staying]] = chosen[staying]
    at_floor, close = inside.verdict(tol / 2)
    within = radii.max() <= tol
    return _Gains(
        gains, choice, radii, at_floor and proof.converged, within or (close and proof.converged)
    )
