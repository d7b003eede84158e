"""Convergence and scaling plots. They need matplotlib, and leave pyplot's state alone."""

import io
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.lab.comparison import Comparison
from fastdp.lab.methods import METHODS, OVER_BUDGET
from fastdp.lab.pictures import format_of
from fastdp.lab.runs import read_runs
from fastdp.solvers.result import Result

FORMATS = {".png": "png", ".svg": "svg", ".pdf": "pdf", ".jpg": "jpeg", ".jpeg": "jpeg"}
_SETTINGS = "generator", "slip", "gamma", "tol", "cpu"
_MOST_PANELS = 36


@cache
def _figure_class() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("plots need matplotlib: python -m pip install matplotlib") from None

    class Plot(Figure):
        """A notebook shows a plain figure only after pyplot has been imported."""

        def _repr_png_(self) -> bytes:
            self.savefig(data := io.BytesIO(), format="png")
            return data.getvalue()

    return Plot


def check(path: PathLike) -> None:
    """Fail now, and not after a long run, if no plot could be saved under this name."""
    format_of(path, FORMATS)
    _figure_class()


def _panels(count: int, **shared: bool) -> tuple[Any, list]:
    cols = min(count, 2 if count == 4 else 3)
    rows = -(-count // cols)
    figure = _figure_class()(figsize=(1.7 + 4 * cols, 3.7 * rows), layout="constrained")
    panels = list(figure.subplots(rows, cols, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    for panel in panels:
        panel.grid(color="0.92")
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels[:count]


def _colours(methods: Iterable[str]) -> dict[str, str]:
    """The usual methods keep their colours from plot to plot."""
    names = [name for name in dict.fromkeys([*METHODS, *sorted(methods)]) if name != "solve"]
    return {name: f"C{place}" for place, name in enumerate(names)} | {"solve": "k"}


def _finished(figure: Any, path: PathLike | None) -> Any:
    handles: dict[str, Any] = {}
    for panel in figure.axes:
        lines, labels = panel.get_legend_handles_labels()
        handles |= zip(labels, lines, strict=True)
    if handles:
        names = sorted(handles, key=lambda name: name in (OVER_BUDGET, "policy settled"))
        figure.legend([handles[n] for n in names], names, loc="outside right upper", frameon=False)
    if path is not None:
        kind = format_of(path, FORMATS)
        with replacing(path) as file:
            figure.savefig(file, format=kind)
    return figure


def plot_convergence(
    runs: Comparison | Result | Iterable[Result], path: PathLike | None = None
) -> Any:
    """A matplotlib figure of residuals: against work for a comparison, else against iterations."""
    if isinstance(runs, Comparison):
        return _finished(_against_work(runs), path)
    figure, (panel,) = _panels(1)
    results = [runs] if isinstance(runs, Result) else list(runs)
    floor = _floor(result.residuals for result in results)
    for place, result in enumerate(results, 1):
        rounds, label = np.arange(len(result.residuals)) + 1, f"{place}. {result.method}"
        style = ".-" if len(rounds) < 60 else "-"
        panel.plot(rounds, np.maximum(result.residuals, floor), style, label=label)
    panel.set(xlabel="iteration", ylabel="residual", yscale="log")
    return _finished(figure, path)


def _floor(residuals: Iterable[np.ndarray]) -> float:
    """Where a residual of 0 goes on a logarithmic axis: well below all the others."""
    return min([1e-9, *(0.1 * part.min(where=part > 0, initial=np.inf) for part in residuals)])


def _against_work(comparison: Comparison) -> Any:
    figure, (values, policy) = _panels(2, sharex=True)
    floor = _floor(entry.curve["residual"] for entry in comparison)
    colours = _colours(entry.method for entry in comparison)
    for entry in comparison:
        work, colour = entry.curve["sweeps"], colours[entry.method]
        residuals, wrong = np.maximum(entry.curve["residual"], floor), entry.curve["wrong_actions"]
        style = "*" if entry.method == "solve" else ".-" if len(work) < 60 else "-"
        look = {"color": colour, "markersize": 13 if style == "*" else 5, "linewidth": 1.4}
        values.plot(work, residuals, style, label=entry.method, **look)
        policy.plot(work, wrong, style, **look)
        if entry.policy_settled is not None:
            height = residuals[np.searchsorted(work, entry.policy_settled)]
            values.plot(entry.policy_settled, height, "o", color=colour, mfc="w", mew=1.6, zorder=3)
        if entry.seconds is None:
            values.plot(work[-1:], residuals[-1:], "x", color=colour, mew=2, ms=8)
            policy.plot(work[-1:], wrong[-1:], "x", color=colour, mew=2, ms=8)
    if any(entry.policy_settled is not None for entry in comparison):
        values.plot([], [], "o", color="0.4", mfc="w", mew=1.6, label="policy settled")
    if any(entry.seconds is None for entry in comparison):
        values.plot([], [], "x", color="0.4", mew=2, label=OVER_BUDGET)
    values.set(title="The values", xlabel="work, in sweeps", ylabel="residual", yscale="log")
    policy.set(title="The policy", xlabel="work, in sweeps", ylabel="states with a wrong action")
    most = max(1, policy.dataLim.y1)
    policy.set_ylim(-0.04 * most, 1.05 * most)
    policy.yaxis.get_major_locator().set_params(integer=True)
    totals = [entry.sweeps for entry in comparison if entry.sweeps]
    if totals and max(totals) > 12 * min(totals):
        values.set_xscale("log")
    return figure


def plot_scaling(table: PathLike, path: PathLike | None = None) -> Any:
    """A matplotlib figure of time against size, from the CSV file of a grid.

    Each setting has a panel, and each method a line through its median over seeds.
    """
    groups: dict[tuple, dict] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    runs = read_runs(table)
    for run in runs:
        groups[tuple(run[name] for name in _SETTINGS)][run["method"]][run["size"]].append(run)
    if not 0 < len(groups) <= _MOST_PANELS:
        raise ValueError(f"{table} has {len(groups)} settings; a plot takes 1 to {_MOST_PANELS}")
    colours = _colours(run["method"] for run in runs)
    figure, panels = _panels(len(groups), sharey=True)
    for panel, (setting, lines) in zip(panels, sorted(groups.items()), strict=True):
        for method, sizes in sorted(lines.items()):
            _scaling_line(panel, method, sizes, colours[method])
        title = "{}, slip {:g}, γ {:g}".format(*setting)
        for place, extra in ((3, ", tol {:g}"), (4, "\n{}")):
            if len({other[place] for other in groups}) > 1:
                title += extra.format(setting[place])
        panel.set_title(title, parse_math=False)
        panel.set(xlabel="cells", xscale="log", yscale="log")
        if panel.get_subplotspec().is_first_col():
            panel.set_ylabel("seconds")
    return _finished(figure, path)


def _scaling_line(panel: Any, method: str, sizes: dict[int, list[dict]], colour: str) -> None:
    """A run over budget took at least its budget, so a median with one in it gets a cross."""
    cells, medians = np.array(sorted(sizes)) ** 2, []
    for size in sorted(sizes):
        over = [run["status"] == OVER_BUDGET for run in sizes[size]]
        times = [
            run["budget" if late else "seconds"]
            for run, late in zip(sizes[size], over, strict=True)
        ]
        medians.append(np.median(times))
        panel.vlines(size**2, min(times), max(times), color=colour, linewidth=1)
        if 2 * sum(over) >= len(over):
            panel.plot(size**2, medians[-1], "x", color=colour, mew=2, ms=10)
            panel.plot([], [], "x", color="0.4", mew=2, label=OVER_BUDGET)
    panel.plot(cells, medians, ".-", color=colour, label=method)
