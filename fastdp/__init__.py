"""A fast solver for finite Markov decision processes, with proven error bounds."""

from fastdp.errors import ConvergenceWarning, ModelError, UnboundedError
from fastdp.maze import Maze
from fastdp.model import MDP
from fastdp.solvers.controls import Step
from fastdp.solvers.evaluation import evaluate_policy
from fastdp.solvers.policy_iteration import policy_iteration
from fastdp.solvers.result import Result, Status
from fastdp.solvers.solve import solve
from fastdp.solvers.value_iteration import value_iteration

__version__ = "0.1.0"

__all__ = [
    "MDP",
    "ConvergenceWarning",
    "Maze",
    "ModelError",
    "Result",
    "Status",
    "Step",
    "UnboundedError",
    "evaluate_policy",
    "policy_iteration",
    "solve",
    "value_iteration",
]
