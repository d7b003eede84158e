"""Wall time and sweep counts for every method across maze sizes: `pytest bench`.

The counts are in each benchmark's `extra_info`, which `--benchmark-json FILE` saves.
"""

from functools import partial

import numpy as np
import pytest

import fastdp

GAMMA = 0.999  # Below 1, so that the textbook's sweeps can evaluate any starting policy.
METHODS = {
    "solve": fastdp.solve,
    "value-iteration": fastdp.value_iteration,
    "synchronous-value-iteration": partial(fastdp.value_iteration, in_place=False),
    "policy-iteration": fastdp.policy_iteration,
    "policy-iteration-by-sweeps": partial(fastdp.policy_iteration, by_sweeps=True),
    "truncated-policy-iteration": partial(fastdp.policy_iteration, eval_sweeps=20),
    "evaluation": fastdp.evaluate_policy,
    "evaluation-by-sweeps": partial(fastdp.evaluate_policy, by_sweeps=True),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [11, 21, 41, 61])
def test_method(benchmark, size, method):
    maze = fastdp.Maze.generate(size, size, seed=0)
    best = fastdp.solve(maze.to_mdp(slip=0.2), GAMMA)
    given = {"policy": best.policy} if method.startswith("evaluation") else {}

    def fresh_model():
        return (maze.to_mdp(slip=0.2),), {"gamma": GAMMA, **given}

    benchmark.group = f"{size}x{size} maze"
    result = benchmark.pedantic(METHODS[method], setup=fresh_model, rounds=3, warmup_rounds=1)
    benchmark.extra_info.update(
        states=len(result.values),
        iterations=int(result.iterations),
        sweeps=float(result.sweeps),
        error_bound=float(result.error_bound),
    )
    assert result.converged
    slack = result.error_bound + best.error_bound + best.policy_bound
    assert np.abs(result.values - best.values).max() <= slack
