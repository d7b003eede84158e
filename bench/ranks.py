"""Two MPI ranks against one process with one thread: `python -m bench.ranks [MODEL...]`.

Each side loads the same file in a fresh process. A time is the best of a few solves, and a peak is
the whole process's, Python included. "ceiling" is what two independent copies of the one-thread
solve achieve together, which no sharing of that solve can beat by much.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fastdp

SPEED_GOAL, MEMORY_GOAL = 1.5, 0.65
_REPEAT_FOR = 2.0  # Seconds.


def _workload(name):
    from bench.workloads import ALL

    w = ALL[name]()
    return fastdp.MDP.from_csr(*w[:-1]), w.gamma


def _large_garnet():
    from bench.models import garnet

    return fastdp.MDP.from_csr(*garnet(600_000, 8, 10, 0.99, 0)[:-1]), 0.99


def _grid(side, **kind):
    return fastdp.Maze.generate(side, side, **kind).replace(slip=0.2), 1.0


# Each model, and whether the goals of speed and of memory apply to it.
MODELS = {
    "garnet": (lambda: _workload("garnet"), True, False),
    "field": (lambda: _workload("field"), True, False),
    "slippery-maze": (lambda: _workload("slippery-maze"), False, False),
    "perfect-maze": (lambda: _workload("perfect-maze"), False, False),
    "queue": (lambda: _workload("queue"), False, False),
    "garnet-600k": (_large_garnet, True, True),
    "field-7001": (lambda: _grid(7001, generator="field"), True, True),
}


def _work(mode, path, gamma, holds):
    """Load and solve `path`, and write this process's figures beside it."""
    if mode == "ranks":
        from fastdp import mpi

        load, solve = (mpi.MazeBlock if holds == "Maze" else mpi.Block).load, mpi.solve
        agreed = mpi.team.Team.of().largest
    else:
        load = fastdp.MDP.load if holds == "MDP" else lambda p: fastdp.Maze.load(p).to_mdp()
        solve, agreed = fastdp.solve, float
    for attempt in (f"{path}.small", path):  # The first loads the compiled code.
        began = time.perf_counter()
        model = load(attempt.replace(".npz.small", ".small.npz"))
        figures = {"load": time.perf_counter() - began, "seconds": float("inf")}
        while True:
            result = solve(model, float(gamma), threads=1)
            assert result.converged
            figures["seconds"] = min(figures["seconds"], result.seconds)
            figures |= {key: getattr(result, key, 0) for key in ("sweeps", "rounds", "bytes_sent")}
            del result
            unit = 1 if sys.platform == "darwin" else 1024
            figures.setdefault("peak", unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            if attempt != path or agreed(time.perf_counter() - began) > _REPEAT_FOR:
                break
    sys.stdout.write(json.dumps(figures) + "\n")


def _run(count, *args):
    """The worst figures of any of `count` processes."""
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec if mpiexec.exists() else "mpiexec", "-n", str(count), sys.executable]
    command += ["-m", "bench.ranks", "--work", *map(str, args)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    reports = list(map(json.loads, lines))
    return {key: max(report[key] for report in reports) for key in reports[0]}


def _small(model):
    if isinstance(model, fastdp.Maze):
        return _grid(41, generator="field")[0]
    return fastdp.MDP.from_csr(*_grid(41, generator="field")[0].to_mdp().to_csr())


def main(names):
    columns = "model", "one, s", "two, s", "speed-up", "ceiling", "load one, s", "load two, s"
    columns += "one, MiB", "a rank, MiB", "share", "sweeps", "rounds", "kB a round"
    print("|", " | ".join(columns), "|\n" + "| --- " * len(columns) + "|")
    for name in names:
        build, for_speed, for_memory = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            model, gamma = build()
            model.save(path := Path(folder, "model.npz"))
            _small(model).save(path.with_suffix(".small.npz"))
            args = path, gamma, type(model).__name__
            del model
            one, two, copies = _run(1, "one", *args), _run(2, "ranks", *args), _run(2, "one", *args)
        speed, share = one["seconds"] / two["seconds"], two["peak"] / one["peak"]
        cells = [
            name,
            *(f"{side['seconds']:.3g}" for side in (one, two)),
            f"{speed:.2f}" + " (missed)" * (for_speed and speed < SPEED_GOAL),
            f"{2 * one['seconds'] / copies['seconds']:.2f}",
            *(f"{side['load']:.2g}" for side in (one, two)),
            *(f"{side['peak'] / 2**20:,.0f}" for side in (one, two)),
            f"{share:.0%}" + " (missed)" * (for_memory and share > MEMORY_GOAL),
            f"{one['sweeps']:.0f}, {two['sweeps']:.0f}",
            f"{two['rounds']:,}",
            f"{two['bytes_sent'] / two['rounds'] / 1000:,.2f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        _work(*sys.argv[2:])
    else:
        main(sys.argv[1:] or MODELS)
