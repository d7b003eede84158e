"""hiive's solver classes: pymdptoolbox's, with `gamma` for the discount and with `run_stats`."""

from time import time
from typing import Any

import numpy as np

from fastdp import Step
from fastdp.compat.forwarding import forward
from fastdp.compat.mdptoolbox import mdp as plain
from fastdp.compat.mdptoolbox.mdp import TEN, THOUSAND
from fastdp.solvers.textbook.controls import Controls

__all__ = list(vars(plain)["__all__"])

_BATCH = 100  # Records behind each entry of `error_mean` and `v_mean`.


class MDP(plain.MDP):
    run_stats: list[dict[str, Any]] | None = None

    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float | None,
        epsilon: float | None,
        max_iter: int | None,
        skip_check: bool = False,
    ) -> None:
        plain.MDP.__init__(self, transitions, reward, gamma, epsilon, max_iter, skip_check)

    def _prepare(self, frequency: int | None, default: int) -> None:
        self.run_stat_frequency = max(1, default) if frequency is None else frequency
        self.error_mean: list[np.floating] = []
        self.v_mean: list[np.ndarray] = []
        self.p_cumulative: list[tuple[int, np.ndarray]] = []

    @property
    def gamma(self) -> float:
        return self.discount

    @gamma.setter
    def gamma(self, gamma: float) -> None:
        self.discount = gamma


class _Recording(MDP):
    """A solver whose `run` returns a record of every `run_stat_frequency`-th iteration."""

    def run(self) -> list[dict[str, Any]]:
        self.p_cumulative = []
        self._records: list[dict[str, Any]] = []
        self._taken: list[tuple[dict[str, Any], float, float]] = []  # With error and mean value.
        self._values, self._followed = np.asarray(self.V), self.policy
        super().run()
        batches = [self._taken[at : at + _BATCH] for at in range(0, len(self._taken), _BATCH)]
        self.error_mean = [np.mean([error for _, error, _ in batch]) for batch in batches]
        self.v_mean = [np.array([mean for *_, mean in batch]) for batch in batches]
        self.run_stats = [record for record, *_ in self._taken] or self._records
        return self.run_stats

    def _takes(self, iteration: int) -> bool:
        return iteration % self.run_stat_frequency == 0 or iteration == self.max_iter

    def _watching(self) -> Controls:
        return {"callback": self._watch}

    def _error(self, step: Step) -> float:
        return step.residual

    def _build_run_stat(
        self, i: int, s: Any, a: Any, r: float, p: np.ndarray, v: np.ndarray, error: float
    ) -> dict[str, Any]:
        return {
            "State": s,
            "Action": a,
            "Reward": r,
            "Error": error,
            "Time": time() - self.time,
            "Max V": v.max(),
            "Mean V": v.sum() / self.S,
            "Iteration": i,
        }

    def _watch(self, step: Step, before: np.ndarray | None = None) -> None:
        # An iteration follows the policy that was greedy after the one before.
        if before is not None:
            self._values, self._followed = before, step.policy
        elif self._followed is None:
            self._followed = self._greedy(self._values)
        self._keep(step.values, self._followed, step.iteration)
        error, seen = self._error(step), self.p_cumulative
        policy = step.policy if isinstance(self, plain.PolicyIteration) else self._followed
        record = self._build_run_stat(
            i=self.iter, s=None, a=None, r=step.values.max(), p=policy, v=step.values, error=error
        )
        self._records.append(record)
        if self._takes(self.iter):
            self._taken.append((record, error, step.values.sum() / self.S))
            if not seen or (seen[-1][1] != self._followed).any():
                seen.append((self.iter, np.array(self._followed, int)))
        self._values, self._followed = step.values, step.policy
        self._say(step.iteration, error)


class _Unrecorded:
    """hiive derives these from its recording solvers, but they keep no records."""

    run, _watching, _watch = plain.MDP.run, plain.MDP._watching, plain.MDP._watch


class ValueIteration(_Recording, plain.ValueIteration):
    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float,
        epsilon: float = 0.01,
        max_iter: int | None = THOUSAND,
        initial_value: Any = 0,
        skip_check: bool = False,
        run_stat_frequency: int | None = None,
    ) -> None:
        given = transitions, reward, gamma, epsilon, max_iter, initial_value, skip_check
        plain.ValueIteration.__init__(self, *given)
        self._prepare(run_stat_frequency, self.max_iter // 10_000 if self.gamma == 1 else 1)

    def _error(self, step: Step) -> float:
        if step.values.min() > -np.inf:
            change = step.values - self._values
        else:  # States that pay for ever hold -inf.
            finite = step.values > -np.inf
            change = np.subtract(step.values, self._values, np.zeros(self.S), where=finite)
        return change.max() - change.min()


class PolicyIteration(_Recording, plain.PolicyIteration):
    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float,
        policy0: Any = None,
        max_iter: int | None = THOUSAND,
        eval_type: int | str = 0,
        skip_check: bool = False,
        run_stat_frequency: int | None = None,
    ) -> None:
        given = transitions, reward, gamma, policy0, max_iter, eval_type, skip_check
        plain.PolicyIteration.__init__(self, *given)
        self._prepare(run_stat_frequency, self.max_iter // 10_000)


class ValueIterationGS(_Unrecorded, ValueIteration, plain.ValueIterationGS):
    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float,
        epsilon: float = 0.01,
        max_iter: int | None = TEN,
        initial_value: Any = 0,
        skip_check: bool = False,
    ) -> None:
        given = transitions, reward, gamma, epsilon, max_iter, initial_value, skip_check
        plain.ValueIterationGS.__init__(self, *given)


class PolicyIterationModified(_Unrecorded, PolicyIteration, plain.PolicyIterationModified):
    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float,
        epsilon: float = 0.01,
        max_iter: int | None = 10,
        skip_check: bool = False,
    ) -> None:
        given = transitions, reward, gamma, epsilon, max_iter, skip_check
        plain.PolicyIterationModified.__init__(self, *given)
        self._prepare(None, 1)


class RelativeValueIteration(plain.RelativeValueIteration, MDP):
    pass


class FiniteHorizon(MDP, plain.FiniteHorizon):
    def __init__(
        self,
        transitions: Any,
        reward: Any,
        gamma: float,
        N: int,
        h: Any = None,
        skip_check: bool = False,
    ) -> None:
        plain.FiniteHorizon.__init__(self, transitions, reward, gamma, N, h, skip_check)


forward(__name__)
