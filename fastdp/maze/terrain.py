"""Giving a layout a cost for each cell: as tiles if they are few, and otherwise as its terrain."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.jit import kernel
from fastdp.kernels.threads import default_threads, over_range, pieces
from fastdp.maze.layout import (
    FLOOR,
    TILE,
    Layout,
    compilable,
    extended,
    locked,
    require_grid,
    two_dimensional,
)

_BYTE = 256  # Tiles.
_HASH_BITS = 12
_UNIT = np.float64(1).view(np.uint64)


@kernel
def _tile(
    tiles: np.ndarray,
    floor: np.ndarray,
    costs: np.ndarray,
    slots: np.ndarray,
    listed: np.ndarray,
    out: np.ndarray,
    count: int,
    start: int,
    stop: int,
) -> int:
    """Give each floor cell the tile of its cost, adding the bits of new ones to `listed[:count]`.

    Returns the new count, or -1 once `listed` is full. The hash table `slots` starts at 0.
    `floor` has all bits set for a tile of floor, since a branch on that would be mispredicted.
    """
    for cell in range(np.uint64(start), np.uint64(stop)):
        tile = tiles[cell]
        mask = floor[tile]
        cost = np.float64(costs[cell]).view(np.uint64) & mask | _UNIT & ~mask
        slot = cost * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)
        while listed[slots[slot]] != cost or not slots[slot]:
            if slots[slot]:
                slot = (slot + np.uint64(1)) % np.uint64(1 << _HASH_BITS)
            elif cost == _UNIT:
                slots[slot] = FLOOR
            elif count == len(listed):
                return -1
            else:
                slots[slot], listed[count] = count, cost
                count += 1
        out[cell] = slots[slot] & mask | tile & ~mask
    return count


@kernel
def _copy(
    tiles: np.ndarray,
    costs: np.ndarray,
    terrain: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Copy the costs of floor cells, with 1 elsewhere. Returns the least and the greatest.

    They are compared as bits, which makes vectors. Any NaN or negative cost then is the greatest.
    """
    least, greatest = ~np.uint64(0), np.uint64(0)
    for cell in range(np.uint64(start), np.uint64(stop)):
        given = np.float64(costs[cell]) + 0.0
        terrain[cell] = cost = np.float64(given if tiles[cell] == FLOOR else 1.0)
        least, greatest = min(least, cost.view(np.uint64)), max(greatest, cost.view(np.uint64))
    return least, greatest


def with_costs(layout: Layout, costs: Any) -> Layout:
    """`layout` with a cost for each of its floor cells."""
    if (costs := two_dimensional("costs", costs)).shape != layout.shape:
        raise ModelError(f"costs has shape {costs.shape}, but the maze has {layout.shape}")
    require_grid(*layout.shape, 18)
    flat = locked(compilable(costs).ravel().view())
    try:
        return _as_tiles(layout, flat) or _as_terrain(layout, flat)
    except ModelError as error:
        faulty = layout.of_kind(FLOOR) & ~((costs >= 0) & (costs < np.inf))
        raise ModelError(f"cell {divmod(int(faulty.argmax()), costs.shape[1])}: {error}") from None


def _as_tiles(layout: Layout, costs: np.ndarray) -> Layout | None:
    if (first := len(layout.legend)) >= _BYTE:
        return None
    tiles, count = np.empty(layout.shape, np.uint8), first
    floor = -(layout.legend["kind"] == FLOOR).astype(np.uint64)
    slots, amounts = np.zeros(1 << _HASH_BITS, np.uint8), np.ones(_BYTE)
    for start, stop in pieces(len(costs), len(costs) // 8):
        args = layout.tiles.ravel(), floor, costs, slots, amounts.view(np.uint64), tiles.ravel()
        if (count := _tile(*args, count, start, stop)) < 0:
            return None
    return replace(layout, tiles=tiles, legend=_listing(layout, amounts[first:count]))


def _as_terrain(layout: Layout, costs: np.ndarray) -> Layout:
    tiles, floor = layout.tiles, layout.legend["kind"] == FLOOR
    if np.count_nonzero(floor) > 1:
        tiles = locked(np.where(layout.of_kind(FLOOR), FLOOR, tiles))
    terrain = np.empty(layout.shape)
    args = tiles.ravel(), costs, terrain.ravel()
    bits = np.array(over_range(_copy, args, len(costs), len(costs), default_threads()), np.uint64)
    ends = np.array([bits.min(), bits.max()]).view(np.float64)
    return replace(layout, tiles=tiles, legend=_listing(layout, ends), terrain=terrain)


def _listing(layout: Layout, costs: np.ndarray) -> np.ndarray:
    """The legend, with a tile more for each of `costs`."""
    first = len(layout.legend)
    legend = np.empty(first + len(costs), TILE)
    legend[:first], legend["kind"][first:], legend["amount"][first:] = layout.legend, FLOOR, costs
    return legend


def without_terrain(layout: Layout, limit: int) -> Layout | None:
    """The same maze with a tile for each cost, or None if there are more than `limit`."""
    if layout.terrain is None:
        return layout
    uneven = layout.of_kind(FLOOR) & (layout.terrain != 1)
    if len(np.unique((costs := layout.terrain[uneven])[: 4 * limit])) > limit:
        return None
    legend, placed = extended(layout.legend, FLOOR, costs)
    tiles = layout.tiles.astype(placed.dtype)
    tiles[uneven] = placed
    return replace(layout, tiles=tiles, legend=legend, terrain=None)
