"""A model with few neighbours a state, laid out so that a backup weighs four actions at once."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.graph import Graph, fetch, places_of
from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import (
    LANES,
    MATCHED,
    add_product,
    add_scaled,
    fenced,
    lane,
    load,
    lowest_bit,
    matches,
    minus,
    pick,
    prefetch,
    spread,
    store,
    successor,
    times,
    unless_nan,
)
from fastdp.kernels.tables import AHEAD, ONE, Index, Tables, entries, locate, reach, target

REWARD, MOVES, ENDING, CHANCES = map(np.uint64, range(4))  # The parts of a block.
_TINY = 1e-300
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_HALF, _RUN = np.uint64(32), np.uint64(MATCHED)
_WEIGHTS = np.append(np.cos(np.arange(MATCHED)) + 2, np.zeros(MATCHED))  # Unrelated, and then none.


class Stencils(NamedTuple):
    """For each state, or each pattern in shared form, its neighbours and a block of numbers.

    A block takes each action as repeated until the state is left. It holds their rewards, their
    numbers of moves, their chances of ending, to which the discount adds, and then their chances of
    leading to each neighbour. Equal blocks are stored once, so a grid's fit in the fastest cache.
    Every state is padded to the same shape, so a backup takes no unpredictable branch.
    """

    links: np.ndarray  # The neighbours, padded with the state itself.
    numbers: np.ndarray  # Of the blocks.
    blocks: np.ndarray  # Flat.
    # Only the lengths of these matter: a tuple's length is a constant to the compiler.
    neighbours: tuple
    actions: tuple  # A multiple of LANES.
    patterns: np.ndarray | None = None
    scales: np.ndarray | None = None
    rewards: np.ndarray | None = None  # Flat, for each state and action, in place of the blocks'.


@inline
def _itself(links: Graph, owner: Index) -> np.uint32:
    return np.uint32(owner if links.patterns is None else 0)


@inline
def _column(links: Graph, owner: Index, end: Index) -> np.uint64:
    """The place of `end` among the neighbours; their number for an exit; one more for itself."""
    width = np.uint64(links.width)
    found = places_of(links.targets, owner * width, (owner + ONE) * width, end) | ONE << width
    return pick(end == _itself(links, owner), width + ONE, lowest_bit(found))


@inline
def _bits(number: float) -> np.uint64:
    return np.float64(number).view(np.uint64)


@inline
def _stirred(digest: Index, bits: Index) -> np.uint64:
    digest = digest * _SCRAMBLE + bits
    return digest ^ digest >> _HALF


@inline
def _digest_run(
    tables: Tables, links: Graph, degree: tuple, owner: Index, entry: Index, count: Index
) -> np.uint64:
    """Of up to `MATCHED` entries, by the same steps however many they are."""
    own, width = (ONE << count) - ONE, np.uint64(len(degree))
    led, sums = matches(tables.targets, entry, _itself(links, owner)) & own, spread(0.0)
    for column in range(width):
        end = links.targets[owner * width + column]
        led = led * _SCRAMBLE + (matches(tables.targets, entry, end) & own)
    for place in range(np.uint64(0), _RUN, np.uint64(LANES)):
        weights = load(_WEIGHTS, _RUN - count + place)
        sums = add_product(sums, load(tables.probs, entry + place), weights)
    return _stirred(led, _bits((lane(sums, 0) + lane(sums, 1)) + (lane(sums, 2) + lane(sums, 3))))


@kernel
def digest_blocks(
    tables: Tables, links: Graph, degree: tuple, digests: np.ndarray, start: int, stop: int
) -> None:
    """Hash what the block of each owner would be made of. A collision would only spoil a guess."""
    for owner in range(np.uint64(start), np.uint64(stop)):
        entry, last, _ = reach(tables, owner)
        row, beyond = np.uint64(tables.state_ptr[owner]), np.uint64(tables.state_ptr[owner + ONE])
        digest = _SCRAMBLE
        while row < beyond:
            place = last - np.uint64(tables.row_ptr[row])
            digest, row = _stirred(digest + place, _bits(tables.rewards[row])), successor(row)
        if last + _RUN > np.uint64(len(tables.probs)):  # Vectors would overrun, so it shares none.
            digest, entry = _stirred(digest, owner), last
        while entry < last:
            run = _digest_run(tables, links, degree, owner, entry, min(last - entry, _RUN))
            digest, entry = _stirred(digest, run), entry + _RUN
        digests[owner] = digest


@kernel
def number_blocks(
    digests: np.ndarray, recent: np.ndarray, numbers: np.ndarray, examples: np.ndarray
) -> int:
    """Give equal digests one number, as far as the hash table `recent` recalls; return the count.

    That has a power of 2 of rows (digest, number). It starts at 0.
    """
    count = np.uint64(0)
    for owner in range(np.uint64(len(digests))):
        digest = digests[owner] * _SCRAMBLE | ONE  # Some differ only in their lowest bit.
        bucket = digest >> _HALF & np.uint64(len(recent) - 1)
        if recent[bucket, 0] != digest:
            recent[bucket, 0], recent[bucket, 1], examples[count] = digest, count, owner
            count += ONE
        numbers[owner] = recent[bucket, 1]
    return int(count)


@kernel
def fill_blocks(
    tables: Tables,
    gamma: float,
    links: Graph,
    examples: np.ndarray,
    blocks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `blocks[number, part, action]`, which start at 0."""
    for number in range(start, stop):
        owner, block = np.uint64(examples[number]), blocks[number]
        for action in range(block.shape[1]):
            row, leaving = np.uint64(tables.state_ptr[owner]) + np.uint64(action), 1 - gamma
            block[REWARD, action], block[ENDING, action] = -np.inf, leaving
            if row >= tables.state_ptr[owner + ONE]:
                continue
            for entry in entries(tables.row_ptr, row):
                column, chance = _column(links, owner, tables.targets[entry]), tables.probs[entry]
                if column <= links.width:
                    part = ENDING if column == links.width else CHANCES + column
                    block[part, action] += gamma * chance
                    leaving += gamma * chance
            if leaving > _TINY:
                block[REWARD, action], block[MOVES, action] = tables.rewards[row], 1.0
                for part in range(np.uint64(len(block))):
                    block[part, action] /= leaving


