"""One search outward from the exits, which solves a deterministic model and orders others."""

import numpy as np

from fastdp import memory
from fastdp.kernels import search as kernels
from fastdp.kernels.heap import Heap
from fastdp.kernels.threads import interruptibly
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.exits import Exits


def is_even(exits: Exits, slack: float) -> bool:
    """Whether all moves cost the same and all exits pay the same, give or take `slack` moves."""
    spread = max(exits.best_move - exits.worst_move, np.ptp(exits.appraisal[0]))
    return bool(spread <= slack * exits.step_cost)


def search(exits: Exits) -> np.ndarray:
    """Solve a deterministic model, breadth first if that is enough."""
    process, values = exits.process, np.zeros(exits.process.n_states)
    process.monitor.took("search")
    interruptibly(np.copyto, (values, np.nan, "same_kind", process.live), process.n_states)
    if is_even(exits, 0.0):
        first = exits.appraisal[0][0] - exits.step_cost
        args = *exits.layers, first, -exits.step_cost, process.gamma, values
        interruptibly(kernels.fill_layers, args, process.work)
        process.monitor.backups += process.n_live
    else:
        best_first(exits, process.gamma, values)
    if process.gamma < 1:
        np.copyto(values, exits.best_move / (1 - process.gamma), where=np.isnan(values))
    np.copyto(values, 0.0, where=~np.isfinite(values))
    return values


def best_first(exits: Exits, gamma: float, values: np.ndarray) -> graphs.Layers:
    process = exits.process
    count, states = process.n_live, process.n_states
    memory.require(16 * states, "ordering the states by cost")
    room = 4 * count + 1000  # Bids past this are dropped, which leaves more for the refinement.
    heap = Heap(np.empty(room), np.empty(room, np.uint32))
    bidders, bids = np.empty(states + kernels.BATCH, np.uint32), np.empty(states + kernels.BATCH)
    bidders[: len(exits.exiting)] = exits.exiting
    order, opens = np.empty(count, np.uint32), np.zeros(count, bool)
    single = process.width == 1 and len(process.tables.probs) == len(process.tables.rewards)
    args: tuple = process.tables, gamma, exits.step_cost, single, exits.predecessors
    args += bidders, len(exits.exiting), bids, np.full(states, np.nan), heap, values, order, opens
    count = interruptibly(kernels.best_first, args, 10 * process.work)
    process.monitor.backups += 2 * count
    return graphs.Layers(order[:count], opens[:count])
