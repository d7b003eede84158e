"""Walking the grid: along a policy, and outward from the exits."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.maze.grids import blocks, require_grid
from fastdp.maze.layout import FLOOR, GOAL, Cell, Layout
from fastdp.maze.moves import offsets, open_moves

_BUDGET = 1 << 22  # Cells a kernel call, so that Ctrl-C gets through.


class Arrival(NamedTuple):
    """How a walk ends."""

    moves: int
    cell: Cell
    kind: int


@kernel
def follow_on(
    policy: np.ndarray, allowed: np.ndarray, steps: np.ndarray, state: int, trail: np.ndarray
) -> int:
    """Fill `trail` with the states after `state`, closing each cell left. Returns how many."""
    count = 0
    while count < trail.size and policy[state] >= 0 and allowed[state] >> policy[state] & 1:
        allowed[state] = 0
        state += steps[policy[state]]
        trail[count] = state
        count += 1
    return count


@kernel
def _flood(
    allowed: np.ndarray, steps: np.ndarray, unseen: np.ndarray, stack: np.ndarray, top: int
) -> int:
    """Clear `unseen` wherever the cells in `stack[:top]` lead. Returns the new top."""
    for _ in range(_BUDGET):
        if top == 0:
            break
        top -= 1
        cell = stack[top]
        for move in range(4):
            if allowed[cell] >> move & 1 and unseen[cell + steps[move]]:
                unseen[cell + steps[move]] = False
                stack[top] = cell + steps[move]
                top += 1
    return top


def follow(layout: Layout, policy: np.ndarray, state: int) -> np.ndarray:
    """The states from `state` on, without slips, until the policy ends, is blocked or loops."""
    allowed, steps = open_moves(layout, 4 if policy.max() < 4 else 8), offsets(layout.shape[1])
    allowed *= layout.kinds == FLOOR
    parts = [np.array([state], np.int32)]
    while len(parts[-1]):
        trail = np.empty(min(_BUDGET, policy.size), np.int32)
        parts.append(trail[: follow_on(policy, allowed.ravel(), steps, int(parts[-1][-1]), trail)])
    return np.concatenate(parts)


def cut_off(layout: Layout) -> np.ndarray:
    """A mask of the floor cells from which no exit can be reached."""
    require_grid(*layout.shape, 8)
    kinds = layout.kinds.ravel()
    unseen, stack, top = kinds == FLOOR, np.empty(len(kinds), np.int32), 0
    for block in blocks(len(kinds)):
        exits = np.flatnonzero(kinds[block] >= GOAL) + block.start
        stack[top : top + len(exits)] = exits
        top += len(exits)
    # A diagonal cuts no corner, so it connects nothing that straight moves do not.
    allowed, steps = open_moves(layout, 4).ravel(), offsets(layout.shape[1])
    while top:
        top = _flood(allowed, steps, unseen, stack, top)
    return unseen.reshape(layout.shape)
