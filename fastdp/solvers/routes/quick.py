"""Proving a good proposal in a fraction of the time that `improve` takes. See docs/bounds.md."""

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.quick import choose
from fastdp.kernels.tables import Tables
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.structure.exits import Exits


def quick_check(
    exits: Exits, tolerance: Tolerance, values: np.ndarray, choice: np.ndarray
) -> Check | None:
    """Make `choice` greedy, and return a check if that proves the tolerance.

    The states share one allowance for rounding, so this can fail where `improve` would not.
    """
    process = exits.process
    if process.work <= tuning.TINY or not isinstance(process.form, Tables):
        return None
    if process.push.side or process.is_shared_out or tolerance.residual is not None:
        return None
    is_single = process.deterministic and len(process.tables.probs) == len(process.tables.rewards)
    parts = process.over_states(choose, process.gamma, process.live, values, is_single, choice)
    process.monitor.backups += process.n_live
    high, fall, top, depth, excess, steepest, width = np.max(parts, axis=0).tolist()
    leak = (1 - process.gamma) * max(top, depth)
    noise = (width + 8) * EPSILON * (max(high, fall) + 2 * steepest + 2 * leak)
    low = -fall - noise
    check = Check(high + noise, low, low, top, -depth, noise, excess, np.inf, process.n_live)
    return check if noise < np.inf and tolerance.is_proved(exits, check) else None
