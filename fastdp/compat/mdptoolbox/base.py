"""What pymdptoolbox's solver classes have in common."""

from functools import cached_property
from time import time
from typing import Any

import numpy as np

import fastdp
from fastdp import Result, Step, q_values
from fastdp.compat.borrowed import Borrowed
from fastdp.compat.mdptoolbox import util
from fastdp.compat.mdptoolbox.error import require
from fastdp.compat.overrides import overridden
from fastdp.compat.shared import Outcome, threshold, useful_policy, warn_capped
from fastdp.model.matrices import is_sparse
from fastdp.solvers.textbook.controls import Controls

_READERS = (
    "_computeTransition",
    "_computeReward",
    "_computeVectorReward",
    "_computeArrayReward",
    "_computeMatrixReward",
)


class MDP:
    """A model and its settings. `run` fills `V`, `policy`, `iter` and `time`.

    The methods in camel case are pymdptoolbox's, for subclasses to call or override.
    """

    _operators: tuple[str, ...] = ("_bellmanOperator",)  # What the original's `run` calls.
    _borrowed: Borrowed | None = None
    _read_from: util.Fingerprint | None = None  # Knows `P` as it was last copied.

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        discount: float | None,
        epsilon: float | None,
        max_iter: int | None,
        skip_check: bool = False,
    ) -> None:
        if discount is not None:
            self.discount = float(discount)
            require(0 < self.discount <= 1, f"the discount must be in (0, 1], not {discount}")
        if max_iter is not None:
            self.max_iter = max_iter if isinstance(max_iter, int) else int(max_iter)
            require(self.max_iter > 0, f"max_iter must be positive, not {max_iter}")
        if epsilon is not None:
            self.epsilon = float(epsilon)
            require(self.epsilon > 0, f"epsilon must be positive, not {epsilon}")
        matrices, own_readers = util.by_action(transitions, "P"), overridden(self, _READERS)
        if not (skip_check and (own_readers or overridden(self, self._operators))):
            self._read(matrices, util.by_action(reward, "R"), skip_check)
        self.S, self.A = np.shape(matrices[0])[0], len(matrices)
        self.P = self._computeTransition(transitions)
        if own_readers or not (self._read_from or self._borrowed) or self._redefines_rewards():
            self.R = self._computeReward(reward, transitions)
        self.verbose = False
        self.iter = 0
        self.time: Any = None
        self.V: Any = None
        self.policy: Any = None

    def _read(self, transitions: Any, reward: Any, may_leak: bool) -> None:
        self._borrowed, self._read_from = util.borrowed(transitions, reward), None
        vars(self).pop("_model", None)
        vars(self).pop("_read_rewards", None)
        if self._borrowed is None:
            self._model = util.model(transitions, reward, may_leak)
        if self._borrowed and type(transitions) is np.ndarray and transitions.flags.c_contiguous:
            self._lent = transitions
        else:
            self._read_from = util.Fingerprint(transitions)

    def _catch_up(self) -> None:
        """Read `P` and `R` again if either may have been assigned or edited."""
        matrices: Any = [self.P[action] for action in range(self.A)]
        if self._read_from is None:
            same = False
            if self._borrowed and util.are_views(matrices, self._lent):
                matrices = self._lent
        else:
            same = self._read_from.matches(matrices)
        if same and ("R" in vars(self) or self._redefines_rewards()):
            same = np.array_equal(self._rewards(), self._read_rewards)
        if not same:
            self._read(matrices, self._rewards().T, may_leak=True)

    def _redefines_rewards(self) -> bool:
        return type(self).R is not MDP.R

    def _rewards(self) -> np.ndarray:
        rewards = np.empty((self.A, self.S))
        for action in range(self.A):
            rewards[action] = self.R[action]
        return rewards

    @cached_property
    def _read_rewards(self) -> np.ndarray:
        if self._borrowed:
            return self._borrowed._form.rewards.reshape(self._borrowed.n_states, -1).T
        rewards = np.full((max(len(self.P), self._model.n_actions), self._model.n_states), -np.inf)
        rewards[: self._model.n_actions] = q_values(self._model, np.zeros(rewards.shape[1]), 0.0).T
        return rewards

    @cached_property
    def _model(self) -> fastdp.MDP:
        assert self._borrowed
        return fastdp.MDP(self._borrowed._tables, self._borrowed._actions, self._borrowed.n_states)

    @cached_property
    def R(self) -> tuple[np.ndarray, ...]:
        """The expected reward in each state, for each action."""
        return tuple(self._read_rewards.copy())

    @property
    def thresh(self) -> float:
        """The change at which to stop. Unless assigned, it follows `epsilon` and the discount."""
        if "thresh" in vars(self):
            return vars(self)["thresh"]
        return threshold(self.epsilon, float(np.max(self.discount)))

    @thresh.setter
    def thresh(self, thresh: float) -> None:
        vars(self)["thresh"] = thresh

    def __repr__(self) -> str:
        return "\n".join(["P: ", *map(repr, self.P), "", "R: ", *map(repr, self.R), ""])

    def setSilent(self) -> None:
        self.verbose = False

    def setVerbose(self) -> None:
        self.verbose = True

    def _computeTransition(self, transition: Any) -> tuple[Any, ...]:
        matrices = (transition[action] for action in range(self.A))
        return tuple(m if hasattr(m, "shape") else np.asarray(m) for m in matrices)

    def _computeReward(self, reward: Any, transition: Any) -> tuple[np.ndarray, ...]:
        reward = reward.toarray() if is_sparse(reward) else util.by_action(reward, "R")
        if util.is_by_transition(reward):
            return tuple(self._computeMatrixReward(reward[a], transition[a]) for a in range(self.A))
        if np.ndim(reward) == 2:
            return self._computeArrayReward(reward)
        return self._computeVectorReward(reward)

    def _computeVectorReward(self, reward: Any) -> tuple[np.ndarray, ...]:
        return (np.array(reward).reshape(self.S),) * self.A

    def _computeArrayReward(self, reward: Any) -> tuple[np.ndarray, ...]:
        return tuple(np.array(reward).T)

    def _computeMatrixReward(self, reward: Any, transition: Any) -> np.ndarray:
        return util.mean_rewards(transition, reward)

    def _bellmanOperator(self, V: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The greedy policy and the backup, from `P` and `R` as they are now."""
        q = self._look_ahead(np.ravel(self.V if V is None else V))
        return q.argmax(axis=0), q.max(axis=0)

    def _greedy(self, values: np.ndarray) -> np.ndarray:
        """The policy of `_bellmanOperator`, during a solve. BLAS would leave threads spinning."""
        if self._has_own_operators() or not self._borrowed:
            return self._bellmanOperator(values)[0]
        return fastdp.greedy_policy(self._borrowed, values, self.discount).astype(int)

    def _look_ahead(self, values: np.ndarray) -> np.ndarray:
        require(len(values) == self.S, f"V has {len(values)} entries, not {self.S}")
        q = np.empty((self.A, self.S))
        for action in range(self.A):
            q[action] = self.R[action] + self.discount * np.ravel(self.P[action].dot(values))
        return q

    def _startRun(self) -> None:
        self.time = time()

    def _endRun(self) -> None:
        self.V, self.policy = (tuple(np.ravel(x).tolist()) for x in (self.V, self.policy))
        self.time = time() - self.time

    def run(self) -> Any:
        self._startRun()
        self._earlier = self.iter
        if self._has_own_operators():
            self.V = np.asarray(self.V, float)
            self._solve_by_operators()
        else:
            self._catch_up()
            self._solve()
        self._endRun()

    def _has_own_operators(self) -> bool:
        """Only the operators can apply a discount above 1, or one for each state."""
        usual = np.ndim(self.discount) == 0 and 0 <= self.discount <= 1
        return not usual or overridden(self, self._operators)

    def _solve(self) -> None:
        raise NotImplementedError("MDP is only a base: use a solver class, or define run()")

    def _solve_by_operators(self) -> None:
        MDP._solve(self)

    def _horizon(self, steps: int, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model = self._borrowed if self._borrowed and np.isfinite(last).all() else self._model
        plan = fastdp.finite_horizon(model, steps, self.discount, terminal_values=last)
        return plan.values, plan.policy

    @property
    def _endless_model(self) -> fastdp.MDP:
        """At γ = 1 the graph is searched, which takes a copy."""
        serves = self.discount < 1 and np.isfinite(self.V).all()
        return self._borrowed if self._borrowed and serves else self._model

    def _watching(self) -> Controls:
        return {"callback": self._watch} if self.verbose else {}

    def _watch(self, step: Step, before: np.ndarray | None = None) -> None:
        """See an iteration. If the values `before` it are given, its policy is greedy for those."""
        self._say(step.iteration, step.residual)

    def _say(self, iteration: int, change: float) -> None:
        if self.verbose:
            print(f"iteration {iteration}: change {change:.6g}")

    def _keep(self, values: np.ndarray, policy: np.ndarray, iterations: int) -> None:
        self.V, self.policy, self.iter = values, policy, self._earlier + iterations

    def _finish(self, result: Result | Outcome) -> None:
        if isinstance(result, Outcome):
            self._keep(*result[:3])
            if result.capped:
                warn_capped(result.iterations)
            return
        self._keep(result.values, useful_policy(result), result.iterations)
        if self.verbose:
            print(
                f"stopped ({result.status}), with the error proved within {result.error_bound:.3g}"
            )
