"""Run every combination of some settings into a CSV file. The same command resumes it."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import chain
from typing import Any

from fastdp import lab
from fastdp.cli import options, terminal
from fastdp.lab.methods import OVER_BUDGET
from fastdp.maze import GENERATORS

_AXES = "sizes", "generators", "slips", "gammas", "methods", "seeds"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, number = parser.add_argument, options.number
    add("-o", "--output", required=True, metavar="FILE", help="the CSV file to add runs to")

    def axis(flag: str, kind: Callable[[str], Iterable], about: str, **more: Any) -> None:
        add(flag, type=kind, nargs="+", action="extend", metavar="X", help=about, **more)

    axis("--sizes", _listed(options.count), "cells a side", required=True)
    axis("--generators", _listed(str), f"{', '.join(GENERATORS)} (dfs)")
    axis("--slips", share, "(0)")
    axis("--gammas", share, "(1)")
    axis("--methods", _listed(str), "solve, vi, vi-sync, pi or pi-K (solve)")
    axis("--seeds", seeds, "numbers, or ranges such as 0-9 (0)")
    add("--tol", type=number, default=1e-6, help="largest error of any value (1e-6)")
    add("--budget", type=number, default=60, metavar="SECONDS", help="for each run (60)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=options.count, metavar="N", help="local processes (one a core)")
    add("--dask", metavar="ADDRESS", help="run on the cluster of this Dask scheduler")


def _listed(kind: Callable[[str], Any]) -> Callable[[str], list]:
    return lambda text: [kind(part) for part in text.split(",") if part]


def share(text: str) -> list[float]:
    if "," in text and "." not in text:  # 0,2 is one number to some people and two to others.
        raise argparse.ArgumentTypeError(f"{text!r}: write decimal points, and spaces between")
    return _listed(options.number)(text)


def seeds(text: str) -> Iterable[int]:
    ends = [part.split("-", 1) for part in text.split(",")]
    return chain(*(range(int(pair[0]), int(pair[-1]) + 1) for pair in ends))


def run(args: argparse.Namespace) -> None:
    options.check_output(args.output)
    settings: dict[str, Any] = {name: getattr(args, name) for name in ("tol", "budget", "workers")}
    settings |= {name: chain(*given) for name in _AXES if (given := getattr(args, name))}
    with _cluster(args.dask) as executor:
        try:
            runs = lab.run_grid(
                args.output, executor=executor, progress=terminal.progress, **settings
            )
        except lab.RunError as error:
            raise terminal.Failure(str(error)) from error
    late = sum(each["status"] == OVER_BUDGET for each in runs)
    over = f", {late:,} over budget" if late else ""
    terminal.show(f"{args.output} has this grid's {terminal.counted(len(runs), 'run')}{over}")


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--dask needs Dask: python -m pip install distributed") from None
    with Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)
