"""How close a wavefront must come, and how long it may go on before policy iteration is quicker."""

from math import sqrt

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.wavefront import Pace
from fastdp.kernels.window import BACKUPS, CHASED, HEAD, TAIL
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.structure.exits import Exits


def cheap_move(exits: Exits) -> float:
    """The size of the step cost, unless that is next to nothing beside other moves' costs."""
    dearest = abs(exits.worst_move) if exits.worst_move < np.inf else 0.0
    return max(abs(exits.step_cost), exits.mean_cost, dearest / tuning.STEEPEST**2)


def is_fined(exits: Exits, fall: float) -> bool:
    """Whether one move or exit can cost more than a whole walk, which costs `fall`."""
    return exits.terminal_reward - exits.worst_reward > fall


def pace_for(
    exits: Exits, tolerance: Tolerance, depth: float, slope: float, damping: float
) -> Pace:
    """For a front that goes `depth` layers, and loses about `slope` in each."""
    top, fall = exits.terminal_reward - exits.step_cost, depth * slope
    settled, blur = tolerance.residual_for(exits, top, top - fall) / 2, 0.0
    if is_fined(exits, fall):  # Its rewards round coarsely, and its proof adds up the residuals.
        settled, blur = settled / 4, 4 * EPSILON
    return Pace(float(settled), blur, damping, float(tuning.LEAP * slope))


def measured_slope(exits: Exits, latest: np.ndarray, layers: int) -> float:
    """From the `latest` values of a front that has gone this many `layers`."""
    step = cheap_move(exits)
    if not len(latest):
        return tuning.FIRST_SLOPE * step
    # The best of them, since the others may be risking a fine.
    slope = tuning.STEEPENING * (exits.terminal_reward - latest.max()) / layers
    return min(max(step, slope), tuning.STEEPEST * step)


def allowed_backups(cursor: np.ndarray, count: int, steps: float) -> int:
    """How many to go on for before asking again, with a window that is `steps` deep."""
    least, most = tuning.ALLOWANCE
    allowance = min(max(tuning.ALLOWANCE_A_SIDE * sqrt(count), least), most)
    if steps * (count - cursor[TAIL]) > allowance * count:  # A state is swept once in each step.
        return 0
    spent = cursor[BACKUPS] + tuning.CHASING * cursor[CHASED]
    granted = allowance * min(cursor[HEAD] + tuning.ADVANCE * count, count)
    # The first calls are short, so that the slope is soon measured.
    call = min(4 * cursor[BACKUPS] + count // 8 + tuning.TINY, tuning.HURRIED_LAYERS * count)
    return int(min(granted - spent, call))
