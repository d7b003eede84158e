"""Several methods on one model, side by side."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

import numpy as np

from fastdp.lab import methods as named
from fastdp.maze import Maze
from fastdp.model import MDP
from fastdp.solvers.core.arguments import real_number
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.result import Result
from fastdp.solvers.solve import solve
from fastdp.solvers.textbook.controls import Step

_TITLES = "method", "rounds", "sweeps", "policy settled", "seconds", "error bound", "status"
CURVE = np.dtype([("sweeps", float), ("residual", float), ("wrong_actions", np.int64)])


@dataclass(frozen=True, eq=False)
class Entry:
    """How one method did. Over budget, the counts and the bound are those of an unfinished run."""

    method: str
    rounds: int
    sweeps: float
    policy_settled: float | None  # The sweep from which every action was optimal, within tol.
    seconds: float | None  # None if over budget.
    error_bound: float
    status: str
    curve: np.ndarray = field(repr=False)  # A CURVE record for each round.


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """An `Entry` for each method. It prints as a table."""

    entries: tuple[Entry, ...]
    budget: float

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __getitem__(self, method: str) -> Entry:
        return {entry.method: entry for entry in self}[named.canonical(method)]

    def _cells(self, entry: Entry) -> tuple[str, ...]:
        more = "+" if entry.seconds is None else ""
        return (
            entry.method,
            f"{entry.rounds:,}{more}" if entry.rounds else "-",
            f"{entry.sweeps:,.0f}{more}" if entry.rounds else "-",
            "-" if entry.policy_settled is None else f"{entry.policy_settled:,.0f}",
            f"> {self.budget:g}" if entry.seconds is None else f"{entry.seconds:.5f}",
            f"{entry.error_bound:.1e}" if entry.error_bound < np.inf else "none",
            entry.status,
        )

    def __repr__(self) -> str:
        rows = [_TITLES, *map(self._cells, self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:-1], strict=True), status]
            )
            for name, *figures, status in rows
        )

    def _repr_html_(self) -> str:
        rows = [("th", _TITLES), *(("td", self._cells(entry)) for entry in self)]
        lines = ("".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) for tag, cells in rows)
        return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def compare(
    model: MDP | Maze,
    gamma: float | None = None,
    methods: Iterable[str] = named.METHODS,
    *,
    tol: float = 1e-6,
    budget: float = 5.0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run each method on a model, or on a maze under its own rules, for at most `budget` seconds.

    The methods are "solve", "vi" (in place), "vi-sync", "pi" (exact) and "pi-K" (K sweeps an
    evaluation). Each runs alone for its time, and once more, watched, for its curve.
    """
    names = list(
        dict.fromkeys(map(named.canonical, [methods] if isinstance(methods, str) else methods))
    )
    budget = real_number("budget", budget)
    if isinstance(model, Maze):
        gamma, model = model.rules.gamma if gamma is None else gamma, model.to_mdp()
    elif gamma is None:
        raise ValueError("give the discount, gamma")
    answer = solve(model, gamma, tol, threads=threads, progress=progress)
    judge, entries = _Judge(answer, tol), []
    for name in names:
        run = partial(named.method(name), model, gamma, tol=tol, threads=threads)
        report = None if progress is None else partial(_labelled, progress, name)
        result, seconds = named.timed(run, budget, report)
        seen: Result | None = answer
        if name == "solve":
            curve = np.array([(answer.sweeps, [0.0, *answer.residuals][-1], 0)], CURVE)
        elif seconds > _patience(budget):  # It could not be stopped in time, and would not be now.
            seen, curve = None, np.empty(0, CURVE)
        else:
            seen, curve = _watched(run, judge, budget if result is None else np.inf, report)
        entries.append(
            Entry(
                name,
                rounds=seen.iterations if seen else len(curve),
                sweeps=seen.sweeps if seen else float(curve["sweeps"].max(initial=0)),
                policy_settled=_settled(curve) if result and name != "solve" else None,
                seconds=seconds if result else None,
                error_bound=seen.error_bound if seen else np.inf,
                status=str(result.status) if result else named.OVER_BUDGET,
                curve=curve,
            )
        )
    return Comparison(tuple(entries), budget)


def _labelled(progress: Progress, name: str, text: str) -> None:
    progress(f"{name}: {text}")


class _Judge:
    """Counts a policy's wrong actions. Trading one tied action for another is no change."""

    def __init__(self, answer: Result, tol: float) -> None:
        q = answer.mdp._sign * answer.q_values()
        best = q.max(axis=1, keepdims=True, initial=-np.inf)
        self._wrong = q < best - 2 * (tol + answer.error_bound)
        self._states = np.flatnonzero(self._wrong.any(axis=1))

    def __call__(self, policy: np.ndarray) -> int:
        return int(np.count_nonzero(self._wrong[self._states, policy.take(self._states)]))


def _watched(
    run: named.Method, judge: _Judge, seconds: float, progress: Progress | None
) -> tuple[Result | None, np.ndarray]:
    """A run that stops with the first round to end after `seconds`, and its curve.

    If that round takes far too long, it is abandoned and there is no result.
    """
    points, deadline = [], perf_counter() + seconds

    def record(step: Step) -> bool:
        points.append((step.sweeps, step.residual, judge(step.policy)))
        return perf_counter() > deadline

    result = named.within(_patience(seconds), partial(run, callback=record), progress)
    return result, np.array(points, CURVE)


def _patience(budget: float) -> float:
    return 2 * budget + 1


def _settled(curve: np.ndarray) -> float | None:
    wrong = np.flatnonzero(curve["wrong_actions"])
    first = wrong[-1] + 1 if len(wrong) else 0
    return float(curve["sweeps"][first]) if first < len(curve) else None
