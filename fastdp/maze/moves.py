"""The eight moves, and which of them each cell allows."""

import numpy as np

from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, Layout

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


def offsets(cols: int) -> np.ndarray:
    """What each move adds to a state's number."""
    return STEPS[:, 0] * cols + STEPS[:, 1]


def beside(grid: np.ndarray, move: int) -> np.ndarray:
    """What lies one `move` away from each cell of `grid`, or 0 past the edge."""
    ends = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}
    down, right = STEPS[move]
    found = np.zeros_like(grid)
    found[ends[down], ends[right]] = grid[ends[-down], ends[-right]]
    return found


def open_moves(layout: Layout, moves: int = 8) -> np.ndarray:
    """For each cell, a byte whose bit m is set if move m leaves it. Any other move stays put."""
    free = layout.free
    down, right = free & beside(free, DOWN), free & beside(free, RIGHT)
    if layout.fences is not None:
        down &= layout.fences & FENCE_BELOW == 0
        right &= layout.fences & FENCE_RIGHT == 0
    straight = [beside(down, UP), down, beside(right, LEFT), right]
    bits = np.zeros(layout.shape, np.uint8)
    for move in range(moves):
        if move < 4:
            allowed = straight[move]
        else:  # No corner is cut: both ways round it must be open.
            _, upright, level = OUTCOMES[8][move]
            allowed = straight[upright] & beside(straight[level], upright)
            allowed &= straight[level] & beside(straight[upright], level)
        bits |= allowed.view(np.uint8) * np.uint8(1 << move)
    return bits
