"""Quick guesses at the optimal values, each for models of some structure."""

from math import isfinite

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import extremes
from fastdp.kernels.stencils import Stencils
from fastdp.kernels.threads import interruptibly, side_by_side
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.relaxation import relax
from fastdp.solvers.routes.wavefront import stencils_of, wavefront
from fastdp.solvers.structure.exits import Exits


def propose(exits: Exits, tolerance: Tolerance) -> np.ndarray:
    """Values from whichever quick method suits the model, or zeros. Nothing relies on them."""
    process = exits.process
    if process.work <= tuning.TINY:
        process.monitor.took("sweeps")
        return _swept(process, tuning.TINY_SWEEPS, tolerance.absolute * (1 - process.gamma) / 10)
    values = np.zeros(process.n_states)
    if process.work > tuning.MOST_SEARCHED * process.n_states:
        return values
    if not process.has_exits:
        sprawls = process.n_states > tuning.SPRAWLING and not exits.shape.scattered
        return _swept(process, tuning.FIRST_SWEEPS) if sprawls else values
    interruptibly(np.copyto, (values, np.nan, "same_kind", process.live), process.n_states)
    if len(exits.exiting) and not exits.shape.scattered and (stencils := _stencils(exits)):
        process.monitor.took("wavefront")
        layers = exits.layers
        depth = 1 + np.count_nonzero(layers.opens)
        _settle_stranded(exits, values)
        top = exits.terminal_reward - exits.step_cost
        settled = tolerance.residual_for(exits, top, top - (8 * depth - 1) * exits.step_cost) / 2
        wavefront(process, stencils, layers, settled, values)
    np.copyto(values, 0.0, where=~np.isfinite(values))
    return values


def _swept(process: Process, sweeps: int, least: float = 0.0) -> np.ndarray:
    """Values from sweeps in place, or zeros if those overflow."""
    relax(process, values := np.zeros(process.n_states), sweeps, least)
    return values if isfinite(sum(extremes(values))) else np.zeros(process.n_states)


def _stencils(exits: Exits) -> Stencils | None:
    """Lay the model out for the wavefront, while another thread searches for its layers."""
    process = exits.process
    calls: list = [lambda: exits.layers, lambda: stencils_of(process)]
    return side_by_side(calls, len(process.tables.probs), process.threads)[1]


def _settle_stranded(exits: Exits, values: np.ndarray) -> None:
    """Guess that states which cannot exit make the best move for ever."""
    process = exits.process
    if len(exits.layers.order) < process.n_live:
        values[exits.stranded()] = exits.best_move / (1 - process.gamma)
