"""Grid worlds: read or generated, compiled to an `MDP`, and mapped back to cells."""

from fastdp.maze.generators import GENERATORS
from fastdp.maze.layout import FLOOR, GOAL, PIT, WALL
from fastdp.maze.maze import Maze
from fastdp.maze.rules import Rules
from fastdp.maze.scenarios import Scenario, run_scenarios

__all__ = [
    "FLOOR",
    "GENERATORS",
    "GOAL",
    "PIT",
    "WALL",
    "Maze",
    "Rules",
    "Scenario",
    "run_scenarios",
]
