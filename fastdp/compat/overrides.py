"""Solving by a caller's own operators, where a subclass or a patch has replaced a tool's."""

from collections.abc import Callable, Iterable
from hashlib import blake2b

import numpy as np

from fastdp.compat.shared import Outcome


def overridden(solver: object, names: Iterable[str], home: str = "fastdp.compat.") -> bool:
    """Whether any of these methods is other than the one written in the package `home`."""
    for name in names:
        method = getattr(solver, name)
        # A wrapper can copy a function's name and module, but not its globals.
        module = getattr(method, "__globals__", {}).get("__name__", "")
        is_stock = module.startswith(home) and method.__name__ == name
        if not is_stock or getattr(method, "__self__", solver) is not solver:
            return True
    return False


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


def policy_iteration(
    evaluate: Callable[[np.ndarray], np.ndarray],
    greedy: Callable[[np.ndarray], np.ndarray],
    policy: np.ndarray,
    limit: int | None,
) -> Outcome:
    """Policy iteration by operators that may minimise, or not improve at all.

    It ends when the policy holds or only ties change. A cycle ends it as a cap does.
    """
    seen, before = set(), None
    while True:
        seen.add(_digest(policy))
        values = evaluate(policy)
        better = greedy(values)
        only_ties = before is not None and np.allclose(
            values, before, rtol=1e-12, atol=1e-15 * abs(values).max()
        )
        if only_ties or np.array_equal(better, policy):
            return Outcome(values, policy, len(seen), False)
        if len(seen) == limit or _digest(better) in seen:
            return Outcome(values, better, len(seen), True)
        policy, before = np.array(better), np.array(values)


def _digest(policy: np.ndarray) -> bytes:
    return blake2b(np.asarray(policy, float).tobytes()).digest()
