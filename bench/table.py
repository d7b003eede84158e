"""Time `fastdp.solve` beside its peers, print a Markdown table and draw a chart.

Exits with status 1 if a goal is missed.
"""

import argparse
import sys
from pathlib import Path

from bench.measure import Run
from bench.peers import PEERS
from bench.race import Race, fastest, race
from bench.workloads import ALL, CLIFFS, GOALS, GROUPS


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"


def outcome(run: Run) -> str:
    return run.fault or "> " * run.stopped + duration(run.seconds)


def ratio(result: Race) -> str:
    peer = fastest(result.peers)
    return "> " * peer.stopped + figure(result.ratio) if peer else ""


def winner(runs: list[Run]) -> str:
    run = fastest(runs)
    if run is None:
        return ""
    return f"{'all' if run.stopped and len(runs) > 1 else run.solver} {outcome(run)}"


def cells(result: Race, with_named: bool) -> dict[str, str]:
    ours = result.ours
    verdict = "met" if result.met else "MISSED" if result.peers or not ours.finished else "no peer"
    details = {
        "Backups a state": figure(ours.sweeps),
        "Error bound": f"{ours.error_bound:.0e}",
        "Building": duration(ours.build_seconds),
        "Peak memory": f"{ours.peak_bytes / 1e6:,.0f} MB",
    }
    return {
        "Workload": result.name,
        "States": f"{result.states:,}",
        "`solve`": outcome(ours),
        "Fastest peer": winner(result.peers),
        "Ratio": ratio(result),
        **({"Best named method": winner(result.named)} if with_named else {}),
        "Goal": f"{figure(GOALS[result.name])}, {verdict}",
        **(details if ours.values is not None else dict.fromkeys(details, "")),
    }


def print_row(items) -> None:
    print("|", " | ".join(items), "|", flush=True)


def print_every_run(results: list[Race]) -> None:
    print()
    print_row(["Workload", "Solver", "Time", "Building", "Peak memory"])
    print_row(["---"] * 5)
    for result in results:
        for run in (result.ours, *result.peers, *result.named):
            costs = [duration(run.build_seconds), f"{run.peak_bytes / 1e6:,.0f} MB"]
            print_row(
                [result.name, run.solver, outcome(run), *(costs if run.finished else ["", ""])]
            )


def draw(results: list[Race], path: Path) -> None:
    """Each workload's two times on a log scale, so the gap between them is the ratio."""
    from matplotlib.figure import Figure

    pairs = [(result, peer) for result in results if (peer := fastest(result.peers))]
    chart = Figure(figsize=(8, 1.3 + 0.32 * len(pairs)), layout="constrained")
    axes = chart.subplots()
    for y, (result, peer) in enumerate(pairs):
        times = result.ours.seconds, peer.seconds
        axes.plot(times, [y, y], color="0.8", linewidth=2)
        axes.plot(times[0], y, "o", color="#0072b2", label="fastdp.solve")
        mark, label = (">", "every peer stopped") if peer.stopped else ("s", "fastest peer")
        axes.plot(times[1], y, mark, color="#d55e00", label=label)
        text = f"{ratio(result)}×" + ("" if peer.stopped else f"  {peer.solver}")
        axes.annotate(text, (max(times), y), (8, 0), textcoords="offset points", va="center")
    axes.set(xscale="log", xlabel="Seconds to solve", ylim=(len(pairs) - 0.5, -0.5))
    axes.set_xlim(right=8 * axes.get_xlim()[1])
    axes.set_yticks(range(len(pairs)), [result.name for result, _ in pairs])
    axes.spines[["top", "right"]].set_visible(False)
    marks = {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    chart.legend(marks.values(), marks, loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.savefig(path, dpi=150)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.table", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["workloads"], help=f"any of: {', '.join([*GROUPS, *ALL])}")
    add("--peers", nargs="*", choices=PEERS, help="run only these; none times fastdp alone")
    add("--patience", type=float, help="least seconds a peer gets (default 5, and 2 on cliffs)")
    add("--every-run", action="store_true", help="also list each solver's time and memory")
    add("--chart", type=Path, default=Path("build/table.png"), help="default: %(default)s")
    options = parser.parse_args()
    names = [name for given in options.names for name in GROUPS.get(given, [given])]
    if unknown := [name for name in names if name not in ALL]:
        parser.error(f"no workload or group is called {unknown[0]}; --help lists them")

    results = []
    for name in names:
        patience = (2 if name in CLIFFS else 5) if options.patience is None else options.patience
        results.append(race(name, patience, options.peers))
        row = cells(results[-1], with_named=not CLIFFS.keys().isdisjoint(names))
        if len(results) == 1:
            print_row(row)
            print_row(["---"] * len(row))
        print_row(row.values())
    if options.every_run:
        print_every_run(results)
    for result in results:
        for run in result.peers + result.named:
            if run.fault:
                print(f"{result.name}: {run.solver} is not counted: {run.fault}", file=sys.stderr)
    if any(fastest(result.peers) for result in results):
        draw(results, options.chart)
        print(f"Chart written to {options.chart}", file=sys.stderr)
    return int(not all(result.met for result in results))


if __name__ == "__main__":
    sys.exit(main())
