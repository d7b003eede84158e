"""What a pit costs if nobody says: enough that falling is never a short cut.

It has a fixed fine. On ice that cannot suffice, since the chance of passing many pits shrinks
without limit, and a walker who is all but sure to fall would rather save the moves. Where that
happens, a fall also has a surcharge: twice the cost of the walk that was left, were pits harmless.
Following that walk then beats falling at once by at least a move, from every cell that can reach a
goal.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fastdp.maze.compiler import model_of
from fastdp.maze.layout import FLOOR, PIT, Layout
from fastdp.maze.rules import Rules
from fastdp.model import MDP
from fastdp.solvers.solve import solve

_LEAST_COST = 0.01  # Of the dearest terrain. Moves that all cost something are quickest to solve.
_NEARLY = 0.01  # A walk within this share of the fine counts as tempted, so a rough solve can tell.
# Tolerances, absolute and relative. An absolute one of that share would spoil the safe cells.
_LOOSE, _ROUGH, _EXACT = (0.25, 0.25), (0.25, 0.4 * _NEARLY), (1e-6, 0.0)


def _values(mdp: MDP, tol: float, rtol: float) -> np.ndarray:
    return solve(mdp, 1, tol, rtol=rtol).values


def surcharges(
    layout: Layout,
    rules: Rules,
    cells: int | None = None,
    band: np.ndarray | None = None,
    values_of: Callable[[MDP, float, float], np.ndarray] = _values,
    anywhere: Callable[[np.bool_], object] = bool,
) -> np.ndarray | None:
    """For each state, what a fall from it costs beyond the fine; or None if no fall needs more.

    For a `band` of a maze of this many `cells`, `values_of` solves the whole maze at γ = 1 to a
    `tol` and `rtol`, and `anywhere` says whether something is true of any band.
    """
    fine_suffices = rules.slip == 0 and (rules.moves == 4 or rules.diagonal_cost <= 2)
    if rules.pit_reward is not None or rules.step_reward >= 0 or fine_suffices:
        return None
    if not anywhere((layout.tiles == PIT).any()):
        return None
    plain, fine = _plain(layout), 2.0 * (cells or layout.tiles.size)
    diagonal = max(rules.diagonal_cost, _LEAST_COST)
    walking = Rules(rules.slip, rules.moves, diagonal_cost=diagonal, pit_reward=-fine)

    def costs(rules: Rules, tols: tuple[float, float], harmless_pits: bool = False) -> np.ndarray:
        return -values_of(model_of(plain, rules, band, harmless_pits=harmless_pits), *tols)

    @cache
    def hopeful() -> np.ndarray:
        """The cells with a way to a goal. For the others, a pit cuts nothing short."""
        return np.isfinite(costs(replace(walking, slip=0), _ROUGH, harmless_pits=True))

    # A rough solve shows whether any walk costs nearly the fine, unless one is on the borderline.
    nearly = fine - max(1.0, _NEARLY * fine)
    for tol, rtol in _LOOSE, _ROUGH, _EXACT:
        excess, doubt = costs(walking, (tol, rtol)) - nearly, tol + rtol * fine
        if not (anywhere(excess.max() >= -doubt) and anywhere((excess[hopeful()] >= -doubt).any())):
            return None
        if anywhere((excess[hopeful()] >= doubt).any()):
            break
    left = np.where(hopeful(), costs(walking, _EXACT, harmless_pits=True), 0)
    return left * (-2 * rules.step_reward * layout.dearest)


def _plain(layout: Layout) -> Layout:
    """With exits as the rules say, and costs in units of the dearest. No walk is cheaper in it."""
    legend, dearest = layout.legend.copy(), layout.dearest
    costs = (legend["amount"] / dearest).clip(_LEAST_COST)
    legend["amount"] = np.where(legend["kind"] == FLOOR, costs, np.nan)
    terrain = None if layout.terrain is None else (layout.terrain / dearest).clip(_LEAST_COST)
    return replace(layout, legend=legend, terrain=terrain)
