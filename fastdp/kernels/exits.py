"""Exits, which are the states that do not act: finding the rows into them, and heading for them."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, advantage
from fastdp.kernels.graph import Graph, edges
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import pick
from fastdp.kernels.tables import (
    ONE,
    Index,
    Tables,
    entries,
    locate,
    reward_of,
    scaled,
    span,
    target,
)

OPEN, QUEUED, REACHED = range(3)
TIE = 36  # Twice what `improve` puts down to a state's own rounding, and that rounding again.
_BLOCK, _LONG_BLOCK = 32, 128  # States.


@inline
def exit_chance(tables: Tables, live: np.ndarray, row: int, base: int) -> float:
    chance = 0.0
    for entry in entries(tables.row_ptr, row):
        if not live[target(tables.targets, entry, base)]:
            chance += tables.probs[entry]
    return chance


@inline
def _widened(lowest: float, highest: float, low: float, high: float) -> tuple:
    """NaN changes nothing."""
    return low if low < lowest else lowest, high if high > highest else highest


@inline
def _survey_state(
    tables: Tables, live: np.ndarray, exiting: np.ndarray, state: Index, extent: tuple
) -> tuple:
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    exiting[state] = can_exit = not _all_live(tables, live, first, last, base)
    for row in range(first, last):
        if not can_exit or exit_chance(tables, live, row, base) == 0:
            reward = reward_of(tables, row, base)
            extent = _widened(extent[0], extent[1], reward, reward)
    return extent


@inline
def _all_live(tables: Tables, live: np.ndarray, first: Index, last: Index, base: Index) -> bool:
    """Whether the rows `first:last` lead only to live states."""
    inland = True
    for entry in range(np.uint64(tables.row_ptr[first]), np.uint64(tables.row_ptr[last])):
        inland &= live[target(tables.targets, entry, base)]
    return inland


@kernel
def survey(tables: Tables, live: np.ndarray, exiting: np.ndarray, start: int, stop: int) -> tuple:
    """Mark in `exiting` the states that can exit at once. Returns the lowest and highest reward
    of the rows that cannot."""
    extent, pointers = (np.inf, -np.inf), tables.state_ptr
    for block in range(start, stop, _BLOCK):
        begin, end = np.uint64(block), np.uint64(min(block + _BLOCK, stop))
        flat = tables.patterns is None  # Far from the exits, it does not matter whose a row is.
        for state in range(begin, end if flat else begin):
            flat &= live[state] | (pointers[state] == pointers[state + ONE])
        if flat and _all_live(tables, live, pointers[begin], pointers[end], np.uint32(0)):
            for row in range(np.uint64(pointers[begin]), np.uint64(pointers[end])):
                extent = _widened(extent[0], extent[1], tables.rewards[row], tables.rewards[row])
        else:
            for state in range(begin, end):
                if live[state]:
                    extent = _survey_state(tables, live, exiting, state, extent)
    return extent


@kernel
def mark_exiting(
    entering: Graph,
    arrivals: np.ndarray,
    live: np.ndarray,
    exiting: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Mark the live states with an edge into one of the exits `start:stop`, in shared form."""
    for block in range(start, stop, _LONG_BLOCK):
        begin, end, entered = np.uint64(block), np.uint64(min(block + _LONG_BLOCK, stop)), False
        for state in range(begin, end):  # This takes vectors, and most blocks need no more.
            entered |= (arrivals[state] != 0) & (not live[state])
        for state in range(begin, end if entered else begin):
            if pick(live[state], np.uint16(0), arrivals[state]):
                first, last, base = edges(entering, state)
                for edge in range(first, last):
                    source = target(entering.targets, edge, base)
                    exiting[source] = live[source]


