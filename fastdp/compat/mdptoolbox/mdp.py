"""pymdptoolbox's solver classes."""

import math
from time import time
from typing import Any

import numpy as np

import fastdp
from fastdp import Status, Step
from fastdp.compat import shared, sweeps
from fastdp.compat.forwarding import forward
from fastdp.compat.mdptoolbox import loops
from fastdp.compat.mdptoolbox.base import MDP
from fastdp.compat.mdptoolbox.error import require
from fastdp.compat.overrides import overridden
from fastdp.compat.shared import Default, Outcome, cap, enough_sweeps
from fastdp.model.matrices import is_sparse
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.process import Change

__all__ = [
    "MDP",
    "FiniteHorizon",
    "PolicyIteration",
    "PolicyIterationModified",
    "RelativeValueIteration",
    "ValueIteration",
    "ValueIterationGS",
]

TEN, THOUSAND = Default(10), Default(1000)
_ENTRIES_A_BLOCK = 200_000


def _or_default(max_iter: int | None) -> int:
    return THOUSAND if max_iter is None else max_iter


class ValueIteration(MDP):
    """Synchronous sweeps until the span of the change proves `epsilon`."""

    _wrong_length: type[Exception] = AssertionError
    _in_place = False

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float,
        epsilon: float = 0.01,
        max_iter: int | None = THOUSAND,
        initial_value: Any = 0,
        skip_check: bool = False,
    ) -> None:
        given = transitions, reward, discount, epsilon, _or_default(max_iter), skip_check
        MDP.__init__(self, *given)
        start = np.array(initial_value, float)
        if start.ndim and start.size != self.S:
            raise self._wrong_length(f"initial_value has {start.size} entries, not {self.S}")
        self.V = np.full(self.S, start.ravel())
        if self.discount < 1 and overridden(self, ("_boundIter", "run")):
            self._boundIter(epsilon)

    def _boundIter(self, epsilon: float) -> None:
        """Raise a default cap to the sweeps that are enough, for a caller's own loop to obey."""
        if cap(getattr(self, "max_iter", None)) is None:
            change = abs(self._bellmanOperator()[1] - self.V)
            goal = shared.threshold(epsilon, self.discount) / 2
            shrink = goal / change.max(initial=goal, where=change < np.inf)
            self.max_iter = Default(2 + math.log(shrink, self.discount))

    def _solve_by_operators(self) -> None:
        self._finish(loops.iterate(self, cap(self.max_iter), None))

    def _solve(self) -> None:
        controls, start, limit = self._watching(), np.asarray(self.V), cap(self.max_iter)
        if limit and self.discount == 1:
            return self._sweep_undiscounted(limit)
        model = self._endless_model
        controls["max_iterations"] = limit
        controls["span"] = self.thresh if self.discount < 1 else None
        result = shared.synchronous(model, self.discount, self.epsilon, start, **controls)
        self._finish(result)
        if self.discount < 1 and result.policy_bound > self.epsilon and not model._live.all():
            # A greedy policy loses at most γε, which leaves little for heading to an exit.
            q = fastdp.q_values(model, self.V, self.discount)
            loss = q.max(axis=1) - q[np.arange(self.S), self.policy]
            slack = self.epsilon * (1 - self.discount) ** 2
            self.policy = np.where(loss <= slack, self.policy, q.argmax(axis=1))

    def _sweep_undiscounted(self, limit: int) -> None:
        def settled(change: Change) -> bool:
            return change.high - change.low < self.thresh

        def watch(before: np.ndarray, values: np.ndarray) -> None:
            self.iter += 1
            step, policy = self.iter - self._earlier, self._look_ahead(before).argmax(axis=0)
            self._watch(
                Step(step, step, abs(values - before).max(), values.copy(), policy, 0.0), before
            )

        given = process_of(self._model, 1.0), self.V, limit, settled, self._in_place
        before, values, done, capped = sweeps.sweep(*given, watch if self._watching() else None)
        if not (outcome := sweeps.proved(self._model, self.epsilon, done, capped)):
            outcome = Outcome(*self._last_backup(before, values), done, capped)
        self._finish(outcome)

    def _last_backup(self, before: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values, self._look_ahead(before).argmax(axis=0)


class ValueIterationGS(ValueIteration):
    """Sweeps in place until the largest change proves `epsilon`. Their span proves nothing."""

    _wrong_length, _in_place = ValueError, True
    _operators = ()  # The original's sweeps call none.

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float,
        epsilon: float = 0.01,
        max_iter: int | None = TEN,
        initial_value: Any = 0,
        skip_check: bool = False,
    ) -> None:
        given = transitions, reward, discount, epsilon, max_iter, initial_value, skip_check
        ValueIteration.__init__(self, *given)

    def _solve(self) -> None:
        controls, limit = self._watching(), cap(self.max_iter)
        if limit and self.discount == 1:
            return self._sweep_undiscounted(limit)
        controls["max_iterations"], controls["initial_values"] = limit, self.V
        controls["theta"] = self.thresh if self.discount < 1 else None
        model = self._endless_model
        self._finish(fastdp.value_iteration(model, self.discount, self.epsilon, **controls))

    def _last_backup(self, before: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The original reads its policy off one more sweep, which it does not count."""
        from scipy.sparse import coo_array, tril

        after = sweeps.sweep(process_of(self._model, 1.0), values, 1, bool, in_place=True)[1]
        news = [tril(coo_array(self.P[a]), -1) @ (after - values) for a in range(self.A)]
        return after, (self._look_ahead(values) + news).argmax(axis=0)


class PolicyIteration(MDP):
    """Evaluate and improve until the policy holds. `eval_type=1` evaluates by sweeps, to 1e-4."""

    _operators = (
        "_bellmanOperator",
        "_computePpolicyPRpolicy",
        "_evalPolicyIterative",
        "_evalPolicyMatrix",
    )

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float,
        policy0: Any = None,
        max_iter: int | None = THOUSAND,
        eval_type: int | str = 0,
        skip_check: bool = False,
    ) -> None:
        MDP.__init__(self, transitions, reward, discount, None, _or_default(max_iter), skip_check)
        if eval_type not in (0, "matrix", 1, "iterative"):
            raise ValueError(f"eval_type must be 0, 'matrix', 1 or 'iterative', not {eval_type!r}")
        self.eval_type = "matrix" if eval_type in (0, "matrix") else "iterative"
        self.V = np.zeros(self.S)
        if policy0 is None and overridden(self, ["_bellmanOperator"]):
            self.policy = self._bellmanOperator(np.zeros(self.S))[0]
            return
        policy = np.argmax(self.R, axis=0) if policy0 is None else np.ravel(policy0)
        require(len(policy) == self.S, f"policy0 has {len(policy)} entries, not {self.S}")
        known = (policy >= 0) & (policy < self.A) & (policy % 1 == 0)
        require(known.all(), f"policy0 must hold actions from 0 to {self.A - 1}")
        self.policy = policy.astype(int)

    def _computePpolicyPRpolicy(self) -> tuple[np.ndarray, np.ndarray]:
        """The policy's transitions, as a dense array, and its rewards."""
        P, R = np.empty((self.S, self.S)), np.empty(self.S)
        for action in range(self.A):
            states, matrix = np.flatnonzero(np.equal(self.policy, action)), self.P[action]
            P[states] = matrix.tocsr()[states].toarray() if is_sparse(matrix) else matrix[states]
            R[states] = self.R[action][states]
        return P, R

    def _chain(self) -> tuple[Any, np.ndarray]:
        """The same, but sparse if `P` is and the caller has no say in it."""
        if overridden(self, ["_computePpolicyPRpolicy"]) or not is_sparse(self.P[0]):
            return self._computePpolicyPRpolicy()
        from scipy import sparse

        policy, states = np.asarray(self.policy, int), np.arange(self.S)
        rows = sparse.vstack([sparse.csr_array(self.P[a]) for a in range(self.A)], format="csr")
        return rows[policy * self.S + states], self._rewards()[policy, states]

    def _evalPolicyMatrix(self) -> tuple[np.ndarray, np.ndarray, None]:
        from scipy import sparse

        (P, R), S = self._chain(), self.S
        moves = sparse.diags_array(np.full(S, self.discount, float)) @ P
        if not is_sparse(P):
            self.V = np.linalg.solve(np.eye(S) - moves, R)
            return self.V, R, None
        ending = (1 - moves.sum(axis=1)).clip(0)  # The discount, as a chance of one more state.
        if not ending.max() > 1e-14:
            raise np.linalg.LinAlgError("the policy's equations are singular")
        rows = sparse.hstack([moves, sparse.csr_array(ending[:, None])], format="csr")
        given = np.r_[: S + 1, S], rows.indptr, rows.indices, rows.data, R, [S]
        self.V = fastdp.solve(fastdp.MDP.from_csr(*given), 1, 1e-10).values[:S]
        return self.V, R, None

    def _evalPolicyIterative(
        self, V0: Any = 0, epsilon: float = 0.0001, max_iter: int | None = Default(10_000)
    ) -> tuple[np.ndarray, np.ndarray, int]:
        (P, R), gamma = self._chain(), float(np.max(self.discount))
        limit = cap(max_iter) or (enough_sweeps(gamma) if gamma < 1 else 10_000)
        self.V, done, change = np.full(self.S, np.ravel(V0), float), 0, np.inf
        while done < limit and change * gamma > epsilon * (1 - gamma):
            before, self.V = self.V, R + self.discount * np.ravel(P.dot(self.V))
            done, change = done + 1, abs(self.V - before).max()
        return self.V, R, done

    def _solve_by_operators(self) -> None:
        self._finish(loops.policy_iteration(self, cap(self.max_iter)))

    def _solve(self) -> None:
        limit = cap(self.max_iter)
        by_capped_sweeps = limit and self.discount == 1 and self.eval_type == "iterative"
        if not by_capped_sweeps or sweeps.finite_optimum(self._model, 1e-4):
            return self._iterate(limit)
        self._solve_by_operators()  # The original's sweeps give any policy a finite total.
        sweeps.warn_endless(self.iter)

    def _iterate(self, limit: int | None) -> None:
        controls, policies = self._watching(), [np.asarray(self.policy, int)]
        watch = controls.get("callback")

        def follow(step: Step) -> None:
            policies[:] = policies[-1], step.policy
            if watch:
                watch(step)

        if limit:
            controls["callback"] = follow
        controls["max_iterations"], model = limit, self._endless_model
        if self.eval_type == "matrix":
            result = shared.exact(model, self.discount, policies[0], **controls)
        else:
            result = fastdp.policy_iteration(
                model,
                self.discount,
                tol=1e-4,
                by_sweeps=True,
                in_place=False,
                initial_policy=policies[0],
                **controls,
            )
        self._finish(result)
        if result.status == Status.MAX_ITERATIONS:
            self.policy = policies[0]  # The one that `V` is the value of.


class PolicyIterationModified(PolicyIteration):
    """A backup and up to `max_iter` sweeps of its policy, in turn, until `epsilon` is proved."""

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float,
        epsilon: float = 0.01,
        max_iter: int | None = 10,
        skip_check: bool = False,
    ) -> None:
        inner = 10 if max_iter is None else max_iter
        MDP.__init__(self, transitions, reward, discount, epsilon, inner, skip_check)
        self.eval_type, self.V = "iterative", np.zeros(self.S)
        if self.discount < 1:
            own = self._rewards() if "R" in vars(self) else None
            rewards = (
                (self._borrowed or self._model)._form.rewards if own is None else own[own > -np.inf]
            )
            self.V += rewards.min() / (1 - self.discount)

    def _solve_by_operators(self) -> None:
        def evaluate() -> None:
            self._evalPolicyIterative(self.V, self.epsilon, self.max_iter)

        self._finish(loops.iterate(self, None, evaluate))

    def _solve(self) -> None:
        controls, start = self._watching(), np.asarray(self.V)
        inner = cap(self.max_iter) or int(THOUSAND)
        given = self._endless_model, self.discount, self.epsilon, start, inner, self.thresh
        self._finish(shared.modified(*given, **controls))


