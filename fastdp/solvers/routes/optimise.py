"""Solving a model whole: propose values by its structure, check them, and refine."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.policies import choose_best_paid
from fastdp.solvers.core.action_elimination import ActionElimination
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.proposals import propose
from fastdp.solvers.routes.quick import quick_check
from fastdp.solvers.routes.refine import mixes_at_once, refine
from fastdp.solvers.routes.search import search
from fastdp.solvers.routes.wavefront import Wavefront
from fastdp.solvers.structure.exits import Exits

Optimum = tuple[np.ndarray, np.ndarray, Check]  # Values, choice, and their check.


class Start(NamedTuple):
    """Values to refine, and the first pass over them."""

    values: np.ndarray
    choice: np.ndarray
    check: Check
    q_bounds: ActionElimination | None
    residuals: np.ndarray | None = None  # Those of `choice`, if the check left them.


def optimise(exits: Exits, tolerance: Tolerance, evaluator: Evaluator | None = None) -> Optimum:
    return finish(exits, start(exits, tolerance, Wavefront.of(exits)), tolerance, evaluator)


def start(exits: Exits, tolerance: Tolerance, front: Wavefront | None) -> Start:
    values = exits.process.resumed_values()
    if values is None:
        values = search(exits, tolerance) if exits.searchable else propose(exits, tolerance, front)
    return checked(exits, tolerance, values, quickly=not (front and front.is_fined))


def checked(exits: Exits, tolerance: Tolerance, values: np.ndarray, quickly: bool = True) -> Start:
    process = exits.process
    choice = process.new_choice()
    is_proposed = process.has_exits and (np.count_nonzero(values[:1000]) or values.any())
    q_bounds = None if is_proposed else process.action_elimination()
    residuals = None if q_bounds is None or process.is_shared_out else np.zeros(process.n_states)
    if q_bounds and not process.has_exits and mixes_at_once(exits) and not values.any():
        # The first policy, which sees one move ahead, is then not worth evaluating.
        process.over_states(choose_best_paid, choice, values, work=len(process.form.rewards))
        check = process.improve(values, choice, 0.0, residuals, q_bounds)
    else:
        quick = quick_check(exits, tolerance, values, choice) if is_proposed and quickly else None
        check = quick or process.improve(values, choice, None, residuals, q_bounds)
    process.monitor.residuals.append(check.residual)
    return Start(values, choice, check, q_bounds, residuals)


def finish(
    exits: Exits, first: Start, tolerance: Tolerance, evaluator: Evaluator | None = None
) -> Optimum:
    """`optimise` from there. MPI ranks run it too; see `Process.largest`."""
    process, (values, choice, check, q_bounds, residuals) = exits.process, first
    check = refine(exits, values, choice, check, tolerance, evaluator, q_bounds, known=residuals)
    if process.gamma == 1 and tolerance.is_lost(exits, check):
        # A rough proposal's policy can take too long to arrive for float64 to evaluate it.
        again, direct = np.zeros(process.n_states), exits.proper_choice()
        own = process.improve(again, direct, np.inf)
        second = refine(exits, again, direct, own, tolerance, evaluator)
        if second.residual < check.residual:
            return again, direct, second
    return values, choice, check
