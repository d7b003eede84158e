"""Making sure that a policy arrives."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.exits import (
    OPEN,
    QUEUED,
    REACHED,
    TIE,
    follow_guides,
    has_tie,
    rank_nearness,
    steer_nearer,
    worst_switch,
)
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.solvers.core.process import Check, Process
from fastdp.solvers.structure.exits import Exits


def proper_chain(exits: Exits, choice: np.ndarray, fallback: np.ndarray | None) -> Process:
    """The chain of `choice`, which at γ = 1 is first made to arrive.

    States from which it cannot exit take `fallback`, a policy that arrives, by default the most
    direct one. The others keep their way out, so the mixture arrives too.
    """
    process = exits.process
    chain = process.chain(choice)
    if process.gamma < 1 or (own := type(exits)(chain)).all_arrive:
        return chain
    np.copyto(choice, exits.proper_choice() if fallback is None else fallback, where=own.stranded())
    return process.chain(choice)


def break_ties_toward_exits(
    exits: Exits, values: np.ndarray, choice: np.ndarray, check: Check
) -> float:
    """At γ < 1, among actions that the values cannot tell apart, head for the best exit.

    Returns a bound on the residual of the policy that results.
    """
    process, residual = exits.process, check.policy_residual
    if process.gamma == 1 or not process.has_exits or not process.largest(len(exits.exiting)):
        return residual
    margin = 2 * residual + 4 * EPSILON * check.size
    # A policy within the margin can only circle for ever among states worth no more than this.
    doubtful = (exits.best_move + 2 * margin) / (1 - process.gamma)
    if check.bottom > doubtful:
        return residual
    marks = (values > doubtful).view(np.uint8)
    marks *= REACHED
    np.copyto(marks, QUEUED, where=~process.live)  # Never reached, so that no pit attracts.

    tied = process.over_states(has_tie, process.gamma, values, 2 * check.excess, marks)
    if not process.largest(any(tied)):
        return residual

    (worths, rows), before = exits.appraisal, choice.copy()
    top = process.largest(worths.max(initial=-np.inf))
    best = worths >= top - 1e-9 * (abs(top) + abs(exits.step_cost))
    best &= marks[exits.exiting] == OPEN
    if process.largest(best.any()):
        exiting, leaving = exits.exiting[best], choice.copy()
        leaving[exiting] = rows[best]
        gains = np.zeros(process.n_states)
        process.improve(values, leaving, np.inf, gains)
        rounding = TIE * EPSILON * (np.abs(values[exiting]) + np.abs(worths[best]))
        exiting = exiting[gains[exiting] >= -min(margin, 2 * check.excess) - rounding]
        choice[exiting], marks[exiting] = leaving[exiting], REACHED
    if not process.largest((marks == REACHED).any()):
        return residual
    if not _steered_by_layers(exits, values, 2 * check.excess, marks, choice):
        exits.steer(values, 2 * check.excess, marks, choice)
    losses = process.over_states(worst_switch, process.gamma, values, before, choice)
    return max(residual, process.largest(max(losses, default=0.0)))


def _steered_by_layers(
    exits: Exits, values: np.ndarray, margin: float, marks: np.ndarray, choice: np.ndarray
) -> bool:
    """`Exits.steer` without a search, so in one stream and on all threads; False if some are left.

    Where every state can head for one that comes earlier in the layers, all of them arrive.
    """
    process = exits.process
    if process.is_shared_out or process.work <= tuning.TINY:
        return False
    if np.count_nonzero(marks == OPEN) < process.n_live / tuning.MANY_TIES:
        return False
    order = exits.layers.order
    memory.require(12 * process.n_states, "breaking ties")
    (nearness, guides), steered = np.zeros((2, process.n_states), np.uint32), choice.copy()
    over_range(rank_nearness, (order, marks, nearness), len(order), len(order), process.threads)
    given = process.gamma, values, margin
    if all(process.over_states(steer_nearer, *given, marks, nearness, steered, guides)):
        choice[:] = steered
        return True
    args = process.tables, *given, order, guides, steered, marks, choice
    interruptibly(follow_guides, args, len(order))
    return False
