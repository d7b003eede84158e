"""Seeded mazes. The same arguments give the same maze on every platform."""

import hashlib
import operator
from typing import Any

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze import carving
from fastdp.maze.grids import blocks, require_grid
from fastdp.maze.layout import FLOOR, GOAL, PIT, STANDARD, WALL, Layout, extended
from fastdp.maze.moves import DOWN, LEFT, RIGHT, UP, offsets

GENERATORS = ("dfs", "wilson", "prim", "rooms", "field")
_ROOM = 8  # The side of a room with one of its walls, and of a patch of terrain.
_OBSTACLES = 0.2


class _Dice:
    """A stream of random numbers for each purpose, so that no option disturbs another's."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def key(self, purpose: str) -> int:
        digest = hashlib.sha256(f"{self._seed} {purpose}".encode()).digest()
        return int.from_bytes(digest[:8], "little", signed=True)

    def integers(self, purpose: str, shape: tuple, limit: int, first: int = 0) -> np.ndarray:
        numbers = np.empty(shape, np.int32)
        carving.fill_random(self.key(purpose), first, limit, numbers.ravel())
        return numbers

    def chance(self, purpose: str, shape: tuple, share: float) -> np.ndarray:
        hits = np.zeros(shape, bool)
        for block in blocks(hits.size if share else 0):
            numbers = self.integers(purpose, (block.stop - block.start,), 2**30, block.start)
            hits.ravel()[block] = numbers < round(share * 2**30)
        return hits


def generate(
    rows: int,
    cols: int,
    seed: int,
    generator: str,
    loops: float,
    obstacles: float | None,
    goals: int,
    pits: float,
    terrain: float,
) -> Layout:
    """See `Maze.generate`."""
    rows, cols, goals = _whole("rows", rows, 3), _whole("cols", cols, 3), _whole("goals", goals, 1)
    if generator not in GENERATORS:
        raise ModelError(f"unknown generator {generator!r}; use {', '.join(GENERATORS)}")
    if obstacles and generator != "field":
        raise ModelError("obstacles are for the generator 'field'")
    if loops and generator == "field":
        raise ModelError("a field has no loops to set; set its obstacles")
    obstacles = _OBSTACLES if obstacles is None else obstacles
    shares = {"loops": loops, "obstacles": obstacles, "pits": pits, "terrain": terrain}
    for name, share in shares.items():
        if not isinstance(share, int | float | np.number) or not 0 <= float(share) <= 1:
            raise ModelError(f"{name} must be a share from 0 to 1, not {share!r}")
    require_grid(rows, cols, 9 if generator == "field" or goals > 1 else 5)

    dice, tiles = _Dice(_whole("seed", seed, 0)), np.zeros((rows, cols), np.uint8)
    if generator == "field":
        _scatter(tiles, dice, obstacles, pits)
    else:
        _carve(tiles, dice, generator, loops, pits)
    start = _place_ends(tiles, dice, goals)
    return Layout(tiles, _roughen(tiles, dice, terrain) if terrain else STANDARD, start)


def _whole(name: str, given: Any, least: int) -> int:
    if not hasattr(given, "__index__") or operator.index(given) < least:
        raise ModelError(f"{name} must be an integer of at least {least}, not {given!r}")
    return operator.index(given)


def _tree(rows: int, cols: int, generator: str, key: int) -> np.ndarray:
    """A spanning tree of a grid of nodes, as each node's move to its parent."""
    links = np.full((rows + 2, cols + 2), carving.EDGE, np.uint8)
    links[1:-1, 1:-1] = carving.UNSEEN
    root = cols + 3 if generator == "dfs" else (rows // 2 + 1) * (cols + 2) + cols // 2 + 1
    links.ravel()[root] = carving.ROOT
    args: tuple = links.ravel(), offsets(cols + 2), key, np.array([root, 0, 0], np.int64)
    grow = {"dfs": carving.depth_first, "prim": carving.prim}.get(generator, carving.wilson)
    if generator == "prim":
        args += (np.empty(links.size, np.uint32),)
    while not grow(*args):
        pass
    return links[1:-1, 1:-1]


def _carve(tiles: np.ndarray, dice: _Dice, generator: str, loops: float, pits: float) -> None:
    """Cut rooms, which in a true maze are single cells, and join them by doors."""
    pitch = _ROOM if generator == "rooms" else 2
    inner = tiles[1:-1, 1:-1]
    if pitch == 2:  # Along an even side, the last wall is two cells thick.
        inner = inner[tuple(slice(side - 1 + side % 2) for side in inner.shape)]
    rows, cols = (max(1, (side + 1) // pitch) for side in inner.shape)
    links = _tree(rows, cols, generator, dice.key("tree"))
    sides = [("across", inner, links, DOWN, UP), ("along", inner.T, links.T, RIGHT, LEFT)]
    inner[:] = FLOOR
    for _, grid, nodes, _, _ in sides:
        grid[pitch - 1 :: pitch][: len(nodes) - 1] = WALL
    for name, grid, nodes, onward, back in sides:
        doors = (nodes[:-1] == onward) | (nodes[1:] == back)
        if loops:
            doors |= dice.chance(f"loops {name}", doors.shape, loops)
        walls = grid[pitch - 1 :: pitch][: len(doors)]
        if pits:  # In place of walls, where they block no route.
            walls[dice.chance(f"pits {name}", walls.shape, pits)] = PIT
        if pitch == 2:
            walls[:, ::2] = np.where(doors, np.uint8(FLOOR), walls[:, ::2]) if pits else doors
        else:
            spots = dice.integers(f"doors {name}", doors.shape, min(pitch - 1, walls.shape[1]))
            wall, room = np.nonzero(doors)
            walls[wall, room * pitch + spots[wall, room]] = FLOOR


def _scatter(tiles: np.ndarray, dice: _Dice, obstacles: float, pits: float) -> None:
    """An open field, with every pocket filled but the largest."""
    from scipy import ndimage

    inner = tiles[1:-1, 1:-1]
    holes = dice.chance("pits", inner.shape, pits)
    parts, count = ndimage.label(~(holes | dice.chance("obstacles", inner.shape, obstacles)))
    if not count:
        raise ModelError("the obstacles and pits leave no floor")
    sizes = np.zeros(count + 1, np.int64)
    for block in blocks(parts.size):
        np.add.at(sizes, parts.ravel()[block], 1)
    inner[:] = parts == sizes[1:].argmax() + 1
    inner[holes] = PIT


def _place_ends(tiles: np.ndarray, dice: _Dice, goals: int) -> tuple[int, int]:
    """Put a goal on the last floor cell and the others anywhere. Returns the first floor cell."""
    flat = tiles.ravel()
    floor = flat == FLOOR
    first, last = int(floor.argmax()), len(flat) - 1 - int(floor[::-1].argmax())
    flat[last] = GOAL
    if goals > 1:
        spare = np.flatnonzero(floor)[1:-1]
        if goals > len(spare) + 1:
            raise ModelError(f"this maze has room for {len(spare) + 1:,} goals, not {goals:,}")
        # One goal in each of as many equal runs of cells: spread out, and never two in one cell.
        ends = np.arange(goals) * len(spare) // (goals - 1)
        places = ends[:-1] + dice.integers("goals", (goals - 1,), 2**31 - 1) % np.diff(ends)
        flat[spare[places]] = GOAL
    return first // tiles.shape[1], first % tiles.shape[1]


def _roughen(tiles: np.ndarray, dice: _Dice, share: float) -> np.ndarray:
    """Give a share of the floor costs from 2 to 9, in square patches. Returns the legend."""
    legend, rough = extended(STANDARD, FLOOR, np.arange(2, 10))
    side = min(_ROOM, 1 + min(tiles.shape) // _ROOM)
    shape = tuple(-(-length // side) for length in tiles.shape)
    patches = rough[dice.integers("costs", shape, len(rough))]
    patches[~dice.chance("terrain", shape, share)] = FLOOR
    spread = patches.repeat(side, 0).repeat(side, 1)[: tiles.shape[0], : tiles.shape[1]]
    np.copyto(tiles, spread, where=tiles == FLOOR)
    return legend
