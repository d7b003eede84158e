"""Time one solver on one model, in a process of its own that can be stopped."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import fastdp
from bench.grids import field, walk
from bench.models import Workload, garnet
from bench.peers import PEERS, applies

TOL = 1e-6
SETUP_SECONDS = 120  # For compiling, and for building a model.

NAMED = {
    "value iteration": lambda *given, tol: fastdp.value_iteration(*given, tol),
    "policy iteration": lambda *given, tol: fastdp.policy_iteration(*given, tol=tol),
    "truncated policy iteration": lambda *given, tol: fastdp.policy_iteration(*given, 20, tol=tol),
}
OURS = NAMED | {"solve": lambda *given, tol: fastdp.solve(*given, tol)}

# Forking from one server saves every run from importing the peers again.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "quantecon", "mdpsolver", "stormpy"])


@dataclass
class Run:
    """The best of a few solves. If `stopped`, `seconds` is how long the first had been given."""

    solver: str
    seconds: float
    stopped: bool = False
    fault: str = ""  # Why the run does not count.
    build_seconds: float = np.nan
    peak_bytes: float = np.nan  # For the solver's model and the solve, above the input arrays.
    values: np.ndarray | None = None
    sweeps: float = np.nan
    error_bound: float = np.nan

    @property
    def finished(self) -> bool:
        return not self.stopped and not self.fault


def store(w: Workload, folder: Path) -> None:
    for name, array in w._asdict().items():
        np.save(folder / name, array)


def measure(solver: str, folder: Path, limit: float, tol: float = TOL, once: bool = False) -> Run:
    """Run `solver` on the model stored in `folder`, stopping a solve after `limit` seconds."""
    inbox, outbox = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=_report, args=(solver, folder, tol, outbox), daemon=True)
    process.start()
    outbox.close()
    run, wait = Run(solver, limit, fault="never started"), SETUP_SECONDS
    try:
        while not (once and run.finished) and inbox.poll(wait):
            news = inbox.recv()
            wait = limit if news == "solving" else SETUP_SECONDS
            if isinstance(news, Run):
                run = news
            elif run.values is None:
                run = Run(solver, limit, stopped=True)
    except EOFError:
        if run.stopped:
            run = Run(solver, limit, fault="crashed")
    finally:
        process.kill()
        process.join()
    return run


def _prepare(solver: str, w: Workload, tol: float) -> Callable:
    if solver in PEERS:
        return PEERS[solver](w, tol)
    return partial(OURS[solver], fastdp.MDP.from_csr(*w[:-1]), w.gamma, tol=tol)


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _report(solver: str, folder: Path, tol: float, outbox) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The peers log from C++.
    try:
        *arrays, gamma = (np.load(folder / f"{name}.npy") for name in Workload._fields)
        w = Workload(*arrays, float(gamma))
        # Load compiled code on small models: dense and sparse, with and without a goal.
        small = [walk(field(size, 0.1, 0), 0.2, 1.0) for size in (5, 24)]
        if w.gamma < 1:
            small = [model._replace(gamma=0.9) for model in (*small, garnet(400, 3, 3, 0.9, 0))]
        for model in small:
            if solver in OURS or applies(solver, model):
                _prepare(solver, model, tol)()
        _repeat(solver, w, tol, outbox)
    except Exception as error:
        outbox.send(Run(solver, np.nan, fault=repr(error)))


def _repeat(solver: str, w: Workload, tol: float, outbox) -> None:
    """Solve a fresh model three times: more if that is very quick, and fewer if it is slow."""
    run, resting, began = Run(solver, np.inf, build_seconds=np.inf), _peak_bytes(), time.time()
    for count in range(1, 1000):
        start = time.perf_counter()
        solve = _prepare(solver, w, tol)
        run.build_seconds = min(run.build_seconds, time.perf_counter() - start)
        outbox.send("solving")
        start = time.perf_counter()
        answer = solve()
        run.seconds = min(run.seconds, time.perf_counter() - start)
        outbox.send("solved")
        if count == 1:
            run.peak_bytes = _peak_bytes() - resting
        if solver in PEERS:
            run.values = answer
        else:
            run.values, run.sweeps, run.error_bound = (
                answer.values,
                answer.sweeps,
                answer.error_bound,
            )
            run.fault = "" if answer.converged else f"not converged: {answer.status}"
        outbox.send(run)
        del solve, answer
        if time.time() - began > (0.3 if count >= 3 else 2):
            return