@kernel
def survey_marked(
    tables: Tables,
    live: np.ndarray,
    exiting: np.ndarray,
    extents: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """`survey` after `mark_exiting`. `extents` holds each pattern's lowest and highest reward."""
    extent, none = (np.inf, -np.inf), np.uint64(len(extents) - 1)  # That row holds NaN.
    for state in range(np.uint64(start), np.uint64(stop)):
        if exiting[state]:
            extent = _survey_state(tables, live, exiting, state, extent)
        else:
            owner = pick(live[state], locate(tables.patterns, state)[0], none)
            low = scaled(extents[owner, 0], tables.scales, state)
            high = scaled(extents[owner, 1], tables.scales, state)
            extent = _widened(extent[0], extent[1], low, high)
    return extent


@kernel
def appraise_exiting(
    tables: Tables,
    live: np.ndarray,
    exiting: np.ndarray,
    step_cost: float,
    worths: np.ndarray,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """For each `exiting` state, the most that one of its rows pays, beyond `step_cost`, for each
    unit of its chance to exit; and that row, the likeliest to exit among equals."""
    for place in range(start, stop):
        first, last, base = span(tables.state_ptr, tables.patterns, exiting[place])
        best, likeliest = -np.inf, 0.0
        for row in range(first, last):
            chance = exit_chance(tables, live, row, base)
            if chance > 0:
                worth = (reward_of(tables, row, base) + step_cost) / chance
                slack = 1e-12 * abs(worth)
                if worth - slack > best or (worth + slack >= best and chance > likeliest):
                    choice[place], likeliest = row - first, chance
                best = worth if worth > best else best
        worths[place] = best


@kernel
def fill_best_rewards(
    tables: Tables, states: np.ndarray, rewards: np.ndarray, start: int, stop: int
) -> None:
    for place in range(start, stop):
        first, last, base = span(tables.state_ptr, tables.patterns, states[place])
        rewards[place] = -np.inf
        for row in range(first, last):
            rewards[place] = max(rewards[place], reward_of(tables, row, base))


@inline
def _is_within(
    tables: Tables, gamma: float, row: int, base: int, values: np.ndarray, state: int, margin: float
) -> bool:
    gain, doubt = advantage(tables, gamma, row, base, values, values[state])
    return not gain < -margin - TIE * (EPSILON * abs(values[state]) + doubt)


@inline
def _approach(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    margin: float,
    nearness: np.ndarray,
    bar: int,
    choice: np.ndarray,
    state: int,
) -> bool:
    """Choose the row within `margin` that most surely leads to a `nearness` over `bar`, if any."""
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    best = -np.inf
    for row in range(first, last):
        toward = away = 0.0
        for entry in entries(tables.row_ptr, row):
            next_state = target(tables.targets, entry, base)
            nearer = nearness[next_state] > bar
            toward += tables.probs[entry] * np.float64(nearer)
            away += tables.probs[entry] * np.float64((not nearer) & (next_state != state))
        closer = toward > 0 and toward - away > best
        if closer and _is_within(tables, gamma, row, base, values, state, margin):
            best, choice[state] = toward - away, row - first
    return best > -np.inf


@kernel
def has_tie(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    margin: float,
    marks: np.ndarray,
    start: int,
    stop: int,
) -> bool:
    """Whether some OPEN state has two rows that `steer` could choose between."""
    for state in range(np.uint64(start), np.uint64(stop)):
        if marks[state] == OPEN:
            first, last, base = span(tables.state_ptr, tables.patterns, state)
            count = 0
            for row in range(first, last):
                count += _is_within(tables, gamma, row, base, values, state, margin)
            if count > 1:
                return True
    return False


@kernel
def worst_switch(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    before: np.ndarray,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """A bound on what any state loses by its `choice`, if that is not what it was `before`."""
    worst = 0.0
    for state in range(np.uint64(start), np.uint64(stop)):
        if choice[state] != before[state]:
            first, _, base = span(tables.state_ptr, tables.patterns, state)
            row = first + np.uint64(choice[state])
            gain, doubt = advantage(tables, gamma, row, base, values, values[state])
            worst = max(worst, doubt - gain) if gain == gain else np.inf
    return worst


@kernel
def rank_nearness(
    order: np.ndarray, marks: np.ndarray, nearness: np.ndarray, start: int, stop: int
) -> None:
    """From 1 for the last in `order` upward, and above all those for the REACHED states."""
    for place in range(np.uint64(start), np.uint64(stop)):
        reached = marks[order[place]] == REACHED
        nearness[order[place]] = np.uint32(
            len(order) + 1 if reached else len(order) - np.int64(place)
        )


@kernel
def steer_nearer(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    margin: float,
    marks: np.ndarray,
    nearness: np.ndarray,
    choice: np.ndarray,
    guides: np.ndarray,
    start: int,
    stop: int,
) -> bool:
    """As `steer`, toward greater `nearness`. Returns whether every state that has some could.

    A state's guide is the nearest one that its choice leads to, or itself if it has none.
    """
    steered = True
    for state in range(np.uint64(start), np.uint64(stop)):
        own, guide = nearness[state], np.uint32(state)
        if marks[state] != OPEN or own == 0:
            continue
        if _approach(tables, gamma, values, margin, nearness, own, choice, state):
            first, _, base = span(tables.state_ptr, tables.patterns, state)
            for entry in entries(tables.row_ptr, first + np.uint64(choice[state])):
                end = target(tables.targets, entry, base)
                guide = end if nearness[end] > nearness[guide] else guide
        guides[state], steered = guide, steered & (guide != state)
    return steered


@kernel
def follow_guides(
    tables: Tables,
    gamma: float,
    values: np.ndarray,
    margin: float,
    order: np.ndarray,
    guides: np.ndarray,
    steered: np.ndarray,
    marks: np.ndarray,
    choice: np.ndarray,
) -> None:
    """In `order`, take the `steered` choice where its guide is REACHED, or else try for another."""
    for state in order:
        if marks[state] != OPEN:
            continue
        if marks[guides[state]] == REACHED:
            choice[state], marks[state] = steered[state], REACHED
        elif _approach(tables, gamma, values, margin, marks, QUEUED, choice, np.uint64(state)):
            marks[state] = REACHED


@kernel
def steer(
    tables: Tables,
    gamma: float,
    predecessors: Graph,
    values: np.ndarray,
    margin: float,
    marks: np.ndarray,
    queue: np.ndarray,
    queued: int,
    choice: np.ndarray,
) -> None:
    """Work outward from the REACHED states, giving each OPEN one a row that heads back to them.

    Only rows whose advantage is at least −`margin`, give or take rounding, count. States that none
    suits stay as they are. To go on after more states are reached, put them in `queue[:queued]`.
    """
    head, tail = np.uint64(0), np.uint64(queued)
    for state in range(np.uint64(0 if queued else len(marks))):
        if marks[state] == OPEN and _approach(
            tables, gamma, values, margin, marks, QUEUED, choice, state
        ):
            marks[state], queue[tail] = QUEUED, state
            tail += ONE
    while head < tail:
        marks[queue[head]] = REACHED
        first, last, base = edges(predecessors, queue[head])
        head += ONE
        for edge in range(first, last):
            source = np.uint64(target(predecessors.targets, edge, base))
            if marks[source] == OPEN and _approach(
                tables, gamma, values, margin, marks, QUEUED, choice, source
            ):
                marks[source], queue[tail] = QUEUED, source
                tail += ONE
