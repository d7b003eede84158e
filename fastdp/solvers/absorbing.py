"""Discounted models whose goal is a state that pays for ever, rather than one that ends."""

from dataclasses import replace

import numpy as np

from fastdp.kernels.build import mark_live
from fastdp.kernels.threads import over_range
from fastdp.solvers.arrival import break_ties_toward_exits
from fastdp.solvers.exits import Exits
from fastdp.solvers.optimise import Optimum, optimise
from fastdp.solvers.refine import refine
from fastdp.solvers.rows import Rows


def optimise_toward_absorbing(exits: Exits, tol: float) -> Optimum | None:
    """`optimise`, with the states that cannot be left taken as exits; None if there are none.

    Their worth is paid on arrival instead, which gives searches somewhere to start and ties
    somewhere to head for. The answer is then checked on the model as it is.
    """
    process, gamma = exits.process, exits.process.gamma
    leaves = np.empty(process.n_states, bool)
    unpaid = process.tables._replace(rewards=np.zeros(len(process.tables.rewards))).frozen()
    over_range(mark_live, (unpaid, leaves), len(leaves), 4 * len(leaves), process.threads)
    if np.count_nonzero(leaves) == process.n_live:
        return None
    leaves.flags.writeable = False
    rows = Rows(process)
    tables, stays = rows.tables, (rows.acting & ~leaves[rows.owners]).nonzero()[0]
    stays = stays[np.lexsort((-tables.rewards[stays], rows.owners[stays]))]
    states, firsts = np.unique(rows.owners[stays], return_index=True)
    worths = np.zeros(process.n_states)
    with np.errstate(over="ignore", invalid="ignore"):
        worths[states] = tables.rewards[stays[firsts]] / (1 - gamma)
        rewards = tables.rewards + gamma * rows.totals(tables.probs * worths[tables.targets])
    if not np.isfinite(rewards).all():
        return None

    ending = Exits(replace(rows.process.paying(rewards), live=leaves))
    values, choice, check = optimise(ending, tol / 4)
    break_ties_toward_exits(ending, values, choice, check)
    values[states], choice[states] = worths[states], stays[firsts] - tables.state_ptr[states]
    check = process.improve(values, choice, np.inf)
    return values, choice, refine(exits, values, choice, check, tol)
