"""Gauss–Seidel sweeps, which solve a tiny model and speed policy iteration up on a large one."""

from functools import partial

import numpy as np

from fastdp import tuning
from fastdp.kernels import ordered
from fastdp.kernels.threads import interruptibly, side_by_side
from fastdp.solvers.core.process import Check, Process
from fastdp.solvers.structure.exits import Exits


def look_further(
    exits: Exits, values: np.ndarray, check: Check, rounds: int, spent: float, least: float
) -> None:
    """A round carries a better policy only one move further. Sweeps in place carry it many.

    They may cost a share of what the evaluation has `spent`, and more as the `rounds` add up.
    """
    process, late = exits.process, rounds - tuning.SLOW_ROUNDS
    if process.is_shared_out:  # Ranks would sweep from stale ghosts.
        return
    share = tuning.PUSHED_RELAXING if process.push.side else tuning.RELAXING
    sweeps = share * spent / process.work
    if late > 0 and process.mean_actions < tuning.MANY_ACTIONS and not exits.shape.scattered:
        sweeps = max(sweeps, late)
        if 0 < check.changed < process.n_live / 20 and not process.push.side:
            _spread(exits, values, 1e-7 * check.residual + check.floor)
    if sweeps >= 2:
        relax(process, values, min(int(sweeps), tuning.MOST_RELAXED), least)


def relax(process: Process, values: np.ndarray, sweeps: int, least: float = 0.0) -> None:
    """Sweep in place, to and fro, so many times or until nothing moves by `least`.

    A large model is swept in two halves at once, which trade values after each pair of sweeps.
    """
    count, middle = len(values), len(values) // 2
    sweep = partial(ordered.relax, process.tables, process.gamma, process.live, *process.push)
    if process.work <= tuning.SHARED_WORK:
        process.monitor.backups += process.n_live * sweep(sweeps, least, values, 0, count)[1]
        return
    other = values.copy()
    twice = partial(sweep, 2, 0.0)
    halves = [partial(twice, values, 0, middle), partial(twice, other, middle, count)]
    for _ in range(sweeps // 2):
        given = halves, 4 * process.work, process.threads
        moved, done = map(max, *interruptibly(side_by_side, given, process.work), strict=True)
        values[middle:], other[:middle] = other[middle:], values[:middle]
        process.monitor.backups += done * process.n_live
        if not moved > least:
            break


def _spread(exits: Exits, values: np.ndarray, least: float) -> None:
    """Pass each gain of more than `least` back from state to state, for a while."""
    process = exits.process
    queue = process.live.nonzero()[0].astype(np.uint32)
    budget = tuning.SPREAD * process.work // process.width  # In rows: merged states have very many.
    args: tuple = process.tables, process.gamma, exits.reverse.exact, least, budget
    args += np.zeros(process.n_states, bool), queue, values
    work = tuning.SPREAD * process.work
    process.monitor.backups += interruptibly(ordered.spread_gains, args, work)
