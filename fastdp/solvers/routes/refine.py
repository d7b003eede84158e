"""Inexact policy iteration: the method that finishes any model, from any starting values."""

from math import isqrt

import numpy as np

from fastdp import tuning
from fastdp.kernels.tables import Tables
from fastdp.solvers.core.action_elimination import ActionElimination
from fastdp.solvers.core.process import Check, Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.relaxation import look_further
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.proper import proper_chain
from fastdp.tuning import LOOSE, TIGHT


def refine(
    exits: Exits,
    values: np.ndarray,
    choice: np.ndarray,
    check: Check,
    tolerance: Tolerance,
    evaluator: Evaluator | None = None,
    q_bounds: ActionElimination | None = None,
    most: float = np.inf,
    known: np.ndarray | None = None,
) -> Check:
    """Improve `values` and `choice`, of which `check` is the last check, until within `tolerance`.

    Evaluations are loose while they raise the values, and tighten when they do not, which ends
    in exact policy iteration. Gives up when that gains nothing, or after `most` rounds.
    The residuals that the check left may be `known`.
    """
    if tolerance.reached(exits, check):
        return check
    process, evaluator = exits.process, evaluator or Evaluator(exits.process)
    resumed = evaluator.has_worked
    # Where moves are all but free, a loose evaluation lures the policy into dawdling.
    reduction, least, idle = TIGHT if process.push.side else LOOSE, np.inf, 0
    evaluated, rounds, record = None, 0, Record(process)
    residuals = np.zeros(process.n_states) if known is None else known
    actions, chain, proper, failed = process.mean_actions, None, None, False
    stride = isqrt(actions // 3) if actions >= tuning.MANY_ACTIONS and process.gamma < 1 else 1
    choiceless = not process.is_shared_out and process.is_chain
    sweeping = evaluator.mixes_fast and not (choiceless or process.push.side)
    copy = process.reusable_copy() if sweeping and mixes_at_once(exits) else None
    process.monitor.took("policy iteration")
    while idle < tuning.IDLE_ROUNDS and rounds < most:
        unchecked, own = process.gamma < 1 or (evaluator.is_wary and not failed), check
        if chain is None or check.changed or failed:
            # Only sweeps keep nothing of one chain for the next.
            chain, copy = None, copy if evaluator.mixes_fast else None
            chain = (
                process.chain(choice, copy) if unchecked else proper_chain(exits, choice, proper)
            )
        if not ((rounds or known is not None) and unchecked):  # No pass has left its residuals.
            own = chain.improve(values, chain.new_choice(), residuals=residuals)
        steady = evaluated is not None and not process.largest((choice != evaluated).any())
        pending = _pending(exits, check, tolerance)
        if pending < check.policy_residual and 0 < 2 * own.excess < own.residual:
            residuals[np.abs(residuals) > 2 * own.excess] = 0.0  # They would drown the small ones.
        useful = max(
            tolerance.residual_for(exits, check.top, check.bottom) / 4 / pending,
            (0.25 if process.push.side else 0.02) / (check.overshoot or 1e-3),
        )
        # The more states have just changed their minds, the less a close evaluation is worth.
        restless = check.changed if rounds or choiceless or resumed else process.n_live
        asked = TIGHT if steady else min(reduction, 10 * restless / process.n_live)
        gain = evaluator.correct(chain, values, residuals, min(max(asked, useful, TIGHT), 0.1))
        if (failed := gain != gain) and unchecked and process.gamma == 1:  # It may never exit.
            continue
        evaluated, rounds = choice.copy(), rounds + 1
        proper = evaluated if evaluator.is_exact or not unchecked else proper
        if not (failed or steady or choiceless) and check.overshoot > tuning.ROUGH:
            look_further(exits, values, check, rounds, evaluator.work, useful * pending)
        residuals.fill(0.0)
        check = process.improve(values, choice, 0.0, residuals, q_bounds, stride)
        if stride > 1 and (check.changed < process.n_live / 100 or not gain > 0):
            stride, changed = 1, check.changed
            check = process.improve(values, choice, 0.0, residuals, q_bounds)
            check = check._replace(changed=changed + check.changed)
        process.monitor.residuals.append(check.residual)
        process.monitor.report("policy iteration: residual {:.1e}", check.residual)
        if process.checkpoint:
            process.checkpoint.offer("values", values=values)

        if stride > 1:
            continue
        if tolerance.reached(exits, check):
            break
        if (pending := _pending(exits, check, tolerance)) < least / 2:
            least, idle = pending, 0
        elif steady or not check.excess > 0:
            idle += 1
        elif reduction == TIGHT:
            idle += not record.broken_by(values)
        elif not gain > 0 or rounds > tuning.LOOSE_ROUNDS:
            reduction = max(reduction / 4, TIGHT)
    return check


def mixes_at_once(exits: Exits) -> bool:
    """Whether the model is large, in plain form, and wired at random."""
    process = exits.process
    plain = isinstance(process.form, Tables) and process.form.patterns is None
    large = process.work > tuning.SHARED_WORK and not process.is_shared_out
    return plain and large and exits.shape.scattered


def _pending(exits: Exits, check: Check, tolerance: Tolerance) -> float:
    """The residual that is left to work on. A larger one may be the rounding of a large value."""
    return check.excess if tolerance.lags(exits, check) else check.policy_residual


class Record:
    """Exact policy iteration only raises values, so one that sets no new record is going round."""

    def __init__(self, process: Process) -> None:
        self._process, self._highest = process, np.array(-np.inf)

    def broken_by(self, values: np.ndarray) -> bool:
        risen = values > self._highest + 1e-14 * np.abs(values)
        self._highest = np.maximum(self._highest, values)
        return bool(self._process.largest((risen & self._process.live).any()))


def evaluate(chain: Process, values: np.ndarray, tol: float, evaluator: Evaluator) -> float:
    """Move `values` to within `tol` of those of a proper chain.

    Returns the largest residual that is more than a state's own rounding.
    """
    only, monitor = chain.new_choice(), chain.monitor
    recorded, routes = len(monitor.residuals), monitor.routes.copy()
    check = chain.improve(values, only)
    check = refine(Exits(chain), values, only, check, Tolerance(tol), evaluator)
    monitor.residuals[recorded:], monitor.routes = [], routes
    return check.excess
