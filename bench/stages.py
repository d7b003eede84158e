"""Time each stage of a maze experiment: `python -m bench.stages [SIDE ...]`."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import fastdp
from fastdp import Maze, lab
from fastdp.maze.formats.answers import write_csv

_ENOUGH = 0.5  # Seconds. A stage is repeated for this long, and its best time counts.


def best(stage):
    """What a stage returns, and its least time."""
    times = []
    while sum(times) < _ENOUGH and len(times) < 30:
        began = perf_counter()
        made = stage()
        times.append(perf_counter() - began)
    return made, min(times)


def stages(side, folder, slip, loops):
    seconds = {}

    def run(name, stage, *args, **options):
        made, seconds[name] = best(partial(stage, *args, **options))
        return made

    maze = run("generate", Maze.generate, side, side, 1, loops=loops)
    for suffix in (".txt", ".png", ".npz"):
        run(f"save maze {suffix}", maze.save, folder / f"maze{suffix}")
        run(f"load {suffix}", Maze.load, folder / f"maze{suffix}")
    mdp = run("compile", maze.to_mdp, slip)
    result = run("**solve**", fastdp.solve, mdp, 1.0)
    assert result.converged
    run("draw to .png", lab.draw, maze, result, folder / "values.png")
    run("save result .npz", result.save, folder / "result.npz")
    run("save result .csv", write_csv, folder / "result.csv", maze, result.values, result.policy)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[101, 1001, 4001], metavar="SIDE")
    parser.add_argument("--slip", type=float, default=0.2)
    parser.add_argument("--loops", type=float, default=0.05)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        timed = partial(stages, folder=Path(folder), slip=args.slip, loops=args.loops)
        timed(51)  # Loads the compiled code.
        columns = [timed(side) for side in args.sides]
    print("| Stage, in ms |", " | ".join(f"{side}×{side}" for side in args.sides), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{1e3 * each[name]:,.1f}" for each in columns), "|")


if __name__ == "__main__":
    main()
