"""Time maze generation beside mazelib: `python -m bench.generators [SIDE]`."""

import argparse
import timeit
from functools import partial

from mazelib.generate.BacktrackingGenerator import BacktrackingGenerator
from mazelib.generate.Prims import Prims
from mazelib.generate.Wilsons import Wilsons

from fastdp import Maze
from fastdp.maze import GENERATORS

MAZELIB = {"dfs": BacktrackingGenerator, "wilson": Wilsons, "prim": Prims}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", nargs="?", type=int, default=301, help="in cells, walls included")
    parser.add_argument("--alone", action="store_true", help="without mazelib, for large sides")
    args = parser.parse_args()
    print("| Generator | fastdp | mazelib | Ratio |\n| --- | --- | --- | --- |")
    for name in GENERATORS:
        Maze.generate(21, 21, generator=name)  # Loads the compiled code.
        make = partial(Maze.generate, args.side, args.side, generator=name)
        ours = sorted(timeit.timeit(partial(make, seed), number=1) for seed in range(5))[2]
        versus = "| |"
        if name in MAZELIB and not args.alone:
            theirs = timeit.timeit(MAZELIB[name](args.side // 2, args.side // 2).generate, number=1)
            versus = f"{theirs * 1e3:,.0f} ms | {theirs / ours:,.0f} |"
        print(f"| `{name}` | {ours * 1e3:,.2f} ms | {versus}", flush=True)


if __name__ == "__main__":
    main()
