"""Moving AI `.scen` files: start and goal pairs on a map, each with its published length."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.kernels.threads import default_threads
from fastdp.maze.formats.lines import Line, read_lines
from fastdp.maze.layout import Cell
from fastdp.maze.maze import Maze
from fastdp.solvers.solve import solve


class Scenario(NamedTuple):
    line: int
    map_name: str
    shape: tuple[int, int]
    start: Cell
    goal: Cell
    published: float
    length: float = math.nan  # What fastdp found.

    @property
    def agrees(self) -> bool:
        """Whether the lengths are equal, to the two decimals or six digits that files have."""
        return abs(self.length - self.published) <= 0.0051 + 1e-5 * self.published


def run_scenarios(
    path: PathLike,
    map_path: PathLike | None = None,
    *,
    sample: int | None = None,
    threads: int | None = None,
    progress: Callable[[str], object] | None = None,
) -> list[Scenario]:
    """Solve every scenario in a file, or `sample` of them spread evenly from first to last.

    The map is looked for beside the file, unless `map_path` is given.
    """
    for name, count in (("sample", sample), ("threads", threads)):
        if count is not None and count < 1:
            raise ModelError(f"{name} must be at least 1, not {count}")
    path, mazes = Path(path), dict[str, Maze]()
    try:
        scenarios = _read(path)
        if sample is not None and sample < len(scenarios):
            scenarios = [
                scenarios[n] for n in np.linspace(0, len(scenarios) - 1, sample, dtype=int)
            ]
        for scenario in scenarios:
            if (name := scenario.map_name) not in mazes:
                mazes[name] = Maze.load(map_path or _map_beside(path, name))
            _check(scenario, mazes[name])
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None

    def solved(scenario: Scenario) -> Scenario:
        maze = mazes[scenario.map_name].replace(goals=[scenario.goal])
        values = solve(maze.to_mdp(moves=8), 1.0, threads=1).values
        return scenario._replace(length=0.0 - float(values[maze.state(scenario.start)]))

    done: list[Scenario] = []
    pool = ThreadPoolExecutor(min(threads or default_threads(), len(scenarios)))
    try:
        for scenario in pool.map(solved, scenarios):
            done.append(scenario)
            if progress is not None:
                progress(f"solved {len(done):,} of {len(scenarios):,} scenarios")
    finally:
        pool.shutdown(cancel_futures=True)
    return done


def _read(path: Path) -> list[Scenario]:
    lines = [line for line in read_lines(path) if line.text]
    if lines[0].text.lower().split() not in (["version", "1"], ["version", "1.0"]):
        raise ModelError("a scenario file begins with the line 'version 1'")
    if len(lines) == 1:
        raise ModelError("the file holds no scenarios")
    return [_scenario(line) for line in lines[1:]]


def _scenario(line: Line) -> Scenario:
    try:
        _, rest = line.text.split(None, 1)
        name, *whole, length = rest.rsplit(None, 7)
        width, height, start_x, start_y, goal_x, goal_y = map(int, whole)
        ends = (start_y, start_x), (goal_y, goal_x)
        return Scenario(line.number, name, (height, width), *ends, float(length))
    except ValueError:
        raise ModelError(
            f"line {line.number} is not: bucket, map, width, height, "
            "start x, start y, goal x, goal y, length"
        ) from None


def _map_beside(path: Path, name: str) -> Path:
    """Published files name a folder that is seldom where the map is."""
    beside = path.parent / PureWindowsPath(name).name
    for candidate in (beside, path.parent / name):
        if candidate.is_file():
            return candidate
    raise ModelError(f"there is no map {beside}; give it with --map, or map_path=")


def _check(scenario: Scenario, maze: Maze) -> None:
    try:
        if scenario.shape != maze.shape:
            raise ModelError(f"it is for a map of {scenario.shape} cells, not {maze.shape}")
        maze.state([scenario.start, scenario.goal])
    except ModelError as error:
        raise ModelError(f"line {scenario.line}: {error}") from None
