"""bettermdptools' planner."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import fastdp
from fastdp import MDP, ModelError, Result
from fastdp.compat import shared, sweeps
from fastdp.compat.forwarding import forward
from fastdp.compat.overrides import overridden
from fastdp.compat.shared import Default, Outcome, cap
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.policies import choice_of
from fastdp.solvers.textbook.controls import Controls

__all__ = ["Planner"]

Policy = dict[int, int]
Plan = tuple[np.ndarray, np.ndarray, Policy]
_FIFTY, _THOUSAND = Default(50), Default(1000)
_STEPS = "_evaluate_policy", "policy_improvement", "_action_values", "_extract_undiscounted_policy"


class Planner:
    """Solves a table `P[state][action]` of `(probability, next_state, reward, terminated)`.

    The solvers return `V`, `V_track` (zeros, then the values after each iteration) and `pi`.
    They work in float64, and round what they return to `dtype`. The private methods are
    bettermdptools' own, for subclasses to call or override.
    """

    def __init__(self, P: Any) -> None:
        self.P = P

    def value_iteration(
        self,
        gamma: float = 1.0,
        n_iters: int = _THOUSAND,
        theta: float = 1e-10,
        dtype: DTypeLike = np.float32,
    ) -> Plan:
        track = _Track(mdp := _model(self.P), n_iters, dtype)
        result: Result | Outcome
        if track.limit and gamma == 1:
            given = process_of(mdp, 1.0), np.zeros(mdp.n_states), track.limit
            before, values, done, capped = sweeps.sweep(
                *given, lambda change: change.largest < theta, record=lambda _, new: track.add(new)
            )
            result = sweeps.proved(mdp, max(theta, 1e-9), done, capped) or Outcome(
                values, _soonest(mdp, fastdp.q_values(mdp, before, 1.0), dtype), done, capped
            )
        else:
            controls = track.controls | Controls(theta=theta)
            result = fastdp.value_iteration(mdp, gamma, in_place=False, **controls)
        V, V_track, pi = track.plan(result)
        if gamma == 1 and overridden(self, ["_extract_undiscounted_policy"]):
            q = Planner._action_values(self, V_track[-2], gamma, dtype)
            pi = self._extract_undiscounted_policy(q, dtype)
        return V, V_track, pi

    value_iteration_vectorized = value_iteration

    def policy_iteration(
        self,
        gamma: float = 1.0,
        n_iters: int = _FIFTY,
        theta: float = 1e-10,
        dtype: DTypeLike = np.float32,
        eval_n_iters: int = _THOUSAND,
    ) -> Plan:
        inner = _cap("eval_n_iters", eval_n_iters)
        track = _Track(mdp := _model(self.P), n_iters, dtype)
        # The original's own draw, so that a seed gives the same first policy.
        drawn = np.random.choice(mdp.n_actions, mdp.n_states)
        first = drawn if len(mdp._actions) == mdp.n_states * mdp.n_actions else None
        endless = gamma == 1 and (track.limit or inner) and not sweeps.finite_optimum(mdp, 1e-6)
        if endless or overridden(self, _STEPS):
            pi = _named(
                shared.first_policy(mdp, gamma, np.zeros(mdp.n_states)) if first is None else first
            )
            # Only so many sweeps give a finite total to a policy that never arrives.
            each = int(eval_n_iters) if gamma == 1 else eval_n_iters
            limit = track.limit or (n_iters - 1 if endless else _THOUSAND)
            return self._iterate_policies(track, limit, pi, gamma, theta, dtype, each)
        if inner is None:
            return track.plan(shared.exact(mdp, gamma, first, **track.controls))
        controls = track.controls | Controls(theta=theta)
        return track.plan(
            fastdp.policy_iteration(
                mdp,
                gamma,
                inner,
                eval_theta=theta,
                in_place=False,
                initial_policy=first,
                **controls,
            )
        )

    def _iterate_policies(
        self,
        track: _Track,
        limit: int,
        pi: Policy,
        gamma: float,
        theta: float,
        dtype: DTypeLike,
        each: int,
    ) -> Plan:
        """Policy iteration through the planner's own steps."""
        V = track.rows[0].copy()
        for _ in range(limit):
            before, followed = V, pi
            V, settled = self._evaluate_policy(
                pi, V, gamma=gamma, theta=theta, dtype=dtype, n_iters=each
            )
            track.add(V)
            pi = self.policy_improvement(V, gamma=gamma, dtype=dtype)
            only_ties = len(track.rows) > 2 and np.array_equal(V, before)
            if only_ties or (settled and pi == followed):
                break
        else:
            shared.warn_capped(len(track.rows) - 1)
        return V, np.array(track.rows), pi

    def policy_evaluation(
        self,
        pi: Any,
        prev_V: ArrayLike,
        gamma: float = 1.0,
        theta: float = 1e-10,
        dtype: DTypeLike = np.float32,
        n_iters: int = _THOUSAND,
    ) -> np.ndarray:
        _cap("n_iters", n_iters)
        V, settled = self._evaluate_policy(
            pi, prev_V, gamma=gamma, theta=theta, dtype=dtype, n_iters=n_iters
        )
        if not settled:
            shared.warn_capped(n_iters)
        return V

    def _evaluate_policy(
        self, pi: Any, prev_V: ArrayLike, gamma: float, theta: float, dtype: DTypeLike, n_iters: int
    ) -> tuple[np.ndarray, bool]:
        mdp, start = _model(self.P), np.asarray(prev_V, float)
        start = np.where(start == -np.inf, 0.0, start)  # As an earlier call can return.
        policy = [pi[state] for state in range(mdp.n_states)]
        if limit := cap(n_iters):
            process = process_of(mdp, gamma)
            chain, start = process.chain(choice_of(mdp, process, policy)), start * ~mdp.terminal
            _, V, _, capped = sweeps.sweep(
                chain, start, limit, lambda change: change.largest < theta
            )
            return V.astype(dtype), not capped
        result = fastdp.evaluate_policy(
            mdp, policy, gamma, in_place=False, initial_values=start, theta=theta
        )
        return result.values.astype(dtype), True

    def policy_improvement(
        self, V: ArrayLike, gamma: float = 1.0, dtype: DTypeLike = np.float32
    ) -> Policy:
        """The greedy policy. At γ = 1, of the actions that `dtype` cannot tell apart, the one
        that ends the episode soonest."""
        if overridden(self, _STEPS[2:]):
            q = self._action_values(V, gamma=gamma, dtype=dtype)
            return (
                _named(q.argmax(axis=1))
                if gamma < 1
                else self._extract_undiscounted_policy(q, dtype)
            )
        mdp = _model(self.P)
        if gamma < 1:
            return _named(fastdp.greedy_policy(mdp, V, gamma))
        return _named(_soonest(mdp, fastdp.q_values(mdp, V, gamma), dtype))

    def _action_values(self, V: ArrayLike, gamma: float, dtype: DTypeLike) -> np.ndarray:
        return fastdp.q_values(_model(self.P), V, gamma).astype(dtype)

    def _extract_undiscounted_policy(self, Q: np.ndarray, dtype: DTypeLike) -> Policy:
        return _named(_soonest(_model(self.P), Q, dtype))


