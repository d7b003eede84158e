"""Bounding each state from both sides, one strongly connected component after another.

A state on no cycle takes one backup. A component is swept with a lower and an upper bound side by
side, each pushed outward a little. A sweep that moves nothing by half its push proves both.
"""

from typing import NamedTuple

import numpy as np

from fastdp.kernels import anderson
from fastdp.kernels.anderson import History
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.blocks import Block, arrange, extract
from fastdp.kernels.jit import called, kernel
from fastdp.kernels.lanes import add_scaled, lane, larger, load_pair, pair, prefetch, store
from fastdp.kernels.tables import AHEAD, ONE, Tables, entries, fetch_ahead, reward_of, span, target
from fastdp.tuning import (
    BRISK,
    LAST_DIGITS,
    MOVES,
    ORDERED,
    PASSES,
    PATIENCE,
    PERIOD,
    SETBACK,
    TIGHTEST,
    TRIAL,
)

_TWO = np.uint64(2)


class Intervals(NamedTuple):
    """The optimum, and what `choice` earns, lie within `radii` of `values`."""

    values: np.ndarray
    radii: np.ndarray
    choice: np.ndarray


class Scratch(NamedTuple):
    """Room for one component at a time."""

    block: Block
    history: History
    vectors: np.ndarray  # Four rows, each with two numbers a state.
    links: np.ndarray  # These three are for `arrange`.
    nodes: np.ndarray
    buckets: np.ndarray


@kernel
def back_up(
    tables: Tables,
    gamma: float,
    underflow: float,
    states: np.ndarray,
    found: Intervals,
    start: int,
    stop: int,
) -> None:
    """Solve `states[start:stop]`, which lead only to themselves and to earlier or finished ones.

    `underflow` must exceed what a sum can lose to that. Ties within rounding go to the first row.
    """
    values, radii = found.values, found.radii
    for place in range(np.uint64(start), np.uint64(stop)):
        fetch_ahead(tables, states, place)
        state, later = states[place], states[min(place + AHEAD, np.uint64(len(states)) - ONE)]
        prefetch(values, later)
        prefetch(radii, later)
        first, last, base = span(tables.state_ptr, tables.patterns, state)
        values[state] = radii[state] = 0.0
        best = to_beat = upper = -np.inf
        chosen, radius = first, 0.0
        for row in range(first, last):
            mean = magnitude = doubt = leaving = staying = 0.0
            entry, end = np.uint64(tables.row_ptr[row]), np.uint64(tables.row_ptr[row + ONE])
            share = (np.int64(end - entry) + 2) * EPSILON
            while True:  # No row is empty, which saves the loop a test.
                other, prob = target(tables.targets, entry, base), tables.probs[entry]
                mean, magnitude = mean + prob * values[other], magnitude + prob * abs(values[other])
                doubt, leaving = doubt + prob * radii[other], leaving + prob * (other != state)
                staying, entry = staying + prob * (other == state), entry + ONE
                if entry == end:
                    break
            reward = reward_of(tables, row, base)
            q, share = reward + gamma * mean, share + abs(leaving + staying - 1)
            rounding = share * (abs(reward) + gamma * (magnitude + doubt)) + underflow
            doubt = gamma * doubt + rounding
            if staying:
                leaving = (1 - gamma) + gamma * leaving
                if leaving == 0:  # A loop that loses for ever.
                    continue
                q, doubt, rounding = q / leaving, (doubt + rounding) / leaving, rounding / leaving
            wins, upper = q - rounding > to_beat, q + doubt if q + doubt > upper else upper
            best, to_beat = q if wins else best, q + rounding if wins else to_beat
            chosen, radius = row if wins else chosen, doubt if wins else radius
        values[state], found.choice[state] = best, chosen - first
        radii[state] = upper - best if upper - best > radius else radius


