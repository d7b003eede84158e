"""The chance of reaching a target, and the total reward until then, as model checkers ask them.

Graph searches first find the states whose answer is 0, 1 or infinite. The rest is a total reward.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from fastdp import tuning
from fastdp.model import MDP
from fastdp.model.patterns import paid_rewards
from fastdp.solvers.core.arguments import process_of, tolerance_of
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.problem import Problem
from fastdp.solvers.result import Question, Result
from fastdp.solvers.structure import qualitative
from fastdp.solvers.structure.pruning import RowGraph

States = Hashable | Iterable[Hashable] | np.ndarray


def reach_probability(
    mdp: MDP,
    target: States,
    avoid: States | None = None,
    minimize: bool = False,
    rtol: float = 1e-6,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """The highest chance, or with `minimize` the lowest, of reaching `target` before `avoid`.

    Each is a label, a boolean mask, a state or a list of states. A target holds 1, even if it is
    to be avoided too. Chances of 0 and 1 are exact, and the others are proved to `rtol` of
    themselves. The model's rewards and direction play no part.
    """
    given = process_of(mdp, 1.0, threads, progress, rewarded=False)
    tolerance, goals = tolerance_of(tuning.NEGLIGIBLE, rtol), _mask(mdp, "target", target)
    stopped = goals if avoid is None else goals | _mask(mdp, "avoid", avoid)
    unpaid = replace(given, form=mdp._toward(goals).unpaid()).among(given.live & ~stopped)
    reductions, values = qualitative.for_chances(RowGraph(unpaid), goals, bool(minimize))
    question = Question(bool(minimize), 0.0, stopped[: mdp.n_states])
    return Problem(
        "reach_probability", mdp, given, tolerance, question=question, reducer=lambda *_: reductions
    ).solved(exit_values=values)


def reach_reward(
    mdp: MDP,
    target: States,
    rtol: float = 1e-6,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """The best expected total until `target`, in the model's own direction, proved to `rtol`.

    `target` is a label, a boolean mask, a state or a list of states. A policy that may miss it
    counts as inf, or as -inf if the model's rewards or costs are negative and none is positive.
    """
    given, goals = process_of(mdp, 1.0, threads, progress), _mask(mdp, "target", target)
    traps, rewards = ~(given.live | goals), paid_rewards(given.tables)
    given = replace(given, form=mdp._toward(goals)).among(given.live & ~goals)
    positive, negative = rewards.max(initial=0) > 0, rewards.min(initial=0) < 0
    positive, negative = (negative, positive) if mdp.minimize else (positive, negative)
    missing = -np.inf if negative and not positive else np.inf
    question, shunned = (
        Question(mdp.minimize, missing, goals[: mdp.n_states]),
        mdp._sign * missing < 0,
    )
    reducer = partial(qualitative.without_missing if shunned else qualitative.with_missing, traps)
    tolerance = tolerance_of(tuning.NEGLIGIBLE, rtol)
    return Problem(
        "reach_reward", mdp, given, tolerance, question=question, reducer=reducer
    ).solved()


def _mask(mdp: MDP, name: str, states: States) -> np.ndarray:
    """A mask over the states that kernels see, which may be one more than the caller's."""
    mask = np.zeros(mdp._tables.n_states, bool)
    mask[: mdp.n_states] = mdp._mask(states, name)
    return mask
