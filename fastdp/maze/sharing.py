"""The compiler's kernels: finding the cells that behave alike, and writing their rows."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import called, inline, kernel
from fastdp.kernels.tables import Index
from fastdp.maze.layout import PIT, WALL

TABLED_TILES = 256  # These, with a cell's moves, index a table of patterns. Others are hashed.
_PROBES = 16  # After so many, a cell gets a pattern of its own, which is never wrong.


class Grid(NamedTuple):
    """What decides a cell's rows. An array that does not apply is empty."""

    tiles: np.ndarray
    allowed: np.ndarray  # For each cell, a bit for each move that leaves it,
    paying: np.ndarray  # and for each that arrives at a reward.
    steps: np.ndarray  # What each move adds to a cell's number.
    floor: np.ndarray  # For each tile, whether it is floor,
    amounts: np.ndarray  # and its cost if so, or else the reward of arriving there.
    terrain: np.ndarray
    surcharges: np.ndarray


@inline
def _prize(grid: Grid, cell: Index, move: int) -> np.int64:
    """The tile that a move arrives at if that pays, or else WALL."""
    if len(grid.paying) and grid.paying[cell] >> move & 1:
        return np.int64(grid.tiles[np.int64(cell) + grid.steps[move]])
    return np.int64(WALL)


@inline
def _own(grid: Grid, cell: Index) -> np.int64:
    return np.int64(grid.tiles[cell]) << 8 | np.int64(grid.allowed[cell])


@called
def _hashed(grid: Grid, cell: Index, slots: np.ndarray, examples: np.ndarray, fresh: int) -> int:
    """The pattern of an earlier cell that is like this one, or else `fresh`."""
    digest = _own(grid, cell) & 0xFFFFFFFF
    for move in range(len(grid.steps)):
        digest = (digest + _prize(grid, cell, move) & 0xFFFFFFFF) * 0x61C88647 >> 15 & 0xFFFFFFFF
    for probe in range(_PROBES):
        slot = (digest + probe) & (len(slots) - 1)
        if not slots[slot]:
            slots[slot] = fresh
            break
        other = examples[slots[slot] - 1]
        alike = _own(grid, cell) == _own(grid, other)
        for move in range(len(grid.steps)):
            alike &= _prize(grid, cell, move) == _prize(grid, other, move)
        if alike:
            return int(slots[slot])
    return fresh


@kernel
def number_cells(
    grid: Grid,
    acting: np.ndarray,
    known: np.ndarray,
    slots: np.ndarray,
    patterns: np.ndarray,
    examples: np.ndarray,
    count: int,
    start: int,
    stop: int,
) -> int:
    """Give the cells of rows `start:stop` patterns, numbered from 1 as they first occur.

    `examples[:count]` holds a cell of each so far; returns the new count. `known` starts at -1 and
    the hash table `slots`, whose length is a power of 2, at 0.
    """
    cols, apart = len(patterns) // len(acting), len(grid.terrain) + len(grid.surcharges) > 0
    for row in range(start, stop):
        cells = range(np.uint64(row * cols), np.uint64((row + 1) * cols))
        if not acting[row]:
            for cell in cells:
                patterns[cell] = 0
            continue
        for cell in cells:
            key = np.uint64(min(_own(grid, cell), TABLED_TILES << 8))
            pattern, paid = np.int64(known[key]), len(grid.paying) > 0 and grid.paying[cell] != 0
            if paid or pattern < 0:
                usual = not paid and key < TABLED_TILES << 8
                if not grid.floor[grid.tiles[cell]]:
                    pattern = np.int64(0)
                elif usual or (paid and apart):
                    pattern = np.int64(count + 1)
                else:
                    pattern = np.int64(_hashed(grid, cell, slots, examples, count + 1))
                if pattern > count:
                    examples[count] = cell
                    count += 1
                if usual:
                    known[key] = pattern
            patterns[cell] = pattern
    return count


@kernel
def fill_rows(
    grid: Grid,
    examples: np.ndarray,
    outcomes: np.ndarray,
    chances: tuple,
    step_reward: float,
    lengths: np.ndarray,
    offsets: np.ndarray,
    probs: np.ndarray,
    rewards: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the rows of `examples[start:stop]`, three entries each. A repeat gets a chance of 0."""
    moves = len(grid.steps)
    for place in range(start, stop):
        cell = examples[place]
        cost = grid.amounts[grid.tiles[cell]]
        if len(grid.terrain):
            cost = grid.terrain[cell] if len(grid.paying) and grid.paying[cell] else 1.0
        for action in range(moves):
            row, arrival = place * moves + action, 0.0
            for outcome in range(3):
                move, entry = outcomes[action, outcome], 3 * row + outcome
                offsets[entry] = grid.steps[move] if grid.allowed[cell] >> move & 1 else 0
                probs[entry] = chances[outcome]
                for earlier in range(3 * row, entry):
                    if offsets[earlier] == offsets[entry]:
                        probs[earlier] += probs[entry]
                        probs[entry] = 0
                tile = _prize(grid, cell, move)
                if tile != WALL:
                    extra = grid.surcharges[cell] if tile == PIT and len(grid.surcharges) else 0.0
                    arrival += (grid.amounts[tile] - extra) * chances[outcome]
            rewards[row] = step_reward * cost * lengths[action] + arrival
