"""QuantEcon's `DiscreteDP` and `backward_induction`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastdp
from fastdp import MDP, ModelError
from fastdp.compat import overrides, shared
from fastdp.compat.borrowed import Borrowed, is_full, is_thin
from fastdp.compat.forwarding import forward, original
from fastdp.compat.shared import Default, cap
from fastdp.model.matrices import is_sparse

__all__ = ["DPSolveResult", "DiscreteDP", "backward_induction"]

_original: Any = original("quantecon.markov.ddp", "fastdp.compat.quantecon")
DPSolveResult = _original.DPSolveResult
_COPY_PASSES = 30  # Passes over Q that are sure to repay copying it.
_NO_CAP = 2**31 - 1
_OPERATORS = (  # What QuantEcon's loops call.
    "RQ_sigma",
    "T_sigma",
    "bellman_operator",
    "compute_greedy",
    "evaluate_policy",
    "operator_iteration",
    "s_wise_max",
)


class DiscreteDP(_original.DiscreteDP):
    """QuantEcon's class, solved by fastdp unless BLAS is as quick.

    Each solve reads `R`, `Q` and `beta` afresh, so edits to them take effect. If any operator
    is overridden or patched, the solve goes through the operators.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_iter: int = Default(self.max_iter)

    __init__.__wrapped__ = _original.DiscreteDP.__init__  # type: ignore[attr-defined]

    def to_sa_pair_form(self, sparse: bool = True) -> DiscreteDP:
        return adopted(super().to_sa_pair_form(sparse))

    def to_product_form(self) -> DiscreteDP:
        return adopted(super().to_product_form())

    def value_iteration(
        self,
        v_init: ArrayLike | None = None,
        epsilon: float | None = None,
        max_iter: int | None = None,
    ) -> Any:
        max_iter, epsilon = _limit(self, max_iter), self.epsilon if epsilon is None else epsilon
        if (mdp := _model(self, _COPY_PASSES, v_init)) is None:
            return _by_operators(self, super().value_iteration, max_iter, v_init, epsilon)
        start, theta = _start(self, v_init), shared.threshold(epsilon / 2, self.beta)
        result = shared.synchronous(
            mdp, self.beta, epsilon / 2, start, theta=theta, max_iterations=cap(max_iter)
        )
        found = result.values, result.policy, result.iterations
        return _result(self, *found, method="value iteration", epsilon=epsilon, max_iter=max_iter)

    def policy_iteration(self, v_init: ArrayLike | None = None, max_iter: int | None = None) -> Any:
        max_iter, start = _limit(self, max_iter), _start(self, v_init)
        # Factorising a dense chain costs about a pass over it for every ten states.
        passes = self.num_states**2 / np.size(self.R) / 2
        if (mdp := _model(self, passes, v_init, borrows=True)) is None:
            first = self.compute_greedy(start)
            loop = overrides.policy_iteration if _has_own_operators(self) else overrides.howard
            outcome = loop(self.evaluate_policy, partial(_greedy, self), first, cap(max_iter))
            if outcome.capped:
                shared.warn_capped(outcome.iterations)
            found = outcome[:3]
        else:
            first = shared.first_policy(mdp, self.beta, start)
            result = shared.exact(mdp, self.beta, first, max_iterations=cap(max_iter))
            found = result.values, result.policy, result.iterations
        return _result(self, *found, method="policy iteration", max_iter=max_iter)

    def modified_policy_iteration(
        self,
        v_init: ArrayLike | None = None,
        epsilon: float | None = None,
        max_iter: int | None = None,
        k: int = 20,
    ) -> Any:
        max_iter, epsilon = _limit(self, max_iter), self.epsilon if epsilon is None else epsilon
        if (mdp := _model(self, 5 + 5 * k * self.num_states / np.size(self.R), v_init)) is None:
            return _by_operators(
                self, super().modified_policy_iteration, max_iter, v_init, epsilon, k=k
            )
        start = _start(
            self, mdp._form.rewards.min() / (1 - self.beta) if v_init is None else v_init
        )
        result = shared.modified(
            mdp, self.beta, epsilon, start, max(k, 0), max_iterations=cap(max_iter)
        )
        found = result.values, result.policy, result.iterations
        method = "modified policy iteration"
        return _result(self, *found, method=method, epsilon=epsilon, max_iter=max_iter, k=k)

    def linprog_simplex(self, v_init: ArrayLike | None = None, max_iter: int | None = None) -> Any:
        if max_iter is None and cap(self.max_iter) is None:
            max_iter = Default(self.max_iter * self.num_states)
        result = super().linprog_simplex(
            v_init, _NO_CAP if isinstance(max_iter, Default) else max_iter
        )
        if result.num_iter >= result.max_iter:
            shared.warn_capped(result.num_iter)
        result.max_iter = max_iter or result.max_iter
        return result