@called
def _sweep(block: Block, pushes: np.ndarray, ratio: float, bounds: np.ndarray) -> bool:
    """Back up both bounds, and push them apart by `pushes` and `ratio` times their size.

    Returns whether none moved by over half its push.
    """
    row = entry = np.uint64(0)
    still = True
    for state in range(np.uint64(len(pushes))):
        best, last_row = pair(-np.inf, -np.inf), np.uint64(block.state_ptr[state + ONE])
        while True:  # No state or row is empty, which saves each loop a test.
            both, row = load_pair(block.paid, _TWO * row), row + ONE
            last_entry = np.uint64(block.row_ptr[row])
            while True:
                ahead = load_pair(bounds, _TWO * np.uint64(block.targets[entry]))
                both, entry = add_scaled(both, ahead, block.weights[entry]), entry + ONE
                if entry == last_entry:
                    break
            best = larger(both, best)
            if row == last_row:
                break
        lower, upper = lane(best, 0), lane(best, 1)
        down, up = pushes[state] + ratio * abs(lower), pushes[state] + ratio * abs(upper)
        lower, upper, own = lower - down, upper + up, _TWO * state
        still &= (2 * abs(lower - bounds[own]) < down) & (2 * abs(upper - bounds[own + ONE]) < up)
        store(bounds, own, pair(lower, upper))
    return still


@called
def _level(block: Block, size: int, tol: float) -> float:
    """What the best-paid rows would be worth if the states were merged into one. Sweeps find that
    level last. It is 0 where small values would have to come down from it by too many digits."""
    paid, leaving = 0.0, np.float64(size)
    for state in range(np.uint64(size)):
        best, last, _ = span(block.state_ptr, None, state)
        for row in range(best + ONE, last):
            best = row if block.paid[row, 0] > block.paid[best, 0] else best
        paid += block.paid[best, 0]
        for entry in entries(block.row_ptr, best):
            leaving -= block.weights[entry] * (block.targets[entry] < size)
    return paid / leaving if leaving * MOVES > size and EPSILON * abs(paid) < tol * leaving else 0.0


@called
def _converge(scratch: Scratch, pushes: np.ndarray, ratio: float, start: float) -> int:
    """Sweep until the bounds are proved. Returns the sweeps, negated if progress is too slow."""
    size, history = 2 * len(pushes), scratch.history
    padded, before, scales = scratch.vectors[0], scratch.vectors[1], scratch.vectors[2]
    bounds = padded[:size]
    for place in range(size + 2):
        padded[place] = start if place < size else 0.0
    sweeps = count = 0
    deadline, last, least, scaled = TRIAL, np.inf, np.inf, False
    while sweeps < deadline:
        for place in range(np.uint64(size)):
            before[place] = bounds[place]
        for _ in range(PERIOD):
            sweeps += 1
            if _sweep(scratch.block, pushes, ratio, padded):
                return sweeps
        if not (scaled and 0.01 < last < 1e200):
            # First let the largest values lead. Once they hold still, weigh each by its own push.
            largest = 0.0
            for place in range(np.uint64(size)):
                push = pushes[place >> ONE] + ratio * abs(bounds[place])
                scales[place], largest = 1 / push, push if push > largest else largest
            for place in range(0 if scaled else size):
                scales[place] = 1 / largest
            count, least, scaled = 0, np.inf, True
        change = anderson.record(history, count, before, bounds, scales)
        if change < least / 100 and sweeps < 50 * PATIENCE:
            least, deadline = change, deadline if sweeps == PERIOD else sweeps + PATIENCE
        count = count + 1 if BRISK * last < change <= SETBACK * last or not count else 0
        last = change
        if count > 1:
            anderson.mix(history, count, bounds)
    return -sweeps


@called
def _choose(block: Block, bounds: np.ndarray, members: np.ndarray, choice: np.ndarray) -> None:
    """Be greedy for the lower bound. That policy earns at least as much."""
    for place in range(np.uint64(len(members))):
        first, last, _ = span(block.state_ptr, None, place)
        chosen, best = first, -np.inf
        for row in range(first, last if last > first + ONE else first):
            low = block.paid[row, 0]
            for entry in entries(block.row_ptr, row):
                low += block.weights[entry] * bounds[_TWO * np.uint64(block.targets[entry])]
            chosen, best = row if low > best else chosen, low if low > best else best
        choice[members[place]] = block.choices[chosen]


