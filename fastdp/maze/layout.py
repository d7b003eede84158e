"""What a maze is made of. Readers and generators build a `Layout`; `Maze` adds the methods."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.jit import kernel
from fastdp.kernels.threads import default_threads, over_range
from fastdp.maze.grids import compilable, locked, look_up
from fastdp.maze.rules import Rules
from fastdp.model.csr import vector

WALL, FLOOR, GOAL, PIT = range(4)  # The kinds of cell, and the first four tiles of any legend.
FENCE_BELOW, FENCE_RIGHT = 1, 2

# A tile's amount is the cost of floor, or the reward of an exit (NaN: as the rules say).
TILE = np.dtype([("kind", "u1"), ("amount", "<f8")])
STANDARD = np.array([(WALL, np.nan), (FLOOR, 1), (GOAL, np.nan), (PIT, np.nan)], TILE)

Cell = tuple[int, int]


@kernel
def _blank(
    tiles: np.ndarray, given: np.ndarray, blank: Any, out: np.ndarray, start: int, stop: int
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        item = given[place]
        out[place] = item if tiles[place] != WALL else blank


def blanked(layout: Layout, given: np.ndarray, blank: np.generic) -> np.ndarray:
    """An array with a row for each cell as a new grid, with `blank` at the walls."""
    flat, tiles = locked(compilable(given).ravel()), layout.tiles.ravel()
    if len(flat) != len(tiles):
        tiles = locked(tiles.repeat(len(flat) // len(tiles)))
    grid = np.empty(layout.shape + given.shape[1:], flat.dtype)
    args = tiles, flat, flat.dtype.type(blank), grid.ravel()
    over_range(_blank, args, len(flat), len(flat) // 4, default_threads())
    return grid


def extended(legend: np.ndarray, kind: int, amounts: Any) -> tuple[np.ndarray, np.ndarray]:
    """`legend` with a new tile for each distinct amount, and the tile of each amount."""
    distinct, places = np.unique(amounts, return_inverse=True)
    added = np.empty(len(distinct), TILE)
    added["kind"], added["amount"] = kind, distinct
    tile_type = np.min_scalar_type(len(legend) + len(added) - 1)
    return np.concatenate([legend, added]), (places + len(legend)).astype(tile_type)


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """A grid of tiles, with a start and rules. It owns its arrays and locks them."""

    tiles: np.ndarray  # (rows, cols) of unsigned indices into `legend`; only tile 0 is a wall.
    legend: np.ndarray = field(default_factory=STANDARD.copy)
    start: Cell | None = None
    rules: Rules = field(default_factory=Rules)
    fences: np.ndarray | None = None  # Thin walls between cells, as FENCE_ bits.
    note: str = ""  # What the reader assumed of a file that does not say.
    # The cost of each cell, where there are too many for a tile each; 1 at walls. All floor then
    # has tile FLOOR, and the legend lists the least and the greatest cost.
    terrain: np.ndarray | None = None

    def __post_init__(self) -> None:
        if len(self.legend) > len(STANDARD):
            _check_amounts(self.legend)
        for array in self.legend, self.tiles, self.fences, self.terrain:
            if array is not None:
                locked(array)
        if self.start is not None:
            rows, cols = self._places("start", [self.start])
            object.__setattr__(self, "start", (int(rows[0]), int(cols[0])))

    def __reduce__(self) -> tuple:
        return type(self), tuple(vars(self).values())

    @property
    def shape(self) -> tuple[int, int]:
        return self.tiles.shape[0], self.tiles.shape[1]

    @property
    def grids(self) -> dict[str, Any]:
        """The fields that hold something for each cell."""
        every = {"tiles": self.tiles, "fences": self.fences, "terrain": self.terrain}
        return {name: grid for name, grid in every.items() if grid is not None}

    @property
    def free(self) -> np.ndarray:
        """A mask of the cells that are not walls."""
        return locked(self.tiles != WALL)

    @property
    def n_free(self) -> int:
        return int(np.count_nonzero(self.tiles))

    @property
    def kinds(self) -> np.ndarray:
        """Each cell's kind: WALL, FLOOR, GOAL or PIT."""
        if len(self.legend) == len(STANDARD):
            return self.tiles
        return locked(look_up(self.legend["kind"].copy(), self.tiles))

    @property
    def costs(self) -> np.ndarray:
        """The cost of each floor cell, and NaN elsewhere."""
        if self.terrain is not None:
            return locked(np.where(self.tiles == FLOOR, self.terrain, np.nan))
        floor = self.legend["kind"] == FLOOR
        return locked(look_up(np.where(floor, self.legend["amount"], np.nan), self.tiles))

    @property
    def dearest(self) -> float:
        """No cell costs more than this."""
        if len(self.legend) == len(STANDARD):
            return 1.0
        return float(self.legend["amount"][self.legend["kind"] == FLOOR].max())

    @property
    def goals(self) -> list[Cell]:
        return self._cells(GOAL)

    @property
    def pits(self) -> list[Cell]:
        return self._cells(PIT)

    def of_kind(self, kind: int) -> np.ndarray:
        """A mask of the cells of this kind."""
        if self.legend["kind"].tobytes().count(kind) == 1:
            return self.tiles == kind
        return look_up(self.legend["kind"] == kind, self.tiles)

    def holds(self, kind: int) -> bool:
        """Whether any cell is of this kind."""
        return bool(np.count_nonzero(self.of_kind(kind)))

    def arrivals(self, rules: Rules) -> np.ndarray:
        """What arriving at each tile pays, under `settled_rules`."""
        kinds, amounts = self.legend["kind"], self.legend["amount"]
        usual = np.array([0.0, 0.0, rules.goal_reward, rules.pit_reward or 0.0])[kinds]
        return np.where((kinds < GOAL) | np.isnan(amounts), usual, amounts)

    def replace(
        self, *, start: Cell | None = None, goals: Any = None, pits: Any = None, **rules: Any
    ) -> Self:
        """A copy with another start, goals, pits or rules. Former goals and pits become floor.

        Give exits as a list of (row, col), a boolean mask, or a mapping from cell to reward.
        """
        tiles, legend, terrain = self.tiles, self.legend, self.terrain
        exits = [(GOAL, "goal", goals), (PIT, "pit", pits)]
        if exits := [each for each in exits if each[2] is not None]:
            tiles = tiles.copy()
            for kind, _, _ in exits:
                if np.count_nonzero(former := self.of_kind(kind)):
                    tiles[former] = FLOOR
                    if terrain is not None and (terrain[former] != 1).any():
                        terrain = np.where(former, 1.0, terrain)
        for kind, name, cells in exits:
            placed: Any = kind
            if isinstance(cells, Mapping):
                legend, placed = extended(legend, kind, _rewards(name, cells))
                tiles = tiles.astype(placed.dtype, copy=False)
            places = self._places(name, cells)
            if kind == PIT and (taken := legend["kind"][tiles[places]] == GOAL).any():
                raise ModelError(f"pit {_first(places, taken)} is also a goal")
            tiles[places] = placed
        if not exits and start is None and not rules:
            return self
        start = self.start if start is None else start
        updated = self.rules.updated(**rules)
        return replace(
            self, tiles=tiles, legend=legend, start=start, rules=updated, terrain=terrain
        )

    def settled_rules(self, cells: int | None = None, rules: Rules | None = None) -> Rules:
        """The layout's rules, or these, with a reward for pits if none is set.

        That is a fine of crossing every cell twice, beyond the worst exit; `pits` can add to it.
        For a band of a larger maze, give the whole maze's number of `cells`.
        """
        rules = rules or self.rules
        if rules.pit_reward is not None:
            return rules
        kinds, amounts = self.legend["kind"], self.legend["amount"]
        dearest = abs(rules.step_reward) * self.dearest
        worst = float(np.fmin.reduce(amounts[kinds >= GOAL], initial=min(rules.goal_reward, 0)))
        return rules.updated(pit_reward=worst - (2 * dearest * (cells or self.tiles.size) or 1))

    def _cells(self, kind: int) -> list[Cell]:
        rows, cols = np.divmod(np.flatnonzero(self.of_kind(kind)), self.shape[1])
        return list(zip(rows.tolist(), cols.tolist(), strict=True))

    def _places(self, name: str, cells: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of `cells`, each checked to be a free cell."""
        try:
            pairs = cells if isinstance(cells, np.ndarray) else np.array(list(cells))
        except TypeError, ValueError:
            pairs = np.array([None])
        if pairs.dtype == bool and pairs.shape == self.shape:
            pairs = np.argwhere(pairs)
        listed = pairs.dtype.kind in "iu" and pairs.ndim <= 2 and pairs.shape[-1:] == (2,)
        if not listed and pairs.shape != (0,):
            raise ModelError(f"a {name} must be a pair of integers, (row, col)")
        pairs, (height, width) = pairs.reshape(-1, 2).astype(np.int64), self.shape
        rows, cols = places = pairs[:, 0], pairs[:, 1]
        if np.count_nonzero(beyond := pairs.view(np.uint64) >= np.array(self.shape, np.uint64)):
            outside = beyond.any(axis=1)  # Without its sign, a negative number is large.
            raise ModelError(
                f"{name} {_first(places, outside)} is outside the maze, "
                f"whose rows are 0 to {height - 1} and columns 0 to {width - 1}"
            )
        if np.count_nonzero(blocked := self.tiles[rows, cols] == WALL):
            hint = f" ({self.note})" if self.note else ""
            raise ModelError(f"{name} {_first(places, blocked)} is a wall{hint}")
        return rows, cols


def _check_amounts(legend: np.ndarray) -> None:
    costs = legend["amount"][legend["kind"] == FLOOR]
    if len(bad := costs[~((costs >= 0) & (costs < np.inf))]):
        raise ModelError(f"a cost must be finite and not negative, not {bad[0]}")
    if np.count_nonzero(np.isinf(legend["amount"])):
        raise ModelError("the reward of a goal or pit must be finite")


def _first(places: tuple, faulty: np.ndarray) -> Cell:
    return int(places[0][faulty.argmax()]), int(places[1][faulty.argmax()])


def _rewards(name: str, cells: Mapping) -> np.ndarray:
    rewards = vector(f"the {name} rewards", list(cells.values()), np.float64)
    if not np.isfinite(rewards).all():
        raise ModelError(f"the reward of each {name} must be finite")
    return rewards
