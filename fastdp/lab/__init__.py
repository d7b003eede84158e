"""A laboratory: pictures, traces, rollouts, comparisons and experiment grids."""

from fastdp.lab.comparison import Comparison, Entry, compare
from fastdp.lab.grids import RunError, run_grid
from fastdp.lab.methods import METHODS
from fastdp.lab.pictures import animate, draw
from fastdp.lab.plots import plot_convergence, plot_scaling
from fastdp.lab.runs import read_runs
from fastdp.lab.sampling import Rollouts, rollouts
from fastdp.lab.tracing import trace

__all__ = [
    "METHODS",
    "Comparison",
    "Entry",
    "Rollouts",
    "RunError",
    "animate",
    "compare",
    "draw",
    "plot_convergence",
    "plot_scaling",
    "read_runs",
    "rollouts",
    "run_grid",
    "trace",
]