def _model(P: Any) -> MDP:
    """To bettermdptools an action with no outcomes is worth 0, rather than unavailable."""
    with suppress(ModelError):
        if len((mdp := MDP.from_gymnasium(P))._actions) == mdp.n_states * mdp.n_actions:
            return mdp
    with suppress(TypeError, LookupError):  # `from_gymnasium` names what is malformed.
        P = [_filled(P[state]) for state in range(len(P))]
    return MDP.from_gymnasium(P)


def _filled(actions: Any) -> dict:
    rows = actions.items() if isinstance(actions, Mapping) else enumerate(actions)
    return {a: row if any(o[0] for o in row) else [(1.0, 0, 0.0, True)] for a, row in rows}


def _soonest(mdp: MDP, q: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    rows = mdp.to_csr()
    owners = np.repeat(np.arange(len(rows.terminal)), np.diff(rows.state_ptr))
    best = q.max(axis=1)[owners]
    tied = q[owners, rows.actions] >= best - 4 * np.finfo(dtype).eps * abs(best)  # type: ignore[type-var,arg-type]
    race = MDP.from_csr(*rows._replace(rewards=np.where(tied, -1.0, -np.inf)))
    return fastdp.solve(race, 0.99).policy[: mdp.n_states]


class _Track:
    """The values after each iteration of one run."""

    def __init__(self, mdp: MDP, n_iters: int, dtype: DTypeLike) -> None:
        self.rows = [np.zeros(mdp.n_states, dtype)]
        self.limit = _cap("n_iters", n_iters, 1)  # `n_iters` counts the row of zeros.
        self.controls = Controls(max_iterations=self.limit, record=self.add)

    def add(self, values: np.ndarray) -> None:
        self.rows.append(np.array(values, self.rows[0].dtype))

    def plan(self, result: Result | Outcome) -> Plan:
        if isinstance(result, Outcome) and result.capped:
            shared.warn_capped(result.iterations)
        policy = result.policy if isinstance(result, Outcome) else shared.useful_policy(result)
        return result.values.astype(self.rows[0].dtype), np.array(self.rows), _named(policy)


def _cap(name: str, limit: int, less: int = 0) -> int | None:
    if isinstance(limit, bool) or not isinstance(limit, Integral) or limit <= less:
        raise ValueError(f"{name} must be a whole number, {less + 1} or more, not {limit!r}")
    return cap(limit, less)


def _named(policy: np.ndarray) -> Policy:
    return dict(enumerate(np.maximum(policy, 0).tolist()))


forward(__name__)
