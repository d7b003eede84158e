"""With no exits and γ near 1, values are huge and nearly level, and their level hides the digits
that a proof needs. Taking a constant from every reward takes that level away."""

from dataclasses import replace

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.model.patterns import expanded, reward_limits
from fastdp.solvers.core.bounds import Solution
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.components import by_components
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.optimise import optimise
from fastdp.solvers.routes.refine import refine
from fastdp.solvers.structure.exits import Exits


def level_hides_digits(process: Process, tolerance: Tolerance) -> bool:
    """Whether the rounding of the values that the rewards allow would swamp the tolerance."""
    if process.has_exits or not tuning.FARSIGHTED < process.gamma < 1 or not process.can_expand:
        return False
    lowest, highest = reward_limits(process.tables)
    size = max(highest, -lowest) / (1 - process.gamma)
    return 8 * EPSILON * size / (1 - process.gamma) > tolerance.least(size, size)


def optimise_centred(given: Exits, tolerance: Tolerance) -> Solution:
    """Find the level roughly, and finish without it."""
    process, evaluator = given.process, Evaluator(given.process)
    values, choice, check = optimise(given, Tolerance(relative=tuning.ROUGH_LEVEL), evaluator)
    gain = (1 - process.gamma) * (check.top / 2 + check.bottom / 2)
    if process.tables.scales is not None:  # No scale survives taking a constant away.
        process = replace(process, form=expanded(process.tables)[0])
    level, rest = gain / (1 - process.gamma), process.paying(process.tables.rewards - gain)
    aim = Tolerance(tolerance.least(check.top, check.bottom) * tuning.SPENT)
    rest.checkpoint, exits, q_bounds = None, Exits(rest), rest.action_elimination()
    values -= level
    check = rest.improve(values, choice, 0.0, q_bounds=q_bounds)
    check = refine(exits, values, choice, check, aim, evaluator, q_bounds)
    values += level
    # A pass allows each reward far more rounding than the shift has added.
    bound = exits.bound(check.policy_residual, check) + 4 * EPSILON * (abs(level) + check.size)
    proof, least = tolerance.judge_radii(values, np.full(len(values), bound)), np.abs(values).min()
    if proof.within or bound <= tuning.SHARED_DIGITS * least:
        return Solution(values, choice, proof, bound)
    return by_components(given, tolerance, values * (bound < least), sweep=False)
