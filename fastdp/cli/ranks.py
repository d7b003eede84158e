"""`fastdp solve --mpi`: every rank runs the command, and rank 0 speaks for them all."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from fastdp import archive
from fastdp.cli import inputs, options, summary, terminal
from fastdp.model import MDP, is_transitions_csv
from fastdp.mpi import Block, BlockResult, MazeBlock, solve, together
from fastdp.mpi.team import mpi


@contextmanager
def one_voice(argv: Sequence[str]) -> Iterator[None]:
    """Silence the other ranks from the start, since a command line's own faults strike them all."""
    with ExitStack() as stack:
        if "--mpi" in argv or "--mp" in argv:
            with suppress(ImportError):  # `run` reports it.
                if mpi().COMM_WORLD.rank:
                    nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
                    stack.enter_context(redirect_stdout(nowhere))
                    stack.enter_context(redirect_stderr(nowhere))
        yield


def run(args: argparse.Namespace) -> BlockResult:
    with together():
        if args.method != "auto" or args.checkpoint is not None:
            raise terminal.Failure("--mpi works with neither --method nor --checkpoint")
        if Path(args.file).suffix.lower() == ".scen":
            raise terminal.Failure("--mpi solves one maze or model, not scenarios")
        if os.path.exists(args.file) and not os.path.isfile(args.file):
            raise terminal.Failure(f"--mpi needs a file that every rank can open, not {args.file}")
        if args.output is not None and mpi().COMM_WORLD.rank == 0:
            options.check_output(args.output, args.file)
        terminal.progress(f"reading {args.file}")
        saved = archive.kind_of(args.file) is not None
        return _model(args, saved) if saved or is_transitions_csv(args.file) else _maze(args)


def _solved(args: argparse.Namespace, block: Block, gamma: float) -> BlockResult:
    terminal.progress("solving")
    result = solve(block, gamma, args.tol, threads=args.threads or 1, progress=terminal.progress)
    if args.output is not None:
        terminal.progress(f"writing {args.output}")
        as_arrays = Path(args.output).suffix.lower() == ".npz"
        (result.to_npz if as_arrays else result.to_csv)(args.output)
    return result


def _maze(args: argparse.Namespace) -> BlockResult:
    start, goals, pits = options.cells(args)
    changes = {"start": start, "pits": pits, "wall": args.wall} | options.rules(args)
    block = MazeBlock.load(args.file, goals, **changes)
    result = _solved(args, block, block.rules.gamma)
    value = arrival = None
    if block.start is not None:
        value = result.value(block.start[0] * block.shape[1] + block.start[1])
        arrival = result.arrival()
    options.state_assumptions(block, args)
    summary.of_walk(block, result, value, arrival, result.count_cut_off(), args.json)
    if summary.has_pictures(block, args.json) and (whole := result.gather()):
        summary.pictures(options.load_maze(args), *whole)
    return result


def _model(args: argparse.Namespace, saved: bool) -> BlockResult:
    gamma = inputs.model_discount(args)
    block = Block.load(args.file) if saved else Block.from_mdp(MDP.from_csv(args.file))
    start = None if args.start is None else inputs.state(block, args.start)
    result = _solved(args, block, gamma)
    value = None if start is None else result.value(block.state_names[start])
    small = summary.of_states(block, result, start, value, args.json, args.output is not None)
    if small and (whole := result.gather()):
        summary.table((MDP.load if saved else MDP.from_csv)(args.file), *whole)
    return result
