"""Inexact policy iteration: the method that finishes any model, from any starting values."""

import numpy as np

from fastdp.kernels.bellman import EPSILON
from fastdp.solvers.arrival import arriving_chain
from fastdp.solvers.exits import RELATIVE_FLOOR, Exits
from fastdp.solvers.linear import Evaluator
from fastdp.solvers.process import Check

_LOOSE, _TIGHT = 0.05, 1e-9  # How far one evaluation cuts the residual.
_IDLE_ROUNDS = 3


def finished(exits: Exits, check: Check, tol: float) -> bool:
    """Whether `tol` is proved, or rounding is all that is left and must keep it from being so."""
    residual = check.policy_residual
    bound = exits.bound(residual, check)
    if bound <= tol or residual == 0:
        return True
    hopeless = exits.bound(EPSILON * check.size + check.noise, check) > tol
    close = bound == np.inf or bound <= RELATIVE_FLOOR * check.size
    return residual <= check.floor and hopeless and close


def refine(
    exits: Exits,
    values: np.ndarray,
    choice: np.ndarray,
    check: Check,
    tol: float,
    evaluator: Evaluator | None = None,
    enough: float | None = None,
) -> Check:
    """Improve `values` and `choice`, of which `check` is the last check, until `finished`.

    Evaluations are loose while they raise the values, and tighten when they do not, which ends
    in exact policy iteration. Gives up when that gains nothing.
    """
    process, evaluator = exits.process, evaluator or Evaluator()
    reduction, least, idle = _LOOSE, np.inf, 0
    chain, evaluated = None, None
    while idle < _IDLE_ROUNDS:
        residual = check.policy_residual
        if finished(exits, check, tol) if enough is None else residual <= enough:
            break
        if not residual < np.inf:
            break
        if chain is None or check.changed:
            chain = arriving_chain(exits, choice, evaluated)
        steady = evaluated is not None and not process.largest((choice != evaluated).any())
        evaluated = choice.copy()
        useful = max(exits.residual_for(tol, check.bottom) / 4, check.floor / 16) / residual
        asked = _TIGHT if steady else min(reduction, 10 * check.changed / process.n_live or 1)
        gain = evaluator.correct(chain, values, min(max(asked, useful, _TIGHT), 0.1))
        check = process.improve(values, choice, 0.0)
        process.monitor.residuals.append(check.residual)
        process.monitor.report("policy iteration: residual {:.1e}", check.residual)

        if check.policy_residual < least / 2:
            least, idle = check.policy_residual, 0
        elif steady or not check.residual > check.floor or (reduction == _TIGHT and not gain > 0):
            idle += 1
        elif not gain > 0:
            reduction = max(reduction / 4, _TIGHT)
    return check
