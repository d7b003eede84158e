"""Discounted models whose goal is a state that pays for ever, rather than one that ends."""

import numpy as np

from fastdp.kernels.build import has_absorbing
from fastdp.model.rows import live_states
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.optimise import Optimum, optimise
from fastdp.solvers.routes.refine import refine
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.proper import break_ties_toward_exits
from fastdp.solvers.structure.rows import PlainRows


def absorbing_states(process: Process) -> np.ndarray | None:
    """A mask of the live states that cannot be left, or None if no other state leads to any.

    A borrowed matrix would have to be copied for them, and is too full for a policy to get lost in.
    """
    if process.is_borrowed:
        return None
    if process.tables.patterns is None and not any(
        process.over_states(has_absorbing, process.live, work=4 * process.n_states)
    ):
        return None
    leaves = live_states(process.tables, process.threads, paid=False)
    if np.count_nonzero(leaves) == process.n_live:
        return None
    absorbing = process.live & ~leaves
    return absorbing if len(Exits(process.among(~absorbing)).exiting) else None


def _as_exits(rows: PlainRows, absorbing: np.ndarray, worths: np.ndarray) -> Exits | None:
    """The process with `absorbing` as exits that pay `worths` on arrival; None on overflow."""
    process, tables = rows.process, rows.tables
    with np.errstate(over="ignore", invalid="ignore"):
        arrival = rows.totals(tables.probs * worths[tables.targets])
        rewards = tables.rewards + process.gamma * arrival
    if not np.isfinite(rewards).all():
        return None
    return Exits(process.paying(rewards).among(process.live & ~absorbing))


def optimise_toward_absorbing(exits: Exits, tolerance: Tolerance) -> Optimum | None:
    """`optimise`, with the states that cannot be left taken as exits; None if there are none.

    Their worth is paid on arrival instead, which gives searches somewhere to start and ties
    somewhere to head for. The answer is then checked on the model as it is.
    """
    process = exits.process
    if process.gamma == 1 or (absorbing := absorbing_states(process)) is None:
        return None
    rows = PlainRows(process)
    tables, stays = rows.tables, absorbing[rows.owners].nonzero()[0]
    stays = stays[np.lexsort((-tables.rewards[stays], rows.owners[stays]))]
    states, firsts = np.unique(rows.owners[stays], return_index=True)
    worths = np.zeros(process.n_states)
    with np.errstate(over="ignore"):
        worths[states] = tables.rewards[stays[firsts]] / (1 - process.gamma)
    if (ending := _as_exits(rows, absorbing, worths)) is None:
        return None
    values, choice, check = optimise(ending, tolerance.scaled(1 / 4))
    break_ties_toward_exits(ending, values, choice, check)
    values[states], choice[states] = worths[states], stays[firsts] - tables.state_ptr[states]
    check = process.improve(values, choice, np.inf)
    return values, choice, refine(exits, values, choice, check, tolerance)


def break_ties_toward_absorbing(
    process: Process, absorbing: np.ndarray, values: np.ndarray, choice: np.ndarray
) -> float | None:
    """`break_ties_toward_exits`, for values found some other way; None on overflow."""
    worths = np.where(absorbing, values, 0.0)
    if (ending := _as_exits(PlainRows(process), absorbing, worths)) is None:
        return None
    rest = values - worths
    break_ties_toward_exits(ending, rest, choice, ending.process.improve(rest, choice, np.inf))
    return process.improve(values, choice, np.inf).policy_residual
