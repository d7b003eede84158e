"""Giving a layout a cost for each cell: as tiles if they are few, and otherwise as its terrain."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.jit import kernel
from fastdp.kernels.threads import default_threads, over_range
from fastdp.maze.grids import compilable, locked, require_grid, two_dimensional
from fastdp.maze.layout import FLOOR, TILE, Layout, extended

BYTE = 256  # Tiles. With more costs than fit in these, a maze has terrain.
MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio. The top bits of a product are a hash.
_HASH_BITS = 12
_BLOCK = 15_000  # Costs. So many stay in cache between being copied and being hashed.


@kernel
def _copy(
    tiles: np.ndarray, costs: np.ndarray, terrain: np.ndarray, start: int, stop: int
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


@kernel
def _tile(
    terrain: np.ndarray, slots: np.ndarray, listed: np.ndarray, count: int, tiles: np.ndarray
) -> int:
    """Turn each FLOOR into the tile of its cost, and add new costs to `listed[:count]`.

    Costs are given as their bits. The hash table `slots` starts at FLOOR, which costs 1, as does
    every cell that is not floor. Returns the new count, or -1 once `listed` is full.
    """
    for cell in range(np.uint64(len(tiles))):
        cost = terrain[cell]
        slot = cost * np.uint64(MIXER) >> np.uint64(64 - _HASH_BITS)
        tile = slots[slot]
        while listed[tile] != cost:
            if cost == listed[FLOOR]:
                tile = np.uint8(FLOOR)
            elif tile != FLOOR:
                slot = (slot + np.uint64(1)) % np.uint64(1 << _HASH_BITS)
                tile = slots[slot]
            elif count == len(listed):
                return -1
            else:
                slots[slot] = tile = np.uint8(count)
                listed[count] = cost
                count += 1
        tiles[cell] += tile - np.uint8(FLOOR)  # A branch on walls would be mispredicted.
    return count


def with_costs[L: Layout](layout: L, costs: Any) -> L:
    """`layout` with a cost for each of its floor cells."""
    if (costs := two_dimensional("costs", costs)).shape != layout.shape:
        raise ModelError(f"costs has shape {costs.shape}, but the maze has {layout.shape}")
    require_grid(*layout.shape, 18)
    flat = locked(compilable(costs).ravel().view())
    if np.count_nonzero(layout.legend["kind"] == FLOOR) > 1:
        layout = replace(layout, tiles=np.where(layout.of_kind(FLOOR), FLOOR, layout.tiles))
    try:
        return _as_tiles(layout, flat) or _as_terrain(layout, flat)
    except ModelError as error:
        faulty = layout.of_kind(FLOOR) & ~((costs >= 0) & (costs < np.inf))
        raise ModelError(f"cell {divmod(int(faulty.argmax()), costs.shape[1])}: {error}") from None


def _as_tiles[L: Layout](layout: L, costs: np.ndarray) -> L | None:
    if (first := len(layout.legend)) >= BYTE:
        return None
    given, tiles, count = layout.tiles.ravel(), np.empty(len(costs), np.uint8), first
    slots, amounts = np.full(1 << _HASH_BITS, FLOOR, np.uint8), np.ones(BYTE)
    block = np.empty(min(len(costs), _BLOCK))
    args = block.view(np.uint64), slots, amounts.view(np.uint64)
    for start in range(0, len(costs), _BLOCK):
        part = slice(start, start + _BLOCK)
        tiles[part] = own = given[part]
        _copy(own, costs[part], block, 0, len(own))
        if (count := _tile(*args, count, tiles[part])) < 0:
            return None
    legend = _listing(layout, amounts[first:count])
    return replace(layout, tiles=tiles.reshape(layout.shape), legend=legend)


def _as_terrain[L: Layout](layout: L, costs: np.ndarray) -> L:
    terrain = np.empty(layout.shape)
    args = layout.tiles.ravel(), costs, terrain.ravel()
    least, greatest = zip(
        *over_range(_copy, args, len(costs), len(costs) // 4, default_threads()), strict=True
    )
    ends = np.array([min(least), max(greatest)], np.uint64).view(np.float64)
    return replace(layout, legend=_listing(layout, ends), terrain=terrain)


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
