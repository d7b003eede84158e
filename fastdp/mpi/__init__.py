"""Solving one model on many MPI ranks, each of which holds only a block of its states.

Every rank of the communicator must make the same calls in the same order. See docs/mpi.md.
"""

from fastdp.mpi.block import Block
from fastdp.mpi.mazes import MazeBlock
from fastdp.mpi.result import BlockResult
from fastdp.mpi.solver import solve
from fastdp.mpi.team import together

__all__ = ["Block", "BlockResult", "MazeBlock", "solve", "together"]
