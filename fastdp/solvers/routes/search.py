"""One search outward from the exits, which solves a deterministic model."""

import numpy as np

from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.pockets import settle_pockets
from fastdp.solvers.structure.exits import Exits


def search(exits: Exits, tolerance: Tolerance) -> np.ndarray:
    exits.process.monitor.took("search")
    exits.process.monitor.backups += exits.process.n_live
    values = exits.paths.values
    settle_pockets(exits, tolerance, values)
    del exits.paths  # The caller will change them.
    return values
