"""Ordering states by their likely value, with one search outward from the exits.

The search ignores risk: a state may leave for any of its next states, at the cost of its cheapest
row. An exit joins in once the front has fallen to its worth, so a deep pit may never do so.
"""

from typing import TYPE_CHECKING

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import layers as kernels
from fastdp.kernels.layers import LONGEST_DELAY, NO_STATE, TICKS, Seeds
from fastdp.kernels.threads import interruptibly
from fastdp.solvers.structure.graphs import Layers, search_back
from fastdp.solvers.structure.paths import usual_cost

if TYPE_CHECKING:
    from fastdp.solvers.structure.exits import Exits

_NEVER = 2.0**60


def by_moves(exits: Exits, seeds: Seeds | None = None) -> tuple[Layers, np.ndarray]:
    """The states that can exit, by the fewest moves that they need; and the other live ones."""
    unseen, layers = exits.process.live.copy(), Layers(exits.exiting, np.zeros(0, bool))
    if len(exits.exiting):
        layers = search_back(exits.predecessors, seeds or exits.exiting, unseen)
    return layers, unseen.nonzero()[0]


def by_worth(exits: Exits) -> tuple[Layers, np.ndarray]:
    """As `by_moves`, roughly by falling value, in layers about one cheap move deep."""
    process, step_cost = exits.process, exits.step_cost
    if exits.best_move > 0 or not len(exits.exiting):
        return by_moves(exits)
    if -exits.worst_move <= tuning.EVEN * step_cost:
        return by_moves(exits, _seeds(exits, step_cost, 1.0))
    usual = min(max(usual_cost(process.tables), step_cost), -exits.worst_move) or -exits.worst_move
    tick = max(step_cost, usual / tuning.LAYERS_A_MOVE, tuning.NEGLIGIBLE) / TICKS
    memory.require(10 * process.n_states, "ordering the states")
    delays, links = np.empty(process.n_states, np.uint8), np.empty(process.n_states, np.uint32)
    rows = process.n_states * max(process.mean_actions, 1)
    process.over_states(
        kernels.fill_delays, process.live, tick, -exits.worst_move, delays, work=rows
    )
    order, opens = np.empty(process.n_live + 1, np.uint32), np.zeros(process.n_live, bool)
    given = exits.predecessors, _seeds(exits, usual, max(usual / tick, 1.0)), delays
    args = *given, np.full(LONGEST_DELAY + 1, NO_STATE), links, order, opens
    count = interruptibly(kernels.search_delayed, args, process.work)
    return Layers(order[:count], opens[:count]), delays.nonzero()[0]


def _seeds(exits: Exits, cost: float, time_a_move: float) -> Seeds:
    """The exiting states, each due when moves of `cost` have brought the best down to its worth."""
    gamma, worths = exits.process.gamma, exits.appraisal[0]
    with np.errstate(all="ignore"):
        moves = (worths.max() - worths) / (cost + (1 - gamma) * worths.max())
        if gamma < 1:
            moves = np.log1p(-np.minimum((1 - gamma) * moves, 1)) / np.log(gamma)
        times = np.fmin(np.fmax(moves * time_a_move + 0.5, 0), _NEVER).astype(np.int64)
    ranks = times.argsort(kind="stable")
    return Seeds(exits.exiting[ranks], times[ranks])
