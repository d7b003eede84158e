"""With a discount, the states that cannot exit have values too, which no search finds."""

from dataclasses import replace

import numpy as np

from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.components import by_components
from fastdp.solvers.structure.exits import Exits


def settle_pockets(exits: Exits, tolerance: Tolerance, values: np.ndarray) -> None:
    """Solve them apart, so that a few cannot leave the whole model to policy iteration."""
    process = exits.process
    if process.gamma == 1 or exits.worst_move >= exits.best_move or not process.can_expand:
        return
    states = exits.stranded_states
    if 0 < len(states) < process.n_live / 2:
        pockets = Exits(replace(process.among(exits.stranded()), checkpoint=None))
        closely = tolerance.scaled((1 - process.gamma) / 4)
        values[states] = by_components(pockets, closely).values[states]
