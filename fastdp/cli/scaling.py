"""Plot time against size, from the CSV file of a grid."""

import argparse

from fastdp import lab
from fastdp.cli import options, terminal
from fastdp.lab import plots


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="written by 'fastdp grid'")
    add("-o", "--output", required=True, metavar="FILE", help=", ".join(plots.FORMATS))


def run(args: argparse.Namespace) -> None:
    plots.check(args.output)
    options.check_output(args.output, args.file)
    lab.plot_scaling(args.file, args.output)
    terminal.show(f"wrote {args.output}")
