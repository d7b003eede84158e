"""pymdptoolbox's loops, a step at a time, for a solver whose operators are not the stock ones.

Each keeps `V`, `policy` and `iter` up as it goes, because those operators read them.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from fastdp import Step
from fastdp.compat import overrides
from fastdp.compat.shared import Outcome, enough_sweeps
from fastdp.compat.sweeps import warn_endless

MOST_UNDISCOUNTED = 100_000  # Sweeps. Nothing says when an unknown operator will settle.


def iterate(solver: Any, limit: int | None, evaluate: Callable[[], object] | None) -> Outcome:
    """Back up, and `evaluate`, until the span of the change is below the threshold.

    Then extrapolate. That is sound only if the operator passes a constant through, discounted,
    as most do; so backups go on until the change itself is as small, which usually takes one.
    """
    gamma, extrapolated = float(np.max(solver.discount)), False
    limit = limit or (enough_sweeps(gamma) if gamma < 1 else MOST_UNDISCOUNTED)
    for done in count(1):
        solver.iter, before = solver.iter + 1, np.array(solver.V, float)
        solver.policy, solver.V = map(np.asarray, solver._bellmanOperator())
        moved = before != solver.V  # A state may hold -inf.
        change = np.subtract(solver.V, before, out=np.zeros(before.shape), where=moved)
        low, high = change.min(), change.max()
        level, settled = high - low < solver.thresh, max(high, -low) < solver.thresh
        solver._watch(Step(done, done, max(high, -low), solver.V, solver.policy, 0.0), before)
        if level and not settled and gamma >= 1:
            warn_endless(done)
            settled = True
        if settled or done == limit:
            break
        if level and not extrapolated:
            solver.V, extrapolated = solver.V + gamma / (1 - gamma) * (low + high) / 2, True
        elif evaluate and not extrapolated:
            evaluate()
    return Outcome(solver.V, solver.policy, done, not settled)


def policy_iteration(solver: Any, limit: int | None) -> Outcome:
    iterations = count(1)

    def evaluate(policy: np.ndarray) -> np.ndarray:
        solver.iter, solver.policy = solver.iter + 1, policy
        if solver.eval_type == "matrix":
            solver._evalPolicyMatrix()
        else:
            solver._evalPolicyIterative()
        return np.asarray(solver.V)

    def greedy(values: np.ndarray) -> np.ndarray:
        (policy, ahead), done = map(np.asarray, solver._bellmanOperator()), next(iterations)
        solver._watch(Step(done, done, abs(ahead - values).max(), values, policy, 0.0))
        return policy

    outcome = overrides.policy_iteration(evaluate, greedy, np.asarray(solver.policy), limit)
    return outcome._replace(policy=solver.policy)


def relative(solver: Any, limit: int) -> Outcome:
    for done in range(1, limit + 1):
        solver.iter += 1
        solver.policy, ahead = map(np.asarray, solver._bellmanOperator())
        gains = ahead - solver.V
        solver.V, solver.average_reward = ahead - solver.gain, float(gains.min())
        solver.gain = float(solver.V[-1])
        solver._say(done, np.ptp(gains))
        if settled := np.ptp(gains) < solver.epsilon:
            break
    return Outcome(solver.V, solver.policy, done, not settled)


def horizon(solver: Any) -> None:
    for stage in reversed(range(solver.N)):
        policy, values = solver._bellmanOperator(solver.V[:, stage + 1])
        solver.policy[:, stage], solver.V[:, stage] = policy, values
