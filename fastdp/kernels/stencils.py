"""A model with few neighbours a state, laid out so that a backup weighs four actions at once."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.lanes import LANES, add_scaled, largest, load, prefetch, ratios, spread
from fastdp.kernels.tables import ONE, Index, Tables, entries, locate, scaled


class Stencils(NamedTuple):
    """For each state, or each pattern in shared form, its neighbours and a block of numbers.

    A block holds the reward of each action, then for each neighbour the discounted chance of each
    action leading there. Equal blocks are stored once, so a grid's all fit in the fastest cache.
    Every state is padded to the same shape, so a backup takes no unpredictable branch.
    """

    links: (
        np.ndarray
    )  # Rows of (the number of a block, neighbours...), padded with the state itself.
    blocks: np.ndarray  # Flat.
    patterns: np.ndarray | None
    scales: np.ndarray | None
    # Only the lengths of these matter: a tuple's length is a constant to the compiler.
    neighbours: tuple
    actions: tuple  # A multiple of LANES.


@kernel
def fill_stencils(
    tables: Tables,
    gamma: float,
    shared: bool,
    stencils: Stencils,
    bits: np.ndarray,
    recent: np.ndarray,
    start: int,
    stop: int,
) -> bool:
    """Fill the stencils of `start:stop`, or return False if one has too many neighbours.

    `bits` is the blocks as integers. `recent`, one a state, starts at 0 and serves as a hash table.
    """
    degree, width = np.uint64(len(stencils.neighbours)), np.uint64(len(stencils.actions))
    links, blocks, size = stencils.links, stencils.blocks, (degree + ONE) * width
    fresh, mask = np.uint64(start), np.uint64(255 if stop - start > 255 else 0)
    for owner in range(np.uint64(start), np.uint64(stop)):
        own = np.uint32(0 if shared else owner)
        link, block, found = owner * (degree + ONE), fresh * size, np.uint64(0)
        for column in range(degree):
            links[link + ONE + column] = own
        for place in range(size):
            blocks[block + place] = -np.inf if place < width else 0.0
        first = np.uint64(tables.state_ptr[owner])
        for row in range(first, np.uint64(tables.state_ptr[owner + ONE])):
            lane = block + (row - first)
            blocks[lane] = tables.rewards[row]
            for entry in entries(tables.row_ptr, row):
                end = tables.targets[entry]
                if end != own:
                    slot = found
                    for column in range(degree):
                        slot = np.uint64(column) if links[link + ONE + column] == end else slot
                    if slot == degree:
                        return False
                    links[link + ONE + slot] = end
                    found += np.uint64(slot == found)
                    blocks[lane + (slot + ONE) * width] += gamma * tables.probs[entry]

        digest = np.uint64(0)
        for place in range(size):
            digest += (bits[block + place] >> np.uint64(20)) * (
                place * place + np.uint64(0x9E3779B1)
            )
        bucket = np.uint64(start) + (
            (digest * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(56) & mask
        )
        twin, differs = np.uint64(recent[bucket]) - ONE, ONE
        if recent[bucket]:
            differs = np.uint64(0)
            for place in range(size):
                differs |= bits[block + place] ^ bits[twin * size + place]
        if differs:
            twin, fresh = fresh, fresh + ONE
            recent[bucket] = fresh
        links[link] = twin
    return True


@inline
def prefetch_stencil(stencils: Stencils, soon: Index, later: Index) -> None:
    """Ask for the block of one state and the links of another, in case blocks do not repeat."""
    stride = np.uint64(len(stencils.neighbours) + 1)
    size = stride * np.uint64(len(stencils.actions))
    prefetch(stencils.links, locate(stencils.patterns, later)[0] * stride)
    block = np.uint64(stencils.links[locate(stencils.patterns, soon)[0] * stride]) * size
    for line in range(np.uint64(0), size + np.uint64(7), np.uint64(8)):
        prefetch(stencils.blocks, block + line)


@inline
def best_change(
    stencils: Stencils, gamma: float, state: Index, values: np.ndarray, own: float
) -> tuple:
    """What `best_known` gives for `state`, less `own`; and whether a neighbour is NaN."""
    degree, width = np.uint64(len(stencils.neighbours)), np.uint64(len(stencils.actions))
    owner, base = locate(stencils.patterns, state)
    link = owner * (degree + ONE)
    block = np.uint64(stencils.links[link]) * ((degree + ONE) * width)
    best, total = -np.inf, 0.0
    for group in range(width // np.uint64(LANES)):
        lane = block + group * np.uint64(LANES)
        leaving = spread(1 - gamma)
        gain = add_scaled(
            spread(0.0), load(stencils.blocks, lane), scaled(1.0, stencils.scales, state)
        )
        gain = add_scaled(gain, leaving, -own)
        for column in range(ONE, degree + ONE):
            rise = values[np.uint32(base + stencils.links[link + column])] - own
            chances = load(stencils.blocks, lane + column * width)
            gain = add_scaled(gain, chances, rise if rise == rise else 0.0)
            leaving = add_scaled(leaving, chances, 1.0 if rise == rise else 0.0)
            total += rise
        change = largest(ratios(gain, leaving))
        best = change if change > best else best
    return best, total != total