@kernel
def adopt(
    bounds: np.ndarray, members: np.ndarray, tol: float, rtol: float, found: Intervals
) -> float:
    """Correct the values by the middle of `bounds`, which holds a pair for each member.

    Returns the largest ratio of a radius to the tolerance, or to the last digits if that is more.
    """
    worst = 0.0
    for place in range(np.uint64(len(members))):
        state, lower, upper = members[place], bounds[_TWO * place], bounds[_TWO * place + ONE]
        value = found.values[state] + (lower / 2 + upper / 2)
        radius = (upper - lower) / 2 + EPSILON * (abs(value) + abs(lower) + abs(upper))
        found.values[state], found.radii[state] = value, radius
        ratio = radius / (tol + (rtol + LAST_DIGITS) * abs(value))
        worst = ratio if ratio > worst else worst
    return worst


@kernel
def prepare(
    members: np.ndarray, tol: float, rtol: float, found: Intervals, pushes: np.ndarray
) -> None:
    """Clear the members' radii, and give each a push of that tolerance."""
    for place in range(np.uint64(len(members))):
        pushes[place] = tol + (rtol + EPSILON**2) * abs(found.values[members[place]])
        found.radii[members[place]] = 0.0


@kernel
def tightening(share: float, worst: float) -> float:
    """What to scale the push by, when a pass meant to add `share` has ended at `worst`."""
    return min(max(share / worst / 4, TIGHTEST), 0.5)


@kernel
def measure(values: np.ndarray, radii: np.ndarray, tol: float, rtol: float) -> tuple:
    """The largest radius and magnitude, and whether all meet the tolerance.

    The bits of numbers that are not negative sort as they do, and faster."""
    bound = size = np.int64(0)
    within = True
    for state in range(np.uint64(len(values))):
        radius, magnitude = abs(radii[state]), abs(values[state])
        bound = max(bound, np.float64(radius).view(np.int64))
        size = max(size, np.float64(magnitude).view(np.int64))
        within &= radius <= tol + rtol * magnitude
    return np.int64(bound).view(np.float64), np.int64(size).view(np.float64), within


@kernel
def settle(
    tables: Tables,
    gamma: float,
    order: np.ndarray,
    cycles: np.ndarray,
    budgets: np.ndarray,
    tol: float,
    rtol: float,
    underflow: float,
    found: Intervals,
    places: np.ndarray,
    scratch: Scratch,
    start: int,
    stop: int,
) -> tuple:
    """Solve `order[start:stop]`, which holds the components `cycles`, from the present values.

    A component's row of `budgets` holds the shares of the tolerance that it may add, and may end
    with. Returns how many of them were solved before one was given up, and the backups.
    """
    backups, done = 0, start
    for cycle in range(len(cycles)):
        first, last = cycles[cycle, 0], cycles[cycle, 1]
        if last - first == 1:
            continue
        back_up(tables, gamma, underflow, order, found, done, first)
        backups, done, members = backups + first - done, last, order[first:last]
        if len(members) > ORDERED:
            arrange(tables, members, first, places, scratch.links, scratch.nodes, scratch.buckets)
        pushes, bounds = scratch.vectors[3][: len(members)], scratch.vectors[0]
        share, worst = budgets[cycle, 0] / MOVES, np.inf
        for _ in range(PASSES):
            prepare(members, share * tol + underflow, share * rtol, found, pushes)
            given = found.values, found.radii, order, first, last, places
            widest = extract(tables, gamma, *given, np.bool_(False), underflow, scratch.block)
            level = _level(scratch.block, len(members), tol) if tol > rtol else 0.0
            ratio = share * rtol + (2.0 * widest + 8) * EPSILON
            sweeps = _converge(scratch, pushes, ratio, level)
            backups += abs(sweeps) * len(members)
            if sweeps < 0:
                return cycle, backups
            _choose(scratch.block, bounds, members, found.choice)
            before, worst = worst, adopt(bounds, members, tol, rtol, found)
            if worst <= budgets[cycle, 1] or not worst < before / 2:
                break
            share *= tightening(budgets[cycle, 0], worst)
    back_up(tables, gamma, underflow, order, found, done, stop)
    return len(cycles), backups + stop - done