@kernel
def fill_places(order: np.ndarray, places: np.ndarray, start: int, stop: int) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        places[order[place]] = place


@kernel
def renumber(
    graph: Graph,
    width: tuple,
    order: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Copy the edges of a graph of fixed `width`, with each state named by its place in `order`."""
    degree = np.uint64(len(width))
    for place in range(np.uint64(start), np.uint64(stop)):
        later = order[min(place + AHEAD + AHEAD, np.uint64(stop - 1))]
        prefetch(graph.targets, locate(graph.patterns, later)[0] * degree)
        owner, base = locate(graph.patterns, order[place])
        for column in range(degree):
            end = target(graph.targets, owner * degree + column, base)
            out[place * degree + column] = places[end]


@kernel
def gather(
    items: np.ndarray,
    patterns: np.ndarray | None,
    order: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        out[place] = items[locate(patterns, order[place])[0]]


@kernel
def scatter(numbers: np.ndarray, order: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        out[order[place]] = numbers[place]


@inline
def neighbour(stencils: Stencils, state: Index, column: Index) -> np.uint32:
    owner, base = locate(stencils.patterns, state)
    return np.uint32(base + stencils.links[owner * np.uint64(len(stencils.neighbours)) + column])


@inline
def fetch_stencil(stencils: Stencils, patterns: np.ndarray | None, state: Index) -> None:
    if patterns is None:
        prefetch(stencils.links, state * np.uint64(len(stencils.neighbours)))
        prefetch(stencils.numbers, state)
    else:
        prefetch(patterns, state)
        fetch(stencils.scales, state)


@inline
def _part(stencils: Stencils, block: Index, part: Index) -> np.ndarray:
    return load(stencils.blocks, block + part * np.uint64(len(stencils.actions)))


@inline
def _block(stencils: Stencils, state: Index) -> np.uint64:
    size = (CHANCES + np.uint64(len(stencils.neighbours))) * np.uint64(len(stencils.actions))
    return np.uint64(stencils.numbers[locate(stencils.patterns, state)[0]]) * size


@inline
def _rewards(
    stencils: Stencils,
    state: Index,
    first: Index,
    scales: np.ndarray | None,
    rewards: np.ndarray | None,
) -> np.ndarray:
    if rewards is not None:
        return load(rewards, np.uint64(state) * np.uint64(len(stencils.actions)) + first)
    shared = _part(stencils, _block(stencils, state) + first, REWARD)
    if scales is None:
        return shared
    return times(shared, spread(scales[state] + _TINY))  # Not quite 0, as 0 · −inf is NaN.


@inline
def gains(
    stencils: Stencils, state: Index, first: Index, values: np.ndarray, own: float, wary: bool
) -> tuple:
    """Q − `own` for four actions from the `first` on, and their chances of not leading to a NaN.

    If `wary`, a neighbour that is NaN counts as `own`.
    """
    block = _block(stencils, state) + first
    gain = _rewards(stencils, state, first, stencils.scales, stencils.rewards)
    known, owns = _part(stencils, block, ENDING), fenced(spread(own))
    gain = minus(gain, times(known, owns))
    for column in range(np.uint64(len(stencils.neighbours))):
        rise = minus(spread(values[neighbour(stencils, state, column)]), owns)
        chances = _part(stencils, block, CHANCES + column)
        gain = add_product(gain, chances, unless_nan(rise, rise) if wary else rise)
        known = add_product(known, chances, unless_nan(rise, spread(1.0)))
    return gain, known


@kernel
def fill_advantages(
    stencils: Stencils,
    values: np.ndarray,
    bonus: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The `rewards` whose optimum must be added to `values`, if each move earns a `bonus` too."""
    width = np.uint64(len(stencils.actions))
    for state in range(np.uint64(start), np.uint64(stop)):
        for first in range(np.uint64(0), width, np.uint64(LANES)):
            gain = gains(stencils, state, first, values, values[state], False)[0]
            moves = _part(stencils, _block(stencils, state) + first, MOVES)
            store(out, state * width + first, add_scaled(gain, moves, bonus[state]))
