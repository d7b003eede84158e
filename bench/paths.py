"""Shortest paths on a grid, from NumPy arrays to an array of distances, beside tcod and dijkstra3d.

python -m bench.paths [SIDE ...] [--seed N]

The peers cut corners and charge for the cell entered, so fastdp is checked against SciPy.
Exits with status 1 if a goal is missed.
"""

import argparse
import itertools
import multiprocessing
import sys
from collections.abc import Callable
from typing import NamedTuple

import dijkstra3d
import numpy as np
import tcod.path
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import csgraph

import fastdp
from bench import grids
from bench.table import duration, figure, print_row
from bench.timing import timed

SIDES = 257, 1001, 2001, 4001
GOAL = 2  # Times the faster peer.
REAL_OVER_WHOLE = 1.5
COSTS = {
    "unit": lambda rng, shape: None,
    "whole": lambda rng, shape: rng.integers(1, 10, shape, np.uint8),
    "real": lambda rng, shape: rng.uniform(1, 10, shape),
}


class Case(NamedTuple):
    free: np.ndarray
    costs: np.ndarray | None
    goal: tuple[int, int]
    moves: int


def draw(side: int, moves: int, costs: str, obstacles: float, seed: int) -> Case:
    """A field with scattered obstacles, which wall some cells in, and a goal in a clearing."""
    rng = np.random.default_rng([seed, side])
    free = rng.random((side, side), np.float32) >= obstacles
    row, col = rng.integers(side, size=2).tolist()
    free[max(row - 3, 0) : row + 4, max(col - 3, 0) : col + 4] = True
    return Case(free, COSTS[costs](rng, free.shape), (row, col), moves)


def with_fastdp(case: Case) -> np.ndarray:
    maze = fastdp.Maze.from_array(case.free, [case.goal], costs=case.costs)
    result = fastdp.solve(maze.to_mdp(moves=case.moves), 1.0)
    assert result.status == "converged"
    grid = maze.to_grid(result.values)
    return np.negative(grid, out=grid)


def with_tcod(case: Case) -> np.ndarray:
    """It takes only integers, so real costs are rounded to hundredths and √2 to 7/5."""
    costs = case.free if case.costs is None else case.free * case.costs
    if costs.dtype.kind == "f":
        costs = (100 * costs).astype(np.int16)
    distances = tcod.path.maxarray(case.free.shape, np.int32)
    distances[case.goal] = 0
    lengths = (1, None) if case.moves == 4 else (5, 7)
    return tcod.path.dijkstra2d(distances, costs, *lengths, out=distances)


def with_dijkstra3d(case: Case) -> np.ndarray:
    """It works in float32 and by columns, so it is given the transpose, which it need not copy."""
    costs = np.float32(1) if case.costs is None else case.costs.astype(np.float32)
    field = np.where(case.free, costs, np.float32(np.inf))
    return dijkstra3d.distance_field(field.T, case.goal[::-1], connectivity=case.moves).T


SOLVERS = {"fastdp": with_fastdp, "tcod": with_tcod, "dijkstra3d": with_dijkstra3d}


def with_scipy(case: Case) -> np.ndarray:
    """By fastdp's rules: a move costs its length times the cell left, and cuts no corner."""
    free, count = np.pad(case.free, 1), case.free.size
    side, steps = len(case.free), grids.STEPS[: case.moves]
    costs = np.broadcast_to(1.0 if case.costs is None else case.costs, case.free.shape).ravel()

    def is_free(down: int, right: int) -> np.ndarray:
        return free[1 + down : 1 + down + side, 1 + right : 1 + right + side]

    opened = np.stack(
        [is_free(0, 0) & is_free(r, c) & is_free(r, 0) & is_free(0, c) for r, c in steps]
    )
    cells, moves = opened.reshape(case.moves, count).T.nonzero()
    sources = cells + (steps @ [side, 1])[moves]
    lengths = costs[sources] * np.hypot(*steps.T)[moves]
    pointers = np.append(0, opened.sum(axis=0).cumsum())
    graph = sparse.csr_array((lengths, sources, pointers), shape=(count, count))
    distances = csgraph.dijkstra(graph, indices=case.goal[0] * side + case.goal[1])
    return np.where(case.free, distances.reshape(side, side), np.nan)


def measure(solver: Callable[[Case], np.ndarray], settings: tuple) -> tuple[float, float]:
    solver(draw(40, *settings[1:]))  # Loads compiled code.
    case = draw(*settings)
    return timed(lambda: solver(case))


def check(settings: tuple) -> None:
    case = draw(*settings)
    assert_allclose(with_fastdp(case), with_scipy(case), rtol=1e-12)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.paths", description=__doc__)
    add = parser.add_argument
    add("sides", type=int, nargs="*", default=SIDES, metavar="SIDE")
    add("--seed", type=int, default=0)
    add("--obstacles", type=float, default=0.2, help="share of the cells (default %(default)s)")
    add("--moves", type=int, nargs="+", choices=(4, 8), default=(4, 8))
    add("--costs", nargs="+", choices=COSTS, default=COSTS)
    options = parser.parse_args()

    header = ["Grid", "Moves", "Costs", *SOLVERS, "ns a cell", "Ratio", f"Goal of {GOAL}"]
    print_row(header)
    print_row(["---"] * len(header))
    met, ours = True, {}
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["fastdp.solvers.solve", "bench.table", "tcod.path"])
    with processes.Pool(1, maxtasksperchild=1) as pool:  # Each run starts with a fresh heap.
        for key in itertools.product(options.sides, options.moves, options.costs):
            (side, moves, costs), settings = key, (*key, options.obstacles, options.seed)
            pool.apply(check, (settings,))
            runs = [pool.apply(measure, (solver, settings)) for solver in SOLVERS.values()]
            ours[key], *peers = (seconds for seconds, _ in runs)
            met &= (ratio := min(peers) / ours[key]) >= GOAL
            shown = [f"{duration(seconds)}, {peak / 1e6:,.0f} MB" for seconds, peak in runs]
            verdict = figure(ratio), "met" if ratio >= GOAL else "MISSED"
            each = figure(1e9 * ours[key] / side**2)
            print_row([f"{side}²", str(moves), costs, *shown, each, *verdict])
    print()
    for (side, moves, costs), seconds in ours.items():
        if costs == "real" and (whole := ours.get((side, moves, "whole"))):
            met &= seconds <= REAL_OVER_WHOLE * whole
            print(f"{side}², {moves} moves: real costs take {seconds / whole:.2f} times whole ones")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
