"""Wavefront iteration: admit states layer by layer, and sweep only those still moving.

Positions count along `order`. A state that has not been admitted has the value NaN.
"""

import numpy as np

from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.stencils import Stencils, best_change, prefetch_stencil
from fastdp.kernels.tables import AHEAD, ONE

# The cursor: states before TAIL are settled, HEAD is the next to admit, and a change can reach
# LAG layers back.
TAIL, HEAD, LAG, BACKUPS = range(4)


@inline
def _layers_back(opens: np.ndarray, position: int, layers: int) -> int:
    """The start of the layer that is `layers` before the one holding `position`."""
    while position > 0:
        if opens[position]:
            if layers == 0:
                break
            layers -= 1
        position -= 1
    return position


@kernel
def advance(
    stencils: Stencils,
    gamma: float,
    order: np.ndarray,
    opens: np.ndarray,
    settled: float,
    reach: int,
    backups: int,
    cursor: np.ndarray,
    values: np.ndarray,
) -> None:
    """Move the front on until all is settled or `cursor[BACKUPS]` passes `backups`.

    A value is settled when it moves by less than `settled`, or when it is `reach` positions
    behind the front.
    """
    count, tail, head = len(order), cursor[TAIL], cursor[HEAD]
    while tail < count and cursor[BACKUPS] < backups:
        front, layers = head, cursor[LAG]  # Fewer would leave the window waiting for them.
        while front < count and layers > 0:
            front += 1
            layers -= front < count and opens[front]
        tail = tail if tail > head - reach else head - reach
        moving = waiting = np.uint64(head)
        layers = 0
        for position in range(np.uint64(tail), np.uint64(front)):
            if position + AHEAD + AHEAD < np.uint64(front):
                prefetch_stencil(stencils, order[position + AHEAD], order[position + AHEAD + AHEAD])
            state = order[position]
            own = values[state] if position < np.uint64(head) else 0.0
            change, waits = best_change(stencils, gamma, state, values, own)
            values[state] = own + change
            if position < moving and abs(change) > settled + EPSILON * abs(own):
                moving = np.uint64(position)
            if waits and position < waiting:
                waiting = np.uint64(position)
        for position in range(waiting + ONE, np.uint64(head + (head < count))):
            layers += opens[position]
        cursor[LAG] = layers if layers > cursor[LAG] else cursor[LAG]
        cursor[BACKUPS] += front - tail
        tail = np.int64(moving)
        if tail < count:
            tail = _layers_back(opens, tail, cursor[LAG])
        cursor[TAIL], cursor[HEAD], head = tail, front, front
