"""Refusing, at γ = 1, a model with a loop whose total reward grows or swings for ever."""

from collections.abc import Callable

import numpy as np

from fastdp.errors import UnboundedError
from fastdp.kernels.graph import Graph
from fastdp.solvers import graphs
from fastdp.solvers.exits import Exits
from fastdp.solvers.refine import refine
from fastdp.solvers.rows import Rows, assemble

_TILT = 1e-10  # A loop that loses less than this share of its rewards' size counts as level.


def refuse_unbounded(rows: Rows, name: Callable[[int], str]) -> None:
    """Raise UnboundedError if a policy can circle for ever through a positive reward, and not
    lose on average.

    Tilting every reward upward makes such a loop gain. Policy iteration, started from a choice to
    stop at once for nothing, then either ends, or meets a policy that never stops.
    """
    state = _state_on_gaining_loop(rows)
    if state is not None:
        raise UnboundedError(
            f"at gamma = 1 the total reward has no limit: state {name(state)} lies on a loop whose "
            "total grows or swings for ever; use gamma < 1, or mark the states that end an episode"
        )


def _state_on_gaining_loop(rows: Rows) -> int | None:
    positive = rows.acting & (rows.tables.rewards > 0)
    if (stays := positive & ~rows.moving()).any():
        return int(rows.owners[stays.argmax()])
    inside, labels = rows.end_components(rows.acting)
    suspects = np.isin(labels, labels[rows.owners[inside & positive]])
    if not suspects.any():
        return None

    kept = (inside & suspects[rows.owners]).nonzero()[0]
    row_ptr, targets, probs, rewards = rows.parts(kept)
    stoppers, end = suspects.nonzero()[0], len(suspects)
    places = np.searchsorted(rows.owners[kept], stoppers)  # Stopping becomes each state's row 0.
    process = assemble(
        rows.process,
        np.append(suspects, False),
        np.insert(rows.owners[kept], places, stoppers),
        np.append(0, np.insert(np.diff(row_ptr), places, 1).cumsum()),
        np.insert(targets, row_ptr[places], end),
        np.insert(probs, row_ptr[places], 1.0),
        np.insert(rewards + _TILT * np.abs(rewards), places, 0.0),
    )
    values, choice = np.zeros(process.n_states), process.new_choice()
    total = -np.inf
    while (check := process.improve(values, choice, 0.0)).changed and values.sum() > total:
        if check.residual <= check.floor:
            break
        total, own = values.sum(), Exits(chain := process.chain(choice))
        if (circling := own.stranded()).any():
            labels = graphs.components(Graph(chain.tables.row_ptr, chain.tables.targets)).labels
            return int(
                np.where(circling, labels, labels.max() + 1).argmin()
            )  # Farthest downstream.
        only = chain.new_choice()
        refine(own, values, only, chain.improve(values, only), 0.0)
    return None
