"""Make a random maze."""

import argparse

from fastdp.cli import options, terminal
from fastdp.maze import GENERATORS, Maze, Rules, formats
from fastdp.maze.formats import text

_SHAPING = "generator", "loops", "obstacles", "goals", "pits", "terrain"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, share = parser.add_argument, options.number
    add("size", type=options.size, metavar="ROWSxCOLS", help="in cells, walls included")
    add("-o", "--output", metavar="FILE", help=".txt, .npz, .map or an image (else: print it)")
    add("--seed", type=int, default=0, help="(0)")
    add("--generator", choices=GENERATORS, default="dfs", help="(dfs)")
    add("--loops", type=share, default=0.0, metavar="P", help="share of spare doors opened (0)")
    add("--obstacles", type=share, metavar="P", help="share of a field that is blocked (0.2)")
    add("--goals", type=options.count, default=1, metavar="N", help="number of goals (1)")
    add("--pits", type=share, default=0.0, metavar="P", help="share of walls, or of a field (0)")
    add("--terrain", type=share, default=0.0, metavar="P", help="share of floor costing 2-9 (0)")
    options.add_rules(parser)


def run(args: argparse.Namespace) -> None:
    Rules().updated(**options.rules(args))
    if args.output is not None:
        formats.suffix_to_write(args.output)
        options.check_output(args.output)
    terminal.progress("generating")
    rows, cols = args.size
    maze = Maze.generate(rows, cols, args.seed, **{name: getattr(args, name) for name in _SHAPING})
    maze = maze.replace(**options.rules(args))
    if args.output is None:
        terminal.show(text.write(maze).decode().rstrip("\n"))
    else:
        options.save_maze(maze, args.output)
