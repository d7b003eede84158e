"""What a walk must pay for its length. Its value then limits that length, and so its error."""

from typing import NamedTuple

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.model.patterns import reward_limits
from fastdp.solvers.core.process import Process


class StepCost(NamedTuple):
    """With exiting charged `charge`, every policy pays at least `cost` for each expected move."""

    cost: float
    charge: float


def mean_step_cost(process: Process, terminal_reward: float) -> StepCost:
    """At γ = 1, the least that the next few moves can cost on average, from any state."""
    memory.require(16 * process.n_states, "averaging the costs")
    tables = process.tables
    usual, dearest = float(np.abs(tables.rewards).mean()), max(map(abs, reward_limits(tables)))
    if tables.scales is not None:
        usual *= float(tables.scales.mean(where=process.live))
    charge, best = terminal_reward + usual, 0.0
    values = np.where(process.live, 0.0, -charge)
    spare = values.copy()
    for moves in range(1, tuning.AVERAGED_MOVES + 1):
        process.sweep(values, spare)
        values, spare = spare, values
        rounding = (process.width + 8) * EPSILON * (moves * dearest + abs(charge))
        best = max(best, -values.max(where=process.live, initial=-np.inf) / moves - rounding)
        if best * tuning.ONE_SCALE >= usual:
            break
    return StepCost(float(best), charge)
