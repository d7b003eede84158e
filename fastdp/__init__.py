"""A fast solver for finite Markov decision processes, with proven error bounds."""

from fastdp.errors import ConvergenceWarning, ModelError, UnboundedError
from fastdp.maze import Maze
from fastdp.model import MDP

__version__ = "0.1.0"

__all__ = [
    "MDP",
    "ConvergenceWarning",
    "Maze",
    "ModelError",
    "UnboundedError",
]
