"""The eight moves, and which of them each cell allows."""

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.kernels.threads import over_range
from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, WALL, Layout

UP, DOWN, LEFT, RIGHT = range(4)
STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)])
NAMES = "up", "down", "left", "right", "up-left", "up-right", "down-left", "down-right"
ARROWS = "↑↓←→↖↗↙↘"

# For each action: itself, then the two directions that a slip takes.
OUTCOMES = {
    4: np.array([(0, 2, 3), (1, 2, 3), (2, 0, 1), (3, 0, 1)]),
    8: np.array(
        [(0, 4, 5), (1, 6, 7), (2, 4, 6), (3, 5, 7), (4, 0, 2), (5, 0, 3), (6, 1, 2), (7, 1, 3)]
    ),
}
_BACK = 1, 0, 3, 2, 7, 6, 5, 4  # The move that undoes each.


def offsets(cols: int) -> np.ndarray:
    """What each move adds to a state's number."""
    return STEPS.dot((cols, 1))


@kernel
def _open(
    tiles: np.ndarray,
    fences: np.ndarray | None,
    moves: int,
    bits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A move is open if no wall or fence lies in the box that it spans, so no corner is cut."""
    rows, cols = tiles.shape
    for row in range(start, stop):
        for col in range(cols):
            bits[row, col] = 0
        for move in range(moves):
            down, right = STEPS[move, 0], STEPS[move, 1]
            top, bottom = row + min(down, 0), row + max(down, 0)
            if top < 0 or bottom == rows:
                continue
            wide, own, bit = np.uint64(right != 0), np.uint64(right < 0), np.uint8(1 << move)
            below, aside = np.uint8(FENCE_BELOW * abs(down)), np.uint8(FENCE_RIGHT * abs(right))
            for left in range(np.uint64(cols) - wide):
                free = (tiles[top, left] != WALL) & (tiles[top, left + wide] != WALL)
                free &= (tiles[bottom, left] != WALL) & (tiles[bottom, left + wide] != WALL)
                if fences is not None:
                    free &= (fences[top, left] | fences[top, left + wide]) & below == 0
                    free &= (fences[top, left] | fences[bottom, left]) & aside == 0
                bits[row, left + own] |= bit if free else np.uint8(0)


def open_moves(layout: Layout, moves: int = 8) -> np.ndarray:
    """For each cell, a byte whose bit m is set if move m leaves it. Any other move stays put."""
    bits = np.empty(layout.shape, np.uint8)
    over_range(_open, (layout.tiles, layout.fences, moves, bits), len(bits), bits.size // 16)
    return bits


@kernel
def _mark_entrances(
    tiles: np.ndarray,
    wanted: np.ndarray,
    allowed: np.ndarray,
    steps: np.ndarray,
    bits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for cell in range(np.uint64(start), np.uint64(stop)):
        if wanted[tiles[cell]]:
            for move in range(8):
                if allowed[cell] >> move & 1:
                    bits[np.int64(cell) + steps[move]] |= np.uint8(1 << _BACK[move])


def moves_into(layout: Layout, wanted: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Those of the `open_moves` that arrive at a tile in the mask `wanted`."""
    bits, steps = np.zeros(layout.shape, np.uint8), offsets(layout.shape[1])
    args = layout.tiles.ravel(), wanted, allowed.ravel(), steps, bits.ravel()
    over_range(_mark_entrances, args, bits.size, bits.size // 8)
    return bits
