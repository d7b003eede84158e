"""Choosing a method from a model's structure, and from how the run goes."""

import numpy as np

from fastdp.kernels import ordered
from fastdp.kernels.threads import interruptibly
from fastdp.solvers import graphs
from fastdp.solvers.exits import RELATIVE_FLOOR, Exits
from fastdp.solvers.linear import DENSE_STATES, Evaluator
from fastdp.solvers.process import Check
from fastdp.solvers.refine import refine
from fastdp.solvers.wavefront import stencils_of, wavefront

_SMALL_COMPONENT = 10_000  # Entries.
_COMPONENT_SWEEPS = 300
_MOST_SEARCHED = 64  # Entries a state; a best-first search costs their square.


def optimise(exits: Exits, tol: float) -> tuple[np.ndarray, np.ndarray, Check]:
    """The optimal values and choice, to `tol` if float64 allows, and their check."""
    return finish(exits, _propose(exits, tol), tol)


def finish(
    exits: Exits, values: np.ndarray, tol: float, evaluator: type[Evaluator] = Evaluator
) -> tuple[np.ndarray, np.ndarray, Check]:
    """`optimise` from these values. MPI ranks run it too; see `Process.largest`."""
    process = exits.process
    choice = process.new_choice()
    check = process.improve(values, choice)
    process.monitor.residuals.append(check.residual)
    check = refine(exits, values, choice, check, tol, evaluator())
    if process.gamma == 1 and _lost(exits, check, tol):
        # A rough proposal's policy can take too long to arrive for float64 to evaluate it.
        again, direct = np.zeros(process.n_states), exits.arriving_choice()
        first = process.improve(again, direct, np.inf)
        second = refine(exits, again, direct, first, tol, evaluator())
        if second.residual < check.residual:
            return again, direct, second
    return values, choice, check


def _lost(exits: Exits, check: Check, tol: float) -> bool:
    if exits.toll <= 0:
        return not check.residual <= 64 * check.floor
    return not exits.bound(check.residual, check) <= max(tol, RELATIVE_FLOOR * check.size)


def _propose(exits: Exits, tol: float) -> np.ndarray:
    """Values from whichever quick method suits the model, or zeros. Nothing relies on them."""
    process = exits.process
    values = np.zeros(process.n_states)
    if process.n_live == 0 or (process.n_states <= DENSE_STATES and process.gamma < 1):
        return values
    np.copyto(values, np.nan, where=process.live)
    local = process.has_exits and process.work <= _MOST_SEARCHED * process.n_states
    if local and process.width == 1 and len(exits.doors) and exits.best_move <= 0:
        _search(exits, values)
    elif _by_components(exits, tol, values):
        pass
    elif local and len(exits.doors) and (stencils := stencils_of(process)):
        layers = exits.layers
        if exits.best_move <= 0 and not _even(exits, 0.5):
            layers = _best_first(exits, 1.0 if exits.toll > 0 else process.gamma, values.copy())
        depth = 1 + np.count_nonzero(layers.opens)
        _settle_stranded(exits, values)
        deepest = exits.prize - 8 * depth * exits.toll
        wavefront(process, stencils, layers, exits.residual_for(tol, deepest) / 2, values)
    np.copyto(values, 0.0, where=~np.isfinite(values))
    return values


def _even(exits: Exits, slack: float) -> bool:
    """Whether all moves cost the same and all exits pay the same, give or take `slack` tolls."""
    spread = max(exits.best_move - exits.worst_move, np.ptp(exits.appraisal[0]))
    return bool(spread <= slack * exits.toll)


def _settle_stranded(exits: Exits, values: np.ndarray) -> None:
    """Guess that states which cannot exit make the best move for ever."""
    process = exits.process
    if len(exits.layers.order) < process.n_live:
        values[exits.stranded()] = exits.best_move / (1 - process.gamma)


def _search(exits: Exits, values: np.ndarray) -> None:
    """Solve a deterministic model, breadth first if that is enough."""
    process = exits.process
    if _even(exits, 0.0):
        first = exits.appraisal[0][0] - exits.toll
        args = *exits.layers, first, -exits.toll, process.gamma, values
        interruptibly(ordered.fill_layers, args, process.work)
        process.monitor.backups += process.n_live
    else:
        _best_first(exits, process.gamma, values)
    if process.gamma < 1:
        np.copyto(values, exits.best_move / (1 - process.gamma), where=np.isnan(values))


def _best_first(exits: Exits, gamma: float, values: np.ndarray) -> graphs.Layers:
    process = exits.process
    count, states = process.n_live, process.n_states
    heap = ordered.Heap(
        np.empty(count + 1), np.empty(count + 1, np.uint32), *np.zeros((2, states), np.uint32)
    )
    order, opens = np.empty(count, np.uint32), np.zeros(count, bool)
    args = process.tables, gamma, exits.predecessors, exits.doors, heap, values, order, opens
    count = interruptibly(ordered.best_first, args, 10 * process.work)
    process.monitor.backups += 2 * count
    return graphs.Layers(order[:count], opens[:count])


def _by_components(exits: Exits, tol: float, values: np.ndarray) -> bool:
    """Solve downstream components first, if all of them are small."""
    process = exits.process
    if process.tables.patterns is not None:
        return False
    limit = max(1, min(_SMALL_COMPONENT * process.n_states // process.work, process.n_states // 8))
    parts = graphs.components(graphs.successors(process.tables), limit)
    if parts.number < 0:
        return False
    deepest = exits.prize - 8 * parts.number * exits.toll if process.gamma == 1 else 0.0
    settled = exits.residual_for(tol, deepest) / 4
    args: tuple = process.tables, process.gamma, process.live, parts.order, parts.labels
    args += settled, _COMPONENT_SWEEPS, values
    process.monitor.backups += interruptibly(ordered.settle_components, args, 10 * process.work)
    return True
