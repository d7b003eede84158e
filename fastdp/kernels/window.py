"""What a wavefront knows of each state, and its worklist of retired states that need a backup."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.graph import Graph, edges
from fastdp.kernels.jit import inline
from fastdp.kernels.lanes import successor
from fastdp.kernels.tables import Index, target

# The cursor: states before TAIL have retired, and those before NEAR soon may. The last step let in
# those from YOUNG to HEAD, in STRIDE layers. The worklist runs from FIRST to LAST. BACKUPS includes
# those from it, which are CHASED.
TAIL, NEAR, YOUNG, HEAD, STRIDE, BACKUPS, CHASED, FIRST, LAST, CURSOR = range(10)
# The marks. A state is WATCHED once a predecessor has retired, and CHECKED once it nears the tail.
QUIET, CHECKED, WATCHED, RETIRED, LISTED = (np.uint8(1 << bit) for bit in range(5))


class Window(NamedTuple):
    cursor: np.ndarray
    marks: np.ndarray  # For each state.
    boosts: np.ndarray  # For each position and action, its over-relaxation in 256ths.
    worklist: np.ndarray  # A ring, longer than the order by up to a power of 2.

    @classmethod
    def new(cls, states: int, positions: int, actions: int, cursor: int = CURSOR) -> Window:
        counts, marks = np.zeros(cursor, np.int64), np.zeros(states, np.uint8)
        counts[STRIDE] = 1
        boosts = np.zeros(positions * actions, np.uint8)
        return cls(counts, marks, boosts, np.empty(1 << positions.bit_length(), np.uint32))

    def reopen(self, states: np.ndarray | slice) -> None:
        """Take all the admitted `states` back into the window, and empty the worklist."""
        self.marks[states] = 0
        self.cursor[[TAIL, NEAR, FIRST, LAST]] = 0

    @property
    def has_work(self) -> bool:
        return self.cursor[FIRST] != self.cursor[LAST]


@inline
def slot(window: Window, place: Index) -> np.uint64:
    return place & np.uint64(len(window.worklist) - 1)


@inline
def enlist(window: Window, state: Index, last: Index, needed: bool) -> np.uint64:
    """If `needed`, and `state` has retired but is not listed, list it. Returns the list's end."""
    mark = window.marks[state]
    needed &= mark & (RETIRED | LISTED) == RETIRED
    window.marks[state], window.worklist[slot(window, last)] = mark | LISTED * needed, state
    return last + np.uint64(needed)


@inline
def wake(predecessors: Graph, window: Window, state: Index, last: Index, needed: bool) -> np.uint64:
    """`enlist` the predecessors of `state`."""
    edge, beyond, base = edges(predecessors, state)
    while edge < beyond:
        last = enlist(window, target(predecessors.targets, edge, base), last, needed)
        edge = successor(edge)
    return last


@inline
def disturb(predecessors: Graph, window: Window, state: Index) -> None:
    window.cursor[LAST] = wake(predecessors, window, state, np.uint64(window.cursor[LAST]), True)


@inline
def rewind(window: Window, first: Index, last: Index) -> None:
    """Keep this part of the worklist, at the ring's start if it can, so most is never touched."""
    if first == last or last - first <= first < last <= np.uint64(len(window.worklist)):
        for place in range(last - first):
            window.worklist[place] = window.worklist[first + place]
        first, last = np.uint64(0), last - first
    window.cursor[FIRST], window.cursor[LAST] = first, last
