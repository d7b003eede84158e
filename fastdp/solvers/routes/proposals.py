"""Quick guesses at the optimal values, each for models of some structure."""

from math import isfinite

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import extremes
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.pockets import settle_pockets
from fastdp.solvers.routes.relaxation import relax
from fastdp.solvers.routes.wavefront import Wavefront
from fastdp.solvers.structure.exits import Exits


def propose(exits: Exits, tolerance: Tolerance, front: Wavefront | None) -> np.ndarray:
    """Values from whichever quick method suits the model, or zeros. Nothing relies on them."""
    process = exits.process
    if process.work <= tuning.TINY:
        process.monitor.took("sweeps")
        return _swept(process, tuning.TINY_SWEEPS, tolerance.absolute * (1 - process.gamma) / 10)
    if front:
        process.monitor.took("wavefront")
        values = front.values(tolerance)
        np.copyto(values, 0.0, where=~np.isfinite(values))
        settle_pockets(exits, tolerance, values)
        return values
    local = process.work <= tuning.MOST_SEARCHED * process.n_states and not process.has_exits
    if local and process.n_states > tuning.SPRAWLING and not exits.shape.scattered:
        return _swept(process, tuning.FIRST_SWEEPS)
    return np.zeros(process.n_states)


def _swept(process: Process, sweeps: int, least: float = 0.0) -> np.ndarray:
    """Values from sweeps in place, or zeros if those overflow."""
    relax(process, values := np.zeros(process.n_states), sweeps, least)
    return values if isfinite(sum(extremes(values))) else np.zeros(process.n_states)
