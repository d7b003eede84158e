"""Checking the arguments that all solvers take."""

from numbers import Integral, Real

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.threads import default_threads
from fastdp.model import MDP
from fastdp.solvers.core.monitor import Monitor, Progress
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance

_BYTES_A_STATE = 22  # Values, policy, search order and marks.


def whole_number(name: str, number: int | None, least: int) -> None:
    if number is not None and not (isinstance(number, Integral) and number >= least):
        raise ValueError(f"{name} must be a whole number, {least} or more, not {number!r}")


def real_number(name: str, number: float, most: float = np.inf) -> float:
    if not (isinstance(number, (float, Real)) and 0 <= number <= most):
        allowed = "0 or more" if most == np.inf else f"from 0 to {most}"
        raise ValueError(f"{name} must be a number {allowed}, not {number!r}")
    return float(number)


def function(name: str, given: object) -> None:
    if given is not None and not callable(given):
        raise TypeError(f"{name} must be a function, not {given!r}")


def process_of(
    mdp: MDP,
    gamma: float,
    threads: int | None = None,
    progress: Progress | None = None,
    rewarded: bool = True,
) -> Process:
    if not isinstance(mdp, MDP):
        raise TypeError(f"expected a fastdp.MDP, not {type(mdp).__name__}")
    if rewarded:
        mdp._require_rewards()
    whole_number("threads", threads, 1)
    function("progress", progress)
    memory.require(_BYTES_A_STATE * mdp.n_states, f"solving {mdp.n_states:,} states")
    # Counting the cores would be a good part of a tiny solve.
    is_tiny = mdp.n_states * len(mdp._form.probs) <= tuning.SHARED_WORK
    gamma, threads = (
        real_number("gamma", gamma, 1),
        threads or (1 if is_tiny else default_threads()),
    )
    return Process(mdp._form, mdp._live, gamma, threads, Monitor(progress))


def tolerance_of(tol: float, rtol: float) -> Tolerance:
    tolerance = Tolerance(real_number("tol", tol), real_number("rtol", rtol, 1))
    if tolerance.absolute == np.inf:
        raise ValueError("tol must be finite")
    return tolerance
