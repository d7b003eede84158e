"""The input of a command that takes a maze, a transitions CSV or a saved model alike."""

import argparse
from collections.abc import Callable

from fastdp import archive
from fastdp.cli import options, terminal
from fastdp.maze import Maze
from fastdp.model import MDP, is_transitions_csv
from fastdp.mpi import Block


def add_file(parser: argparse.ArgumentParser) -> None:
    """The arguments that `load` reads."""
    kinds = "a maze in any format, a transitions CSV or a saved model"
    parser.add_argument("file", metavar="FILE", help=kinds)
    options.add_maze(parser)


def load(args: argparse.Namespace) -> tuple[Maze | MDP, float]:
    """What `args.file` holds, and its discount."""
    read: Callable[[str], MDP]
    if archive.kind_of(args.file) is not None:
        read = MDP.load
    elif is_transitions_csv(args.file):
        read = MDP.from_csv
    else:
        maze = options.load_maze(args)
        return maze, maze.rules.gamma
    gamma = model_discount(args)
    terminal.progress(f"reading {args.file}")
    return read(args.file), gamma


def model_discount(args: argparse.Namespace) -> float:
    """The discount for a file that holds a model, to which no maze's option applies."""
    refuse(args, options.MAZE_ONLY, "a model, not a maze")
    if args.gamma is None:
        raise terminal.Failure(
            f"{args.file} does not say its discount: give --gamma, such as 0.95, or 1 for none"
        )
    return args.gamma


def state_assumptions(model: Maze | MDP, args: argparse.Namespace) -> None:
    if isinstance(model, Maze):
        options.state_assumptions(model, args)


def refuse(args: argparse.Namespace, names: tuple[str, ...], holds: str) -> None:
    for name in names:
        if getattr(args, name) is not None:
            flag = name.replace("_", "-")
            raise terminal.Failure(f"--{flag} does not apply: {args.file} holds {holds}")


def state(mdp: MDP | Block, text: str, flag: str = "--start") -> int:
    """The number of the state that a command line names."""
    names = mdp.state_names
    if isinstance(names, range):
        found = [int(text)] if text.isdecimal() and int(text) in names else []
    else:
        found = [number for number, name in enumerate(names) if str(name) == text]
    if not found:
        raise terminal.Failure(f"{flag}: the model has no state {text!r}")
    return found[0]
