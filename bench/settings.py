"""Look for cliffs: change one setting of a maze at a time, and time building and solving it.

python -m bench.settings [cases] [SETTING ...] [--side N] [--seed N]

Exits with status 1 if a goal is missed, or neighbouring settings differ by more than 3 times.
"""

import argparse
import multiprocessing
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastdp
from bench.table import duration, figure, print_row
from bench.timing import timed

CLIFF = 3
GROUNDS = {
    "maze": {"loops": 0.05},
    "rooms": {"generator": "rooms", "loops": 0.3},
    "field": {"generator": "field"},
}
# Each setting's values. The others stay as in `Case`.
SWEEPS = {
    "slip": (
        0,
        0.01,
        *(step / 20 for step in range(1, 12)),
        *(step / 40 for step in range(24, 41)),
    ),
    "gamma": (0.9, 0.95, 0.99, 0.999, 0.9999, 0.99999, 0.999999, 1),
    "pits": (0, 0.0001, 0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1),
    "terrain": (0, 0.01, 0.1, 0.3, 0.6, 1),
    "goals": (1, 3, 10, 100, 1000),
    "moves": (4, 8),
}
SWEEPS["gamma-on-terrain"] = SWEEPS["gamma"]


class Case(NamedTuple):
    ground: str
    side: int
    seed: int
    slip: float = 0.2
    gamma: float = 1.0
    pits: float = 0.0
    terrain: float = 0.0
    goals: int = 1
    moves: int = 4
    costs: str = ""  # "whole" or "real" gives each cell a cost of its own, from 1 to 10.

    def maze(self) -> fastdp.Maze:
        options = {name: getattr(self, name) for name in ("pits", "terrain", "goals")}
        maze = fastdp.Maze.generate(
            self.side, self.side, self.seed, **GROUNDS[self.ground], **options
        )
        if not self.costs:
            return maze
        costs = np.random.default_rng(self.seed).uniform(1, 10, maze.shape)
        costs = costs.astype(int) if self.costs == "whole" else costs
        return fastdp.Maze.from_array(maze.free, list(maze.goals), costs=costs)

    def solve(self, maze: fastdp.Maze) -> fastdp.Result:
        return fastdp.solve(maze.to_mdp(slip=self.slip, moves=self.moves), self.gamma)


class Timing(NamedTuple):
    seconds: float
    peak_bytes: float
    status: str
    model_bytes: float  # For each cell.


def measure(case: Case) -> Timing:
    for side, pits in (41, case.pits), (161, 0.05 * (case.pits > 0)):  # These load compiled code.
        small = case._replace(side=side, goals=min(case.goals, side), pits=pits)
        small.solve(small.maze())
    maze = case.maze()
    seconds, peak = timed(lambda: case.solve(maze))
    result = case.solve(maze)
    held = sum(array.nbytes for array in result.mdp._tables if array is not None)
    status = str(result.status) if result.converged else f"{result.status}, NOT CONVERGED"
    return Timing(seconds, peak, status, held / case.side**2)


def goals(run, seed: int) -> bool:
    """The cases that have a goal of their own: at most so many times the time of a plainer one."""
    field, maze = Case("field", 1001, seed), Case("maze", 501, seed)
    large = Case("field", 2001, seed, costs="whole")
    cases = [
        (f"1001² field, {p:.1%} pits", field._replace(pits=p), field, 3)
        for p in (0.001, 0.003, 0.01)
    ]
    cases += [("1001² field, 5% pits", field._replace(pits=0.05), field, 8)]
    cases += [(f"501² maze, slip {s}", maze._replace(slip=s), maze, 10) for s in (0.88, 0.89, 0.9)]
    for slip in 0, 0.2:
        whole = large._replace(slip=slip)
        cases += [
            (f"2001² field, real costs, slip {slip}", whole._replace(costs="real"), whole, 1.5)
        ]
    print_row(
        header := [
            "Case",
            "Time",
            "Plainer case",
            "Ratio",
            "Goal",
            "Status",
            "Model, bytes a cell",
            "Peak memory",
        ]
    )
    print_row(["---"] * len(header))
    met, plainer = True, {plain: run(plain) for plain in dict.fromkeys(case[2] for case in cases)}
    for name, case, plain, most in cases:
        own, other = run(case), plainer[plain]
        ratio = own.seconds / other.seconds
        good = ratio <= most and own.status == "converged" and own.model_bytes <= 24
        met &= good
        verdict = figure(ratio), f"{most}, {'met' if good else 'MISSED'}", own.status
        memory = figure(own.model_bytes), f"{own.peak_bytes / 1e6:,.0f} MB"
        print_row([name, duration(own.seconds), duration(other.seconds), *verdict, *memory])
    return met


