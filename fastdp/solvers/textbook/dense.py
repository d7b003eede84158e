"""The textbook methods by BLAS, on the caller's own dense array.

Where most transitions are possible, copying the array into a model costs twenty backups, and each
backup there costs four of these. The stopping rules are the textbook's, and prove nothing more.
"""

import math
from collections.abc import Callable
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fastdp.kernels.build import SUM_TOLERANCE
from fastdp.solvers.textbook.controls import Step

_THIN = 0.1  # With fewer nonzeros than this share, sparse sweeps win.
_TINY = 20_000  # Entries. Below this, either way takes the time of a few Python calls.
_SAMPLED_ROWS = 32

Watch = Callable[[Step], object] | None


class Outcome(NamedTuple):
    values: np.ndarray
    policy: np.ndarray
    iterations: int
    capped: bool


def is_thin(array: np.ndarray) -> bool:
    """Whether an array of transitions is large and, by a sample of its rows, mostly zeros."""
    if array.size < _TINY:
        return False
    rows = np.linspace(0, array.size // array.shape[-1] - 1, _SAMPLED_ROWS).astype(int)
    sample = array[np.unravel_index(rows, array.shape[:-1])]
    return bool(np.count_nonzero(sample) < _THIN * sample.size)


def enough_sweeps(gamma: float) -> int:
    """These shrink any error by e⁻¹⁰⁰, so what is left is rounding."""
    return math.ceil(100 / (1 - gamma))


def howard(
    evaluate: Callable[[np.ndarray], np.ndarray],
    greedy: Callable[[np.ndarray], np.ndarray],
    policy: np.ndarray,
    limit: int | None,
) -> Outcome:
    """Policy iteration, which ends when the policy holds or only ties are changing."""
    before, iterations = np.full(len(policy), -np.inf), 0
    while True:
        values, iterations = evaluate(policy), iterations + 1
        better = greedy(values)
        if np.array_equal(better, policy) or not (values - before).sum() > 0:
            return Outcome(values, policy, iterations, False)
        if iterations == limit:
            return Outcome(values, better, iterations, True)
        policy, before = better, values


def _row_sums(P: np.ndarray) -> np.ndarray:
    return (P.reshape(-1, P.shape[2]) @ np.ones(P.shape[2])).reshape(P.shape[:2])


class Dense:
    """Transitions (A, S, S), which are not copied, and expected rewards (A, S)."""

    def __init__(self, P: np.ndarray, rewards: np.ndarray, sums: np.ndarray) -> None:
        self.P, self.rewards, self._sums = P, rewards, sums
        self._states = np.arange(P.shape[1])

    @classmethod
    def of(cls, P: Any, R: Any) -> Dense | None:
        """None unless the arrays are full and plainly valid. `MDP.from_arrays` takes the rest."""
        if isinstance(P, list | tuple) and all(type(matrix) is np.ndarray for matrix in P):
            if len({matrix.shape for matrix in P}) != 1 or P[0].ndim != 2 or is_thin(P[0]):
                return None
            P = np.array(P)
        if not (type(P) is type(R) is np.ndarray and P.dtype == float and R.dtype.kind in "fiu"):
            return None
        if P.ndim != 3 or P.shape[1] != P.shape[2] or P.size < _TINY or is_thin(P):
            return None
        n_actions, n_states, _ = P.shape
        if R.shape not in ((n_states,), (n_states, n_actions), P.shape):
            return None
        P = np.ascontiguousarray(P)
        with np.errstate(all="ignore"):
            sums = _row_sums(P)
            rewards = np.vecdot(P, R) / sums if R.ndim == 3 else R.T + np.zeros(sums.shape)
        valid = abs(sums - 1).max() <= SUM_TOLERANCE and abs(rewards).max() < 1e280 and P.min() >= 0
        return cls(P, rewards, sums) if valid else None

    def matches(self, matrices: list) -> bool:
        """Whether these are views of its own array, whose rows sum to what they did."""
        places = (
            [getattr(m, "__array_interface__", None) for m in each] for each in (matrices, self.P)
        )
        return next(places) == next(places) and np.array_equal(_row_sums(self.P), self._sums)

    def backup(self, values: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        means = values[0]  # A level start needs no pass.
        if (values != means).any():
            means = (self.P.reshape(-1, len(values)) @ values).reshape(
                self._sums.shape
            ) / self._sums
        q = self.rewards + gamma * means
        return q.max(axis=0), q.argmax(axis=0)

    def _chain(self, policy: np.ndarray, gamma: float) -> tuple[np.ndarray, ...]:
        """A policy's rows, what to scale each by, and its rewards."""
        own = policy, self._states
        return self.P[own], gamma / self._sums[own], self.rewards[own]

    def horizon(self, steps: int, gamma: float, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, policy = np.empty((steps + 1, len(last))), np.empty((steps, len(last)), int)
        values[steps] = last
        for step in reversed(range(steps)):
            values[step], policy[step] = self.backup(values[step + 1], gamma)
        return values, policy

    def policy_iteration(
        self, gamma: float, policy: np.ndarray, limit: int | None, watch: Watch
    ) -> Outcome:
        started, iterations = perf_counter(), count(1)

        def evaluate(policy: np.ndarray) -> np.ndarray:
            matrix, scale, rewards = self._chain(policy, gamma)
            matrix *= -scale[:, None]
            matrix[self._states, self._states] += 1
            return np.linalg.solve(matrix, rewards)

        def greedy(values: np.ndarray) -> np.ndarray:
            ahead, policy = self.backup(values, gamma)
            if watch:
                done, change = next(iterations), abs(ahead - values).max()
                watch(Step(done, done, change, values, policy, perf_counter() - started))
            return policy

        return howard(evaluate, greedy, policy, limit)

    def iterate(
        self,
        gamma: float,
        values: np.ndarray,
        span: float,
        sweeps: int,
        limit: int | None,
        watch: Watch,
    ) -> Outcome:
        """Back up until the changes differ by less than `span`, then extrapolate. Up to `sweeps`
        of the greedy policy follow each backup."""
        started, iterations = perf_counter(), 0
        ahead, policy = self.backup(values, gamma)
        while True:
            change, values, iterations = ahead - values, ahead, iterations + 1
            low, high = change.min(), change.max()
            settled = high - low < span
            last = settled or iterations == (limit or enough_sweeps(gamma))
            if sweeps and not last:
                values = self._follow(policy, gamma, values, sweeps, span)
            if watch or not last:
                ahead, greedy = self.backup(values, gamma)
                policy = policy if last else greedy
            if watch:
                seconds = perf_counter() - started
                watch(Step(iterations, iterations, max(high, -low), values, greedy, seconds))
            if last:
                if settled:
                    stays = self.P.diagonal(axis1=1, axis2=2) == self._sums
                    absorbing = (stays & (self.rewards == 0)).all(axis=0)
                    values = np.where(
                        absorbing, 0.0, values + gamma / (1 - gamma) * (low + high) / 2
                    )
                return Outcome(values, policy, iterations, not settled)

    def _follow(
        self, policy: np.ndarray, gamma: float, values: np.ndarray, sweeps: int, theta: float
    ) -> np.ndarray:
        matrix, scale, rewards = self._chain(policy, gamma)
        for _ in range(sweeps):
            before, values = values, rewards + scale * (matrix @ values)
            if abs(values - before).max() < theta:
                break
        return values
