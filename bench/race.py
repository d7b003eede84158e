"""Race `solve` against the peers and the named methods on one workload."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.measure import NAMED, TOL, Run, measure, store
from bench.peers import PEERS, applies
from bench.workloads import ALL, CLIFFS, GOALS

MARGIN = 1.15  # A rival is stopped only when it has lost by this much more than it need.
LEAST_SECONDS = 0.2  # No limit is shorter, since a first solve may have code to load.
OUR_SECONDS = 60


@dataclass
class Race:
    name: str
    states: int
    ours: Run
    peers: list[Run] = field(default_factory=list)
    named: list[Run] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        """The fastest peer's time over ours: a lower bound if that peer was stopped."""
        peer = fastest(self.peers)
        return peer.seconds / self.ours.seconds if peer else np.nan

    @property
    def met(self) -> bool:
        named = fastest(self.named)
        outrun = named is not None and self.ours.seconds > 2 * named.seconds
        return self.ours.finished and self.ratio >= GOALS[self.name] and not outrun


def fastest(runs: list[Run]) -> Run | None:
    return min((run for run in runs if not run.fault), key=lambda run: run.seconds, default=None)


def agrees(run: Run, ours: Run) -> bool:
    """Whether the values agree to six digits of the largest."""
    slack = 5e-6 * np.abs(ours.values).max() + ours.error_bound
    return bool(np.abs(run.values - ours.values).max() <= slack)


def checked(solver: str, folder: Path, limit: float, ours: Run) -> Run:
    """Most peers stop on a small change, not a small error, so they get tighter tries too."""
    for tol in (TOL, TOL / 100, TOL / 10_000) if solver in PEERS else (TOL,):
        run = measure(solver, folder, limit, tol)
        if not run.finished or agrees(run, ours):
            return run
    run.fault = f"disagrees by {np.abs(run.values - ours.values).max():.1e}"
    return run


def race(name: str, patience: float, only: list[str] | None = None) -> Race:
    """A peer runs until it has lost by the goal and had `patience` seconds, or trails another."""
    w = ALL[name]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store(w, folder)
        # A first run leaves the kernels compiled, so that the second times and weighs no compiler.
        ours = measure("solve", folder, OUR_SECONDS, once=True)
        if ours.finished:
            ours = measure("solve", folder, OUR_SECONDS)
        result = Race(name, len(w.terminal), ours)
        if not ours.finished:
            return result

        # The goal for a tiny model is set against QuantEcon, which also starts from Python.
        tiny = len(w.terminal) <= 16
        limit = max(MARGIN * GOALS[name] * ours.seconds, patience)
        for peer in PEERS if only is None else only:
            if applies(peer, w) and (peer.startswith("quantecon") or not tiny):
                run = checked(peer, folder, max(limit, LEAST_SECONDS), ours)
                result.peers.append(run)
                if run.finished:
                    limit = min(limit, MARGIN * run.seconds)
        if name in CLIFFS:
            limit = max(ours.seconds, LEAST_SECONDS)
            result.named = [checked(method, folder, limit, ours) for method in NAMED]
    return result
