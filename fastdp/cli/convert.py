"""Save a maze in another format, or with another start, goals or rules."""

import argparse

from fastdp.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a maze in any format")
    parser.add_argument("output", metavar="OUTPUT", help=".txt, .npz, .map or an image")
    options.add_maze(parser)


def run(args: argparse.Namespace) -> None:
    options.check_output(args.output, args.file)
    maze = options.load_maze(args)
    options.save_maze(maze, args.output)
    options.state_assumptions(maze, args)