class RelativeValueIteration(MDP):
    """Undiscounted sweeps until every state gains alike: the `average_reward` a step."""

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        epsilon: float = 0.01,
        max_iter: int | None = THOUSAND,
        skip_check: bool = False,
    ) -> None:
        # It checks regardless, because a gain needs whole rows.
        MDP.__init__(self, transitions, reward, 1, epsilon, _or_default(max_iter))
        self.V, self.gain = np.zeros(self.S), 0.0
        self.average_reward: float | None = None

    def _has_own_operators(self) -> bool:
        return super()._has_own_operators() or self.discount != 1

    def _solve_by_operators(self) -> None:
        self._finish(loops.relative(self, cap(self.max_iter) or loops.MOST_UNDISCOUNTED))

    def _solve(self) -> None:
        limit = cap(self.max_iter)
        if self._sweep(limit or THOUSAND):
            pass
        elif limit:
            shared.warn_capped(limit)
        else:  # On a periodic chain the sweeps never settle.
            best = fastdp.average_reward(self._model, self.epsilon)
            if not isinstance(best.gain, float):
                raise fastdp.ModelError(
                    f"the best gain differs between states, from {best.gains.min():.9g} to "
                    f"{best.gains.max():.9g}; fastdp.average_reward gives each state's"
                )
            self.average_reward = best.gain
            self._keep(
                best.bias - best.bias[-1] + best.gain, best.policy, THOUSAND + best.iterations
            )
        self.gain = float(self.V[-1])

    def _sweep(self, limit: int) -> bool:
        """The iterates are those of a growing horizon, less a constant. Says if they settled."""
        totals, done = np.asarray(self.V), 0
        longest = max(1, _ENTRIES_A_BLOCK // len((self._borrowed or self._model)._form.probs))
        while True:
            steps = min(max(done, 8), longest, limit - done)
            values, policy = (rows[::-1] for rows in self._horizon(steps, totals))
            gains = values[1:] - values[:-1]
            spans = np.ptp(gains, axis=1)
            settled = spans < self.epsilon
            last = int(settled.argmax()) if settled.any() else steps - 1
            for step in range(last + 1 if self.verbose else 0):
                self._say(done + step + 1, spans[step])
            totals, done = values[last + 1], done + last + 1
            if settled[last] or done == limit:
                self.average_reward = float(gains[last].min())
                self._keep(totals - values[last, -1], policy[last], done)
                return bool(settled[last])


class FiniteHorizon(MDP):
    """Backward induction over `N` steps from the values `h`. `V` is (S, N + 1), `policy` (S, N)."""

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float,
        N: int,
        h: Any = None,
        skip_check: bool = False,
    ) -> None:
        self.N = int(N)
        require(self.N > 0, f"N must be positive, not {N}")
        MDP.__init__(self, transitions, reward, discount, None, None, skip_check)
        del self.iter
        self.V = np.zeros((self.S, self.N + 1), order="F")
        self.policy = np.zeros((self.S, self.N), int)
        self.V[:, -1] = 0 if h is None else h

    def run(self) -> None:
        started = time()
        if self._has_own_operators() or self.policy.shape[1] != self.N:
            loops.horizon(self)
        else:
            self._catch_up()
            values, policy = self._horizon(self.N, self.V[:, self.N])
            self.V, self.policy = values.T, policy.T.astype(int)
        for stage in reversed(range(self.N if self.verbose else 0)):
            print(f"stage: {stage}, policy: {self.policy[:, stage].tolist()}")
        self.time = time() - started


forward(__name__)
