"""Time and peak memory of `fastdp generate` and `fastdp solve`, from 10^4 to 10^8 cells.

python -m bench.scale [SIDE ...] [--loops SHARE]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIDES = 101, 317, 1001, 3163, 10001
SLIP = 0.2

# The solve alone, with its kernels loaded: the best of as many runs as fit in a second.
SOLVES = f"""
import sys, time
import fastdp

fastdp.solve(fastdp.Maze.generate(51, 51, 0, loops=0.1).to_mdp(slip={SLIP}), 1)
maze, times = fastdp.Maze.load(sys.argv[1]), []
while sum(times) < 1:
    mdp = maze.to_mdp(slip={SLIP})
    start = time.perf_counter()
    fastdp.solve(mdp, 1)
    times.append(time.perf_counter() - start)
print(min(times))
"""


def python(*arguments: object) -> tuple[str, float, float]:
    """Run Python. Returns what it printed, its seconds, and its peak resident memory in MiB."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return output, time.perf_counter() - start, usage.ru_maxrss * unit / 2**20


def row(side: int, loops: float, path: Path) -> str:
    size = f"{side}x{side}"
    _, making, made = python("-m", "fastdp", "generate", size, "--loops", loops, "-o", path)
    output, solving, solved = python("-m", "fastdp", "solve", path, "--slip", SLIP, "--json")
    answer, alone = json.loads(output), float(python("-c", SOLVES, path)[0])
    return (
        f"| {size} | {making:.1f} s, {made:,.0f} MiB | {solving:.1f} s, {solved:,.0f} MiB "
        f"| {alone:.3g} s | {1e9 * alone / side**2:.0f} | {answer['sweeps']:.0f} "
        f"| {answer['error_bound']:.0e} ({answer['status']}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sides", type=int, nargs="*", default=SIDES, metavar="SIDE")
    parser.add_argument("--loops", type=float, default=0.0, help="as for 'fastdp generate'")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "maze.npz")
        row(51, args.loops, path)  # Fills the kernel cache.
        print("| Maze | `generate` | `solve` | Solver alone | ns a cell | Sweeps | Error bound |")
        print("| --- " * 7 + "|")
        for side in args.sides:
            print(row(side, args.loops, path), flush=True)


if __name__ == "__main__":
    main()