def sweep(run, start: Case, setting: str) -> tuple[list[float], bool]:
    """The times along one setting, and whether they have no cliff."""
    values = SWEEPS[setting]
    field, _, terrain = setting.partition("-on-")
    start = start._replace(terrain=0.3) if terrain else start
    timings = [run(start._replace(**{field: value})) for value in values]
    times = [timing.seconds for timing in timings]
    steps = [max(pair) / min(pair) for pair in pairwise(times)]
    worst, converged = int(np.argmax(steps)), not any("NOT" in each.status for each in timings)
    met = steps[worst] <= CLIFF and converged
    print_row(
        [
            setting,
            start.ground,
            f"{duration(min(times))} to {duration(max(times))}",
            f"{figure(steps[worst])}, from {values[worst]} to {values[worst + 1]}",
            f"{CLIFF}, {'met' if met else 'MISSED' if converged else 'NOT CONVERGED'}",
            f"{max(timing.peak_bytes for timing in timings) / 1e6:,.0f} MB",
        ]
    )
    return times, met


def draw(curves: dict[str, dict[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    chart = Figure(figsize=(10, 0.5 + 2.6 * -(-len(curves) // 3)), layout="constrained")
    panels = chart.subplots(-(-len(curves) // 3), 3, sharey=True, squeeze=False)
    for axes, (setting, lines) in zip(panels.flat, curves.items(), strict=False):
        for ground, times in lines.items():
            axes.plot(1000 * np.array(times), marker=".", label=ground)
        axes.set(yscale="log", xlabel=setting)
        axes.set_xticks(range(len(SWEEPS[setting])), map(str, SWEEPS[setting]), rotation=90, size=6)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels.flat[len(curves) :]:
        axes.remove()
    chart.supylabel("Milliseconds to build and solve")
    panels[0, 0].legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.savefig(path, dpi=130)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.settings", description=__doc__)
    add = parser.add_argument
    add("settings", nargs="*", choices=["cases", *SWEEPS], metavar="SETTING")
    add("--side", type=int, default=501, help="of the mazes that are swept (default %(default)s)")
    add("--seed", type=int, default=0)
    add("--chart", type=Path, default=Path("build/settings.png"), help="default: %(default)s")
    add("--every-run", action="store_true", help="also list each case's time")
    options = parser.parse_args()
    names, met, curves = options.settings or ["cases", *SWEEPS], True, {}
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["fastdp._api", "bench.table"])
    with processes.Pool(1, maxtasksperchild=1) as pool:  # Each case starts with a fresh heap.

        def run(case: Case) -> Timing:
            timing = pool.apply(measure, (case,))
            if options.every_run:
                print(case, duration(timing.seconds), timing.status, file=sys.stderr)
            return timing

        if "cases" in names:
            met = goals(run, options.seed)
            print()
        if settings := [name for name in names if name in SWEEPS]:
            print_row(
                header := ["Setting", "Ground", "Time", "Largest step", "Goal", "Peak memory"]
            )
            print_row(["---"] * len(header))
        for setting in settings:
            for ground in GROUNDS:
                times, smooth = sweep(run, Case(ground, options.side, options.seed), setting)
                curves.setdefault(setting, {})[ground], met = times, met and smooth
    if curves:
        draw(curves, options.chart)
        print(f"Chart written to {options.chart}", file=sys.stderr)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
