"""What every method returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from html import escape
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from fastdp import archive
from fastdp.files import PathLike
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.tables import Tables
from fastdp.model import MDP, storage, write_policy_csv
from fastdp.model.action_table import ActionTable, entrywise
from fastdp.model.csr import vector
from fastdp.solvers.core.bounds import Radius, interval_around
from fastdp.solvers.core.lookahead import look_ahead

_SHOWN_STATES = 10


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


class Question(NamedTuple):
    """How a question about reaching a target departs from the model."""

    minimize: bool
    missing: float  # What missing the target is worth: 0 for a chance, and ±inf for a total.
    stopped: np.ndarray  # A mask of the states at which a walk ends.

    @property
    def probability(self) -> bool:
        return self.missing == 0


# The scalars of a saved result, and how each is read back.
_SCALARS: dict[str, Any] = {
    "error_bound": float,
    "policy_bound": float,
    "converged": bool,
    "status": Status,
    "iterations": int,
    "sweeps": float,
    "seconds": float,
    "method": str,
    "gamma": float,
    "policy_settled": lambda count: None if count is None else int(count),
}


def _finite_size(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers, where=np.isfinite(numbers), out=np.zeros_like(numbers))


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
    routes: tuple[str, ...] = ()  # The methods that were used, in order.
    backups: int = 0
    _radii: np.ndarray | Radius | None = field(default=None, repr=False)  # Or `error_bound`.
    _question: Question | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _BY_POLICY[id(self.policy)] = self

    @property
    def _sign(self) -> float:
        return -1.0 if (self._question or self.mdp).minimize else 1.0

    @property
    def _tables(self) -> Tables:
        if self._question is None:
            return self.mdp._tables
        return self.mdp._toward(np.append(self._question.stopped, False))

    def _errors(self) -> np.ndarray:
        """A bound on each state's error."""
        radii = Radius(self.error_bound) if self._radii is None else self._radii
        errors = radii.at(self._sign * self.values) if isinstance(radii, Radius) else radii
        exact = ~self.mdp._live[: self.mdp.n_states] | np.isinf(self.values)
        if self._question is not None:
            exact |= self._question.stopped
        return np.where(exact, 0.0, errors)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """A lower and an upper bound for each state, proved to hold its true value."""
        lower, upper = interval_around(self.values, self._errors())
        if self._question is not None and self._question.probability:
            return lower.clip(0, 1), upper.clip(0, 1)
        return lower, upper

    def value(self, state: Hashable) -> float:
        """The value of a state, given by its name or, in a model without names, its number."""
        return float(self.values[self.mdp.index(state)])

    def action(self, state: Hashable) -> Any:
        """The action by its name, or None at a terminal state.

        For a stochastic policy, a dict from actions to their probabilities.
        """
        return self._action_at(self.mdp.index(state))

    def _action_at(self, place: int) -> Any:
        policy, name = self.policy, self.mdp._action_name
        if policy.ndim == 1:
            return name(policy[place])
        chances = policy.row(place) if isinstance(policy, ActionTable) else enumerate(policy[place])
        return {name(action): float(chance) for action, chance in chances if chance} or None

    def q_values(self) -> Any:
        """The worth of each action, as (states, actions). An unavailable one is the worst: ±inf.

        It is an array or, if that would be large and nearly all unavailable, an `ActionTable`.
        """
        tables, question = self._tables, self._question
        values = np.zeros(tables.n_states)
        values[: self.mdp.n_states] = self._sign * self.values
        if question is not None:
            values[self.mdp.n_states :] = self._sign * question.missing  # The episode has ended.
            tables = tables.unpaid() if question.probability else tables
        q = look_ahead(self.mdp, tables, values, self.gamma)
        if question is not None:
            ended = question.stopped[:, None] & (q > -np.inf)
            q = entrywise(np.where, ended, values[: len(q), None], q)
        return q if self._sign > 0 else 0.0 - q

    def optimal_actions(self) -> Any:
        """A (states, actions) mask of the actions that the bound cannot tell from the best.

        At γ = 1 it can hold free moves that would never arrive if they were always taken.
        """
        q = self._sign * self.q_values()
        tables, errors = self._tables, np.zeros(self.mdp._tables.n_states)
        errors[: len(q)] = self._errors() + 8 * EPSILON * np.abs(self.values)
        errors[: len(q)][np.isinf(self.values)] = 0.0
        doubt = np.maximum(look_ahead(self.mdp, tables.unpaid(), errors, self.gamma), 0.0)
        doubt += 4 * EPSILON * entrywise(_finite_size, q)
        with np.errstate(invalid="ignore"):
            beaten = np.fmax.reduce(q - doubt, axis=1, keepdims=True, initial=-np.inf)
            return (q > -np.inf) & (q + doubt >= beaten)

    def to_csv(self, path: PathLike) -> None:
        """Write the columns `state, value, action`, by the model's names."""
        if self.policy.ndim != 1:
            raise ValueError("a stochastic policy has no single action to write; use `save`")
        write_policy_csv(path, self.mdp, self.values, self.policy)

    def save(self, path: PathLike) -> None:
        """Write the result and its model to exactly this path. A failure leaves any old file."""
        note, vectors = storage.packed(self.mdp._stored)
        note |= {name: getattr(self, name) for name in _SCALARS}
        note["stochastic"] = self.policy.ndim == 2
        vectors |= {"values": self.values, "residuals": self.residuals}
        if isinstance(self.policy, ActionTable):
            vectors["chances"] = self.policy.entries
        else:
            vectors["policy"] = self.policy
        note |= {"routes": self.routes, "backups": self.backups}
        if isinstance(self._radii, np.ndarray):
            vectors["radii"] = self._radii
        elif self._radii is not None:
            note["radius"] = self._radii
        if self._question is not None:
            note["question"], vectors["stopped"] = self._question[:2], self._question.stopped
        archive.write(path, "result", note, vectors)

    @classmethod
    def load(cls, path: PathLike) -> Result:
        """Open a file written by `save`."""
        note, vectors = archive.read(path, "result")
        with archive.checking(path, "result"):
            mdp = MDP(*storage.unpacked(note, vectors))
            policy: Any
            if "chances" in vectors:
                pairs = mdp._pairs()
                chances = vector("chances", vectors["chances"], np.float64, len(pairs.actions))
                policy = ActionTable(pairs, chances, 0.0)
            elif note["stochastic"]:
                policy = vector("policy", vectors["policy"], np.float64)
                policy = policy.reshape(mdp.n_states, mdp.n_actions)
            else:
                policy = vector("policy", vectors["policy"], np.int32, mdp.n_states)
                if not -1 <= policy.min() <= policy.max() < mdp.n_actions:
                    raise ValueError("its policy has actions that its model lacks")
                policy = mdp._names.placed(policy)
            radii: np.ndarray | Radius | None = None
            if "radii" in vectors:
                radii = vector("radii", vectors["radii"], np.float64, mdp.n_states).copy()
            elif "radius" in note:
                bound, slope, origin = note["radius"]
                radii = Radius(float(bound), slope and float(slope), float(origin))
            question = None
            if "question" in note:
                minimize, missing = note["question"]
                stopped = vector("stopped", vectors["stopped"], np.bool_, mdp.n_states).copy()
                question = Question(bool(minimize), float(missing), stopped)
            acting = int(np.count_nonzero(mdp._live))
            return cls(
                values=vector("values", vectors["values"], np.float64, mdp.n_states).copy(),
                policy=policy.copy(),
                residuals=vector("residuals", vectors["residuals"], np.float64).copy(),
                mdp=mdp,
                routes=tuple(map(str, note.get("routes", ()))),
                backups=int(
                    note["backups"] if "backups" in note else note["sweeps"] * acting + 0.5
                ),
                _radii=radii,
                _question=question,
                **{name: kind(note[name]) for name, kind in _SCALARS.items()},
            )

    def _repr_html_(self) -> str:
        """A summary and the first few states, for notebooks."""
        count = self.mdp.n_states
        costs = self.mdp.minimize and not (self._question and self._question.probability)
        rows: list[tuple] = [("state", "cost" if costs else "value", "action")]
        for place in range(min(count, _SHOWN_STATES)):
            action = self._action_at(place)
            shown = "" if action is None else action
            rows.append((self.mdp.state_names[place], f"{self.values[place]:.8g}", shown))
        if count > _SHOWN_STATES:
            rows.append((f"… {count - _SHOWN_STATES:,} more", "", ""))
        table = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
        )
        summary = (
            f"{self.method} at γ = {self.gamma}: {'' if self.converged else 'not '}converged"
            f"{'' if self.status == Status.CONVERGED else f' ({self.status})'}, "
            f"error at most {self.error_bound:.2g}; "
            f"{self.sweeps:,.1f} sweeps in {self.seconds:.3g} s"
        )
        return f"<p>{escape(summary)}</p><table>{table}</table>"


# A result keeps its policy alive, so no other array can have that id meanwhile.
_BY_POLICY: WeakValueDictionary[int, Result] = WeakValueDictionary()


def result_of(policy: object) -> Result | None:
    """The result whose very `policy` this is, while that result lives."""
    return _BY_POLICY.get(id(policy))
