"""The compiler's kernels: finding the cells that behave alike, and writing their rows."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import Index
from fastdp.maze.layout import PIT
from fastdp.maze.terrain import BYTE, MIXER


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
def _arrival(grid: Grid, cell: Index, move: int) -> float:
    """The reward of the exit that a move arrives at, or 0."""
    if not (len(grid.paying) and grid.paying[cell] >> move & 1):
        return 0.0
    tile = grid.tiles[np.int64(cell) + grid.steps[move]]
    extra = grid.surcharges[cell] if tile == PIT and len(grid.surcharges) else 0.0
    return grid.amounts[tile] - extra


@inline
def _key(tiles: np.ndarray, allowed: np.ndarray, cell: Index) -> np.uint64:
    """A cell's place in a table with a line of 256 for each tile. Floor is among the first BYTE."""
    line = min(np.uint64(tiles[cell]), np.uint64(BYTE))
    return line << np.uint64(8) | np.uint64(allowed[cell])


@kernel
def find_examples(
    tiles: np.ndarray,
    allowed: np.ndarray,
    paying: np.ndarray,
    table: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Enter in `table`, which starts at -1, any one cell of each key that lies beside no reward."""
    for cell in range(np.uint64(start), np.uint64(stop)):
        key = _key(tiles, allowed, cell)
        if table[key] < 0 and not (len(paying) and paying[cell]):
            table[key] = cell


@kernel
def look_up_patterns(
    tiles: np.ndarray,
    allowed: np.ndarray,
    table: np.ndarray,
    patterns: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for cell in range(np.uint64(start), np.uint64(stop)):
        patterns[cell] = table[_key(tiles, allowed, cell)]


@kernel
def find_twins(
    grid: Grid, cells: np.ndarray, slots: np.ndarray, twins: np.ndarray, start: int, stop: int
) -> None:
    """For each of `cells[start:stop]`, the place of the first with the same key and arrivals.

    The hash table `slots` starts at -1. Its length is a power of 2, and it never fills.
    """
    for place in range(start, stop):
        cell = cells[place]
        digest = key = _key(grid.tiles, grid.allowed, cell)
        for move in range(len(grid.steps)):
            digest += np.float64(_arrival(grid, cell, move)).view(np.uint64)
            digest = (digest ^ digest >> np.uint64(32)) * np.uint64(MIXER)
        slot = np.int64(digest >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] >= 0:
            other = cells[slots[slot]]
            alike = key == _key(grid.tiles, grid.allowed, other)
            for move in range(len(grid.steps)):
                alike &= _arrival(grid, cell, move) == _arrival(grid, other, move)
            if alike:
                break
            slot = (slot + 1) & (len(slots) - 1)
        else:
            slots[slot] = place
        twins[place] = slots[slot]


@kernel
def fill_rows(
    grid: Grid,
    examples: np.ndarray,
    outcomes: np.ndarray,
    chances: np.ndarray,
    step_reward: float,
    lengths: np.ndarray,
    offsets: np.ndarray,
    probs: np.ndarray,
    rewards: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the rows of `examples[start:stop]`, with an entry for each of the `chances`.

    An entry that repeats an earlier one's offset passes its chance to that.
    """
    moves, width = len(grid.steps), len(chances)
    for place in range(start, stop):
        cell = examples[place]
        cost = grid.amounts[grid.tiles[cell]]
        if len(grid.terrain):
            cost = grid.terrain[cell] if len(grid.paying) and grid.paying[cell] else 1.0
        for action in range(moves):
            row, arrival = place * moves + action, 0.0
            for outcome in range(width):
                move, entry = outcomes[action, outcome], width * row + outcome
                offsets[entry] = grid.steps[move] if grid.allowed[cell] >> move & 1 else 0
                probs[entry] = chances[outcome]
                for earlier in range(width * row, entry):
                    if offsets[earlier] == offsets[entry]:
                        probs[earlier] += probs[entry]
                        probs[entry] = 0
                arrival += _arrival(grid, cell, move) * chances[outcome]
            rewards[row] = step_reward * cost * lengths[action] + arrival
