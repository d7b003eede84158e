"""Check a Moving AI .scen file against its published lengths."""

import argparse
from time import perf_counter

from fastdp.cli import options, terminal
from fastdp.maze import run_scenarios

_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a .scen file")
    add("--map", metavar="FILE", help="the map, if it is not beside the scenarios")
    add("--sample", type=options.count, metavar="N", help="only N, from the first to the last")
    add("--threads", type=options.count, metavar="N", help="(every core)")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    check(args.file, args.map, args.sample, args.threads, args.json)


def check(
    file: str, map_file: str | None, sample: int | None, threads: int | None, as_json: bool
) -> None:
    began = perf_counter()
    done = run_scenarios(file, map_file, sample=sample, threads=threads, progress=terminal.progress)
    seconds, wrong = perf_counter() - began, [each for each in done if not each.agrees]
    if as_json:
        counts = {"scenarios": len(done), "agree": len(done) - len(wrong), "seconds": seconds}
        terminal.show_json(counts | {"results": [each._asdict() for each in done]})
    else:
        for each in wrong[:_LISTED]:
            terminal.show(f"line {each.line}: published {each.published:g}, found {each.length:g}")
        terminal.show(
            f"{len(done) - len(wrong):,} of {terminal.counted(len(done), 'scenario')} agree "
            f"with the published lengths ({seconds:.3g} s)"
        )
    if wrong:
        raise terminal.Failure(f"{len(wrong):,} of {len(done):,} lengths differ from the file's")
