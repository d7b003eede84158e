"""What a pit costs if nobody says: enough that falling is never a short cut.

It has a fixed fine. On ice that cannot suffice, since the chance of passing many pits shrinks
without limit, and a walker who is all but sure to fall would rather save the moves. So a fall also
has a surcharge: twice the cost W of the walk that was left, were pits harmless. Following that walk
then beats falling at once by at least a move, from every cell that can reach a goal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastdp.maze.compiler import model_of
from fastdp.maze.layout import FLOOR, PIT, Layout
from fastdp.maze.rules import Rules
from fastdp.model import MDP
from fastdp.solvers.solve import solve

_TRIAL_CELLS = 10_000  # Up to here, a trial solve to see whether the fine suffices is instant.
_LEAST_COST = 0.01  # Of the dearest terrain. Moves that all cost something are quickest to solve.


def _values(mdp: MDP) -> np.ndarray:
    return solve(mdp, 1).values


def surcharges(
    layout: Layout,
    rules: Rules,
    cells: int | None = None,
    band: np.ndarray | None = None,
    values_of: Callable[[MDP], np.ndarray] = _values,
    anywhere: Callable[[np.bool_], object] = bool,
) -> np.ndarray | None:
    """For each state, what a fall from it costs beyond the fine; or None if no fall needs more.

    For a `band` of a maze of this many `cells`, `values_of` solves the whole maze at γ = 1, and
    `anywhere` says whether something is true of any band.
    """
    fine_suffices = rules.slip == 0 and (rules.moves == 4 or rules.diagonal_cost <= 2)
    if rules.pit_reward is not None or rules.step_reward >= 0 or fine_suffices:
        return None
    if not anywhere((layout.tiles == PIT).any()):
        return None
    # In units of the dearest move, no walk costs less in this maze than in the real one.
    cells, legend = cells or layout.tiles.size, layout.legend.copy()
    floor, dearest = legend["kind"] == FLOOR, layout.dearest
    legend["amount"] = np.where(floor, (legend["amount"] / dearest).clip(_LEAST_COST), np.nan)
    terrain = None if layout.terrain is None else (layout.terrain / dearest).clip(_LEAST_COST)
    plain, fine = replace(layout, legend=legend, terrain=terrain), 2.0 * cells
    diagonal = max(rules.diagonal_cost, _LEAST_COST)
    walking = Rules(rules.slip, rules.moves, diagonal_cost=diagonal, pit_reward=-fine)

    tempted = np.ones(layout.tiles.size, bool)
    if cells <= _TRIAL_CELLS:
        tempted = values_of(model_of(plain, walking, band)) < 1 - fine
        if not anywhere(tempted.any()):
            return None
    left = -values_of(model_of(plain, walking, band, harmless_pits=True))
    left[np.isinf(left)] = 0  # With no way to a goal, a pit cuts nothing short.
    return left * (-2 * rules.step_reward * dearest) if anywhere(left[tempted].any()) else None
