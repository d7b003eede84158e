"""Wavefront iteration: admit states layer by layer, and sweep only the window behind the front.

Once most states at the window's tail have stopped moving, they all retire. The few that have not,
and any that a later change disturbs, are chased down from a worklist.
Positions count along `order`, or are the states themselves if that is None. A state that has not
been admitted has the value NaN.
"""

from typing import NamedTuple

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import (
    LANES,
    add_scaled,
    larger,
    largest,
    load_bytes,
    prefetch,
    ratios,
    smaller,
    spread,
    store_bytes,
    times,
)
from fastdp.kernels.stencils import Stencils, fetch_stencil, gains, neighbour
from fastdp.kernels.tables import AHEAD, ONE, Index
from fastdp.kernels.window import (
    BACKUPS,
    CHASED,
    CHECKED,
    FIRST,
    HEAD,
    LAST,
    LISTED,
    NEAR,
    QUIET,
    RETIRED,
    STRIDE,
    TAIL,
    WATCHED,
    YOUNG,
    Window,
    disturb,
    enlist,
    rewind,
    slot,
    wake,
)

_ZERO, _LANES = np.uint64(0), np.uint64(LANES)
_ROUNDING = EPSILON / 2  # A change of this share of a value may be lost in storing it.


class Pace(NamedTuple):
    settled: float  # A value is quiet if it moves by less than this,
    blur: float  # plus this share of itself.
    damping: float  # How far later neighbours are supposed to follow a change, from 0 to 1.
    leap: float  # A larger change is not over-relaxed, since an overshoot would take long to undo.
    least: float = -np.inf  # No first value is lower.
    reach: int = 0  # Unless 0, the most positions in the window. Then nothing is chased.


@inline
def _state(order: np.ndarray | None, position: Index) -> np.uint64:
    if order is None:
        return np.uint64(position)
    return np.uint64(order[position])


@inline
def _visit(
    stencils: Stencils, order: np.ndarray | None, values: np.ndarray, position: Index
) -> np.uint64:
    """`_state`, for a sweep. It asks for what a later one will need, where they jump about."""
    if order is not None:
        later = np.uint64(order[min(position + AHEAD + AHEAD, np.uint64(len(order) - 1))])
        prefetch(values, later)
        fetch_stencil(stencils, stencils.patterns, later)
    return _state(order, position)


@inline
def _is_within(pace: Pace, change: float, own: float, more: float) -> bool:
    return abs(change) <= pace.settled + (pace.blur + more) * abs(own)


@inline
def _change(stencils: Stencils, state: Index, values: np.ndarray) -> float:
    best = largest(gains(stencils, state, _ZERO, values, values[state], True)[0])
    for first in range(_LANES, np.uint64(len(stencils.actions)), _LANES):
        best = max(best, largest(gains(stencils, state, first, values, values[state], True)[0]))
    return best


@inline
def _boosted_change(
    stencils: Stencils,
    boosts: np.ndarray,
    leap: float,
    position: Index,
    state: Index,
    values: np.ndarray,
    wary: bool,
) -> float:
    width, best = np.uint64(len(stencils.actions)), spread(0.0)
    for first in range(_ZERO, width, _LANES):
        factors = add_scaled(spread(1.0), load_bytes(boosts, position * width + first), 1 / 256)
        changes = times(gains(stencils, state, first, values, values[state], wary)[0], factors)
        best = larger(best, changes) if first else changes
    change = largest(best)
    return change if abs(change) <= leap else _change(stencils, state, values)


@inline
def _sweep(
    stencils: Stencils,
    boosts: np.ndarray,
    leap: float,
    order: np.ndarray | None,
    values: np.ndarray,
    start: Index,
    stop: Index,
    wary: bool,
) -> None:
    for position in range(start, stop):
        state = _visit(stencils, order, values, position)
        values[state] += _boosted_change(stencils, boosts, leap, position, state, values, wary)


