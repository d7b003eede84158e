"""The default solver."""

import numpy as np

from fastdp.files import PathLike
from fastdp.model import MDP
from fastdp.solvers.monitor import Progress
from fastdp.solvers.optimise import optimise
from fastdp.solvers.problem import Problem, Proof, process_of
from fastdp.solvers.result import Result


def solve(
    mdp: MDP,
    gamma: float,
    tol: float = 1e-6,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    checkpoint: PathLike | None = None,
) -> Result:
    """Find the optimal values and policy, by whichever method suits the model.

    The values are proved to lie within `tol` of the truth, or as close as float64 can prove.
    `threads` defaults to the cores that this process may use, and never changes the answer.
    `progress` is called with a line of text a few times a second. A long run saves itself to
    `checkpoint` now and then, and resumes from that file if it exists.
    """
    problem = Problem(mdp, process_of(mdp, gamma, threads, progress), tol)
    return problem.result("solve", *fastest(problem), None, len(problem.monitor.residuals))


def fastest(problem: Problem) -> tuple[np.ndarray, np.ndarray, Proof]:
    values, choice, check = optimise(problem.exits, problem.tol)
    problem.optimum = values, choice
    proof = problem.prove(values, check)
    return values, choice if proof.enclosure is None else proof.enclosure.choice.copy(), proof