def _limit(ddp: Any, max_iter: int | None) -> int:
    if ddp.beta == 1:
        raise NotImplementedError("method invalid for beta=1; fastdp.solve takes gamma=1")
    limit = ddp.max_iter if max_iter is None else max_iter
    limit = Default(250) if limit is None else limit
    if limit < 1:
        raise ValueError(f"max_iter must be a positive integer, not {limit}")
    return limit


def _start(ddp: Any, v_init: ArrayLike | None) -> np.ndarray:
    if v_init is None:
        return ddp.s_wise_max(ddp.R)
    return np.full(ddp.num_states, v_init, float)


def _model(
    ddp: Any, passes: float, start: ArrayLike | None = None, borrows: bool = False
) -> MDP | None:
    """fastdp's model, or None if QuantEcon's own operators should make so many `passes`."""
    if _has_own_operators(ddp) or np.ndim(ddp.beta) or not 0 <= ddp.beta <= 1:
        return None
    if start is not None and not np.isfinite(start).all():
        return None
    if borrows and is_full(ddp.Q):
        return _borrowed(ddp)
    is_array = isinstance(ddp.Q, np.ndarray)
    if not (is_sparse(ddp.Q) or (is_array and passes >= _COPY_PASSES and is_thin(ddp.Q))):
        return None
    try:
        if ddp._sa_pair:
            mdp = MDP.from_pairs(ddp.s_indices, ddp.a_indices, ddp.Q, ddp.R)
        else:
            mdp = MDP.from_arrays(ddp.Q, ddp.R, layout="state-first")
    except ModelError:  # QuantEcon takes any row that it does not end by choosing.
        return None
    return mdp if len(mdp._actions) == ddp.R.size - np.isneginf(ddp.R).sum() else None


def _borrowed(ddp: Any) -> Borrowed | None:
    rewards = np.ravel(ddp.R)
    if len(rewards) * ddp.num_states != ddp.Q.size or ddp.Q.shape[-1] != ddp.num_states:
        return None
    lines = np.flatnonzero(rewards != -np.inf)
    if ddp._sa_pair:
        pairs = ddp.s_indices[lines], ddp.a_indices[lines]
    else:
        pairs = np.divmod(lines, ddp.R.shape[1])
    # QuantEcon's operators solve this Q by the other methods, and do not normalise its rows.
    return Borrowed.of(ddp.Q, lines, pairs, rewards[lines], ddp.num_states * np.finfo(float).eps)


def _by_operators(ddp: Any, method: Any, max_iter: int, *args: Any, **kwargs: Any) -> Any:
    """Run one of QuantEcon's loops. With no cap, stop once the error has shrunk by e⁻¹⁰⁰."""
    limit = cap(max_iter) or shared.enough_sweeps(ddp.beta)
    result = method(*args, max_iter=limit, **kwargs)
    if result.num_iter == limit:
        shared.warn_capped(limit)
    result.max_iter = max_iter
    return result


def _result(ddp: Any, v: np.ndarray, sigma: np.ndarray, num_iter: int, **settings: Any) -> Any:
    sigma = sigma.astype(int)
    names = [name for name in ("state_values", "action_values") if hasattr(ddp, name)]
    labels = {name: getattr(ddp, name) for name in names}
    mc = ddp.controlled_mc(sigma)
    return DPSolveResult(v=v, sigma=sigma, num_iter=num_iter, mc=mc, **labels, **settings)


def _greedy(ddp: Any, values: np.ndarray) -> np.ndarray:
    """As QuantEcon's loop calls it: an override may fill `sigma` and return nothing."""
    ddp.compute_greedy(values, sigma=(sigma := np.empty(ddp.num_states, int)))
    return sigma


def _has_own_operators(ddp: Any) -> bool:
    solver = getattr(ddp, "_lineq_solve", np.linalg.solve)
    is_plain = str(getattr(solver, "__module__", "")).startswith(("numpy.", "scipy.", "quantecon."))
    return not is_plain or overrides.overridden(ddp, _OPERATORS, "quantecon.")


def adopted(ddp: Any) -> DiscreteDP:
    """A model that QuantEcon has just built, as our class."""
    if not isinstance(ddp, DiscreteDP):
        ddp.__class__, ddp.max_iter = DiscreteDP, Default(ddp.max_iter)
    return ddp


def backward_induction(
    ddp: Any, T: int, v_term: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The values (T + 1, n) and actions (T, n) over `T` periods that end with `v_term`."""
    last = np.full(ddp.num_states, 0.0 if v_term is None else v_term, float)
    worthwhile = isinstance(ddp, DiscreteDP) and T >= _COPY_PASSES // 3 and (last < np.inf).all()
    if not worthwhile or (mdp := _model(ddp, T)) is None:
        return _original.backward_induction(ddp, T, v_term)
    plan = fastdp.finite_horizon(mdp, T, ddp.beta, terminal_values=last)
    return plan.values, plan.policy.astype(int)


forward(__name__)