@inline
def _check(
    stencils: Stencils,
    predecessors: Graph,
    window: Window,
    pace: Pace,
    order: np.ndarray | None,
    values: np.ndarray,
    start: Index,
    stop: Index,
) -> None:
    """A sweep that also marks the quiet states, and wakes the retired ones that it disturbs."""
    for position in range(start, stop):
        state = _visit(stencils, order, values, position)
        change = _boosted_change(stencils, window.boosts, pace.leap, position, state, values, True)
        mark, own = window.marks[state], values[state]
        quiet = _is_within(pace, change, own, _ROUNDING)
        window.marks[state] = mark & (WATCHED | LISTED) | CHECKED | np.uint8(quiet)
        if mark & WATCHED:
            # Changes too small to wake a retired state must not add up behind its back.
            change *= np.float64(not _is_within(pace, change, own, 0.0))
            if not (quiet and mark & CHECKED):
                disturb(predecessors, window, state)
        values[state] = own + change


@inline
def _boosts(earlier: np.ndarray, damping: float) -> np.ndarray:
    """In 256ths, ready to round down, for actions with these chances of going to `earlier` states.

    If later neighbours followed a change all the way, it would end up 1 / that chance times as
    large. Going straight there is unstable where the chance is under a half.
    """
    later = add_scaled(spread(damping), earlier, -damping)
    boosts = ratios(later, add_scaled(spread(1 / 256), later, -1 / 256))
    stable = add_scaled(spread(-0.49e9), earlier, 1e9)  # Far above any boost, or far below.
    boosts = smaller(smaller(boosts, spread(256 * tuning.MOST_BOOST)), stable)
    return add_scaled(spread(0.5), larger(boosts, spread(0.0)), 1.0)


@inline
def _admit(
    stencils: Stencils,
    predecessors: Graph,
    window: Window,
    pace: Pace,
    order: np.ndarray | None,
    values: np.ndarray,
    start: Index,
    stop: Index,
) -> None:
    """Give states a first value, as if moves beyond the front stayed put, and their boosts."""
    width = np.uint64(len(stencils.actions))
    for position in range(start, stop):
        state, best = _visit(stencils, order, values, position), spread(pace.least)
        for first in range(_ZERO, width, _LANES):
            gain, earlier = gains(stencils, state, first, values, 0.0, True)
            best = larger(ratios(gain, earlier), best)
            store_bytes(window.boosts, position * width + first, _boosts(earlier, pace.damping))
        values[state] = largest(best)
        if window.marks[state] & WATCHED:
            disturb(predecessors, window, state)


@inline
def _retire(
    stencils: Stencils,
    window: Window,
    quorum: float,
    order: np.ndarray | None,
    start: Index,
    stop: Index,
) -> bool:
    """Retire these positions, if a `quorum` of them are quiet."""
    marks, quiet = window.marks, 0
    for position in range(start, stop):
        quiet += marks[_state(order, position)] & QUIET
    if quiet < quorum * (stop - start):
        return False
    last = np.uint64(window.cursor[LAST])
    for position in range(start, stop):
        state = _state(order, position)
        own = around = marks[state]
        for column in range(np.uint64(len(stencils.neighbours))):
            end = neighbour(stencils, state, column)
            around &= marks[end]
            marks[end] |= WATCHED
        marks[state] = own | RETIRED | QUIET
        last = enlist(window, state, last, not around & QUIET)
    window.cursor[LAST] = last
    return True


