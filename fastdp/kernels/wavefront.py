"""Wavefront iteration: admit states layer by layer, and sweep only those still moving.

Positions count along `order`. A state that has not been admitted has the value NaN.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.bellman import EPSILON, best_known
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import ONE, Tables, entries, span, target

# The cursor: states before TAIL are settled, those before ACTIVE seem so, and HEAD is the next
# to admit. A change can reach LAG layers back. The window holds rows from FILLED on.
TAIL, ACTIVE, HEAD, LAG, FILLED, STEPS, BACKUPS = range(7)
PERIOD = 5  # One sweep in so many weighs every action; the others follow the chosen ones.
LANES = 3  # Entries that a following backup reads at a time.


class Window(NamedTuple):
    """The chosen rows of the states near the front, with self-loops solved, in a ring.

    All rows are padded to one width, so that following them takes no unpredictable branch.
    """

    targets: np.ndarray  # (a power of two, a multiple of LANES)
    weights: np.ndarray  # the same shape
    rewards: np.ndarray
    leaks: np.ndarray


@inline
def _choose(
    tables: Tables, gamma: float, state: int, values: np.ndarray, window: Window, slot: int
) -> bool:
    """Put the best row of `state` in the window. Returns whether it waits for a next state."""
    old, values[state] = values[state], np.nan
    best, row, waits = best_known(tables, gamma, state, values)
    base = span(tables.state_ptr, tables.patterns, state)[2]
    column, moving = np.uint64(0), 0.0
    for entry in entries(tables.row_ptr, row):
        next_state = target(tables.targets, entry, base)
        known = values[next_state] == values[next_state]
        prob = tables.probs[entry] if known else 0.0
        window.targets[slot, column] = next_state if known else state
        window.weights[slot, column] = prob
        moving += prob
        column += ONE
    scale = 1 / ((1 - gamma) + gamma * moving)
    for lane in range(np.uint64(window.targets.shape[1])):
        used = lane < column
        window.targets[slot, lane] = window.targets[slot, lane] if used else state
        window.weights[slot, lane] = window.weights[slot, lane] * gamma * scale if used else 0.0
    window.rewards[slot], window.leaks[slot] = tables.rewards[row] * scale, (1 - gamma) * scale
    values[state] = old if old == old else best
    return waits


@inline
def _follow(window: Window, slot: int, state: int, values: np.ndarray, settled: float) -> bool:
    """Back up `state` by its row in the window. Returns whether its value moved."""
    old = values[state]
    change = window.rewards[slot] - window.leaks[slot] * old
    group = np.uint64(0)
    while group < np.uint64(window.targets.shape[1]):
        for lane in range(LANES):
            column = group + np.uint64(lane)
            change += window.weights[slot, column] * (values[window.targets[slot, column]] - old)
        group += np.uint64(LANES)
    values[state] = old + change
    return abs(change) > settled + EPSILON * abs(old)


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
    tables: Tables,
    gamma: float,
    order: np.ndarray,
    opens: np.ndarray,
    settled: float,
    window: Window,
    cursor: np.ndarray,
    reach: int,
    backups: int,
    values: np.ndarray,
) -> int:
    """Move the front on until all is settled or `cursor[BACKUPS]` passes `backups`.

    A value is settled when it moves by less than `settled`, or when it is `reach` positions
    behind the front. Returns 0, or the size of window needed to go on.
    """
    count, mask = len(order), np.uint64(len(window.rewards) - 1)
    tail, active, head = cursor[TAIL], cursor[ACTIVE], cursor[HEAD]
    while tail < count and cursor[BACKUPS] < backups:
        front = head + (head < count)
        while front < count and not opens[front]:
            front += 1
        if head - tail > reach:
            tail = head - reach
            active = active if active > tail else tail
        if front - tail > len(window.rewards):
            cursor[TAIL] = tail
            return front - tail
        thorough = cursor[STEPS] % PERIOD == 0 or active == count or active < cursor[FILLED]
        start = tail if thorough else active
        cursor[FILLED] = start if start < cursor[FILLED] else cursor[FILLED]
        # The last layer chose its rows before it knew the new one, so it chooses again.
        rechoose = start if thorough else _layers_back(opens, head - 1, 0)
        start = start if start < rechoose else rechoose
        moving = waiting = head

        for position in range(np.uint64(head), np.uint64(front)):
            _choose(tables, gamma, order[position], values, window, position & mask)
        for position in range(np.uint64(start), np.uint64(rechoose)):
            if _follow(window, position & mask, order[position], values, settled):
                moving = moving if moving < np.int64(position) else np.int64(position)
        for position in range(np.uint64(rechoose), np.uint64(head)):
            if _choose(tables, gamma, order[position], values, window, position & mask):
                waiting = waiting if waiting < np.int64(position) else np.int64(position)
            if _follow(window, position & mask, order[position], values, settled):
                moving = moving if moving < np.int64(position) else np.int64(position)

        while waiting < head and _layers_back(opens, head, cursor[LAG]) > waiting:
            cursor[LAG] += 1
        active = count if moving == count else _layers_back(opens, moving, cursor[LAG])
        tail = active if thorough or active < tail else tail
        cursor[BACKUPS] += front - start
        cursor[STEPS] += 1
        head = front
        cursor[TAIL], cursor[ACTIVE], cursor[HEAD] = tail, active, head
    return 0
