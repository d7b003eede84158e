"""Random numbers and random spanning trees, in integer arithmetic that every platform shares.

A tree grows in `links`, a flat grid of nodes inside a ring of EDGE. A node of the tree holds the
move to its parent. Each kernel does bounded work, keeps its place in `saved`, and returns whether
the tree is whole.
"""

import numpy as np

from fastdp.kernels.episodes import random_bits
from fastdp.kernels.jit import inline, kernel

ROOT, EDGE, UNSEEN, WAITING = 4, 5, 6, 8  # Below these are the moves; move ^ 1 is the way back.
_BUDGET = 1 << 22


@inline
def _draw(key: int, index: int, limit: int) -> np.int64:
    """Number `index` of the SplitMix64 stream `key`, scaled to `range(limit)`."""
    bits = random_bits(key, index) >> np.uint64(32)
    return np.int64(bits * np.uint64(limit) >> np.uint64(32))


@kernel
def fill_random(key: int, first: int, limit: int, out: np.ndarray) -> None:
    for index in range(out.size):
        out[index] = _draw(key, first + index, limit)


@kernel
def depth_first(links: np.ndarray, steps: np.ndarray, key: int, saved: np.ndarray) -> bool:
    """Step to a random unseen neighbour, or back to the parent where there is none."""
    node, draws = saved[0], saved[1]
    for _ in range(_BUDGET):
        choices = count = np.int64(0)  # Two bits for each move that is open.
        for move in range(4):
            unseen = np.int64(links[np.uint64(node + steps[move])] == UNSEEN)
            choices |= move * unseen << 2 * count
            count += unseen
        if count:
            move = choices >> 2 * _draw(key, draws, count) & 3
            draws += 1
            node += steps[move]
            links[node] = move ^ 1
        elif links[node] == ROOT:
            return True
        else:
            node += steps[links[node]]
    saved[0], saved[1] = node, draws
    return False


@kernel
def wilson(links: np.ndarray, steps: np.ndarray, key: int, saved: np.ndarray) -> bool:
    """Join each node by a loop-erased random walk, which makes every tree equally likely."""
    node, draws, source = saved[0], saved[1], saved[2]
    for _ in range(_BUDGET):
        if links[node] > EDGE:  # A later visit overwrites the way out, which erases the loop.
            move = _draw(key, draws, 4)
            draws += 1
            if links[node + steps[move]] != EDGE:
                links[node] = WAITING + move
                node += steps[move]
            continue
        node = source
        while links[node] >= WAITING:
            links[node] -= WAITING
            node += steps[links[node]]
        node = source = source + 1
        if source == links.size:
            return True
    saved[0], saved[1], saved[2] = node, draws, source
    return False


@kernel
def prim(
    links: np.ndarray, steps: np.ndarray, key: int, saved: np.ndarray, frontier: np.ndarray
) -> bool:
    """Join a random node of the tree's frontier to a random neighbour in the tree."""
    node, draws, size = saved[0], saved[1], saved[2]
    for _ in range(_BUDGET):
        choices = count = np.int64(0)
        for move in range(4):
            other = np.uint64(node + steps[move])
            joined, unseen = np.int64(links[other] <= ROOT), np.int64(links[other] == UNSEEN)
            choices |= move * joined << 2 * count
            count += joined
            links[other] += unseen * (WAITING - UNSEEN)
            frontier[size] = other
            size += unseen
        if count:
            links[node] = choices >> 2 * _draw(key, draws, count) & 3
        if size == 0:
            return True
        place = _draw(key, draws + 1, size)
        draws += 2
        size -= 1
        node, frontier[place] = frontier[place], frontier[size]
    saved[0], saved[1], saved[2] = node, draws, size
    return False