@inline
def _chase(
    stencils: Stencils,
    predecessors: Graph,
    window: Window,
    pace: Pace,
    values: np.ndarray,
    most: int,
) -> int:
    """Back up states from the worklist in rounds, until their changes have shrunk well, or `most`
    times. Returns how many."""
    first, last, count = np.uint64(window.cursor[FIRST]), np.uint64(window.cursor[LAST]), 0
    bound, peak, enough = last, 0.0, 0.0
    while first < last and count < most:
        if first == bound:
            if peak < enough:
                break
            bound, peak, enough = last, 0.0, max(enough, peak * tuning.CHASED_TO)
        state = np.uint64(window.worklist[slot(window, first)])
        first, count = first + ONE, count + 1
        window.marks[state] &= ~LISTED
        change, own = _change(stencils, state, values), values[state]
        peak = max(peak, abs(change))
        values[state] = own + change * np.float64(not _is_within(pace, change, own, 0.0))
        last = wake(predecessors, window, state, last, not _is_within(pace, change, own, _ROUNDING))
    rewind(window, first, last)
    return count


@inline
def _are_waiting(
    stencils: Stencils, order: np.ndarray | None, values: np.ndarray, start: Index, stop: Index
) -> bool:
    """Whether more than a few of these positions have a neighbour beyond the front."""
    waiting = 0
    for position in range(start, stop, np.uint64(tuning.FEW_WAITING)):
        total = 0.0
        for column in range(np.uint64(len(stencils.neighbours))):
            total += values[neighbour(stencils, _state(order, position), column)]
        waiting += total != total
    return waiting * tuning.FEW_WAITING**2 > int(stop - start)


@kernel
def advance(
    stencils: Stencils,
    predecessors: Graph,
    window: Window,
    pace: Pace,
    order: np.ndarray | None,
    opens: np.ndarray,
    values: np.ndarray,
    steps: int,
    backups: int,
) -> None:
    """Move the front on at least once, until all is settled or `steps` or `backups` run out."""
    cursor, count = window.cursor, np.uint64(len(opens))
    tail, near, head = np.uint64(cursor[TAIL]), np.uint64(cursor[NEAR]), np.uint64(cursor[HEAD])
    backups, taken = backups + cursor[BACKUPS], 0
    while True:
        if not pace.reach:
            chased = _chase(stencils, predecessors, window, pace, values, backups - cursor[BACKUPS])
            cursor[BACKUPS], cursor[CHASED] = cursor[BACKUPS] + chased, cursor[CHASED] + chased
        if taken == steps or (cursor[BACKUPS] >= backups and (taken or tail == count)):
            break
        if tail == count:
            if cursor[FIRST] == cursor[LAST] or pace.reach:
                break
            continue
        young, front, layers = np.uint64(cursor[YOUNG]), head, cursor[STRIDE]
        least = tail + np.uint64(tuning.LEAST_WINDOW)
        while front < count and (layers > 0 or front < least or not opens[front]):
            front += ONE
            layers -= front < count and opens[front]
        # States retire about as fast as they come. Only those that soon may need their marks.
        batch = max(front - head, (front - tail) // np.uint64(tuning.BATCHES), ONE)
        near = max(min(tail + np.uint64(5) * batch // np.uint64(2) + ONE, head), near)
        _check(stencils, predecessors, window, pace, order, values, tail, near)
        _sweep(stencils, window.boosts, pace.leap, order, values, near, max(near, young), False)
        _sweep(stencils, window.boosts, pace.leap, order, values, max(near, young), head, True)
        _admit(stencils, predecessors, window, pace, order, values, head, front)
        cursor[BACKUPS] += np.int64(front - tail)
        cursor[STRIDE] += front < count and _are_waiting(stencils, order, values, young, head)

        quorum = max(tuning.QUORUM, 1 - tuning.RELENTING * (front - tail) / max(front - head, ONE))
        while tail + batch + (batch >> ONE) <= near or tail < near == head:
            if not _retire(stencils, window, quorum, order, tail, min(tail + batch, near)):
                break
            tail = min(tail + batch, near)
        cursor[YOUNG], head, taken = head, front, taken + 1
        if pace.reach:
            tail = np.uint64(max(np.int64(tail), np.int64(head) - pace.reach))
    cursor[TAIL], cursor[NEAR], cursor[HEAD] = tail, near, head
