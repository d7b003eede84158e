"""The `Maze` that users hold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.maze import canvas, display, formats, generators, history, walks
from fastdp.maze.compiler import model_of
from fastdp.maze.formats import arrays
from fastdp.maze.formats import text as texts
from fastdp.maze.formats.given import Given
from fastdp.maze.layout import FLOOR, GOAL, PIT, WALL, Cell, Layout, blanked
from fastdp.maze.pits import surcharges
from fastdp.maze.terrain import with_costs
from fastdp.model import MDP
from fastdp.model.csr import vector


def require_goal(found: bool | np.bool_, note: str) -> None:
    if not found:
        raise ModelError(
            "the maze has no goal: give one with --goal ROW,COL, or goals=[(row, col)]"
            + (f" ({note})" if note else "")
        )


class Maze(Layout):
    """A grid of walls, floor, goals and pits. It never changes; `replace` makes a changed copy.

    Cells are (row, col), counted from 0 at the top left. Actions are up, down, left, right, and
    with eight moves up-left, up-right, down-left, down-right.
    """

    def __repr__(self) -> str:
        rows, cols = self.shape
        return f"<Maze: {rows}x{cols}, {self.n_free:,} free cells>"

    def _repr_png_(self) -> bytes | None:
        return canvas.thumbnail(self)

    @classmethod
    def load(
        cls,
        path: PathLike,
        goals: Any = None,
        *,
        start: Cell | str | int | None = None,
        wall: str | int | None = None,
    ) -> Maze:
        """Read a maze in any format of docs/mazes.md. `goals` and `start` replace the file's.

        In text or a grid of numbers, each can also be the characters, or the number, that mark
        it. `wall` names the walls in that way; what else is unknown is then floor.
        """
        return cls(**vars(formats.read(path, Given(wall, start, goals))))

    @classmethod
    def from_text(
        cls,
        text: str | Iterable[Any],
        goals: Any = None,
        *,
        start: Cell | str | int | None = None,
        wall: str | int | None = None,
        **rules: Any,
    ) -> Maze:
        """Read a maze as `load` does, from a string or a list of rows."""
        layout = texts.read(texts.lines_of(text), Given(wall, start, goals))
        return cls(**vars(layout)).replace(**rules)

    @classmethod
    def from_array(
        cls,
        free: ArrayLike,
        goals: Any = None,
        *,
        start: Cell | int | None = None,
        pits: Any = None,
        costs: ArrayLike | None = None,
        wall: int | None = None,
        **rules: Any,
    ) -> Maze:
        """Build a maze from booleans that are true at free cells, or from a grid of numbers.

        Numbers mean what they do in a file: beside 0, 1 is a wall unless `wall=0`.
        `goals` and `pits` are lists of cells, boolean masks, or mappings from cell to reward.
        `costs` multiplies the step reward of each move out of a cell. The arrays are copied.
        """
        maze = cls(**vars(arrays.read(free, Given(wall, start, goals)))).replace(**rules)
        return (maze if costs is None else with_costs(maze, costs)).replace(pits=pits)

    @classmethod
    def generate(
        cls,
        rows: int,
        cols: int,
        seed: int = 0,
        *,
        generator: str = "dfs",
        loops: float = 0.0,
        obstacles: float | None = None,
        goals: int = 1,
        pits: float = 0.0,
        terrain: float = 0.0,
    ) -> Maze:
        """A random maze of this size, walls included, whose every floor cell can reach a goal.

        `generator` is "dfs", "wilson" (a uniform spanning tree), "prim", "rooms" or "field".
        `loops` is the share of spare doors opened, `obstacles` the share of a field that is
        blocked (0.2), `pits` the share of inner walls (or of a field's cells) that are pits, and
        `terrain` the share of floor that costs 2 to 9. The start is the first floor cell, and
        the last is one of the `goals`.
        """
        options = generator, loops, obstacles, goals, pits, terrain
        return cls(**vars(generators.generate(rows, cols, seed, *options)))

    def save(self, path: PathLike) -> None:
        """Write the maze, atomically, in the format that the suffix of `path` names."""
        formats.write(self, path)

    def to_mdp(self, slip: float | None = None, moves: int | None = None, **rules: Any) -> MDP:
        """The model of walking this maze. Any of its `Rules` can be overridden by name.

        Unless the maze sets others: `slip=0`, `moves=4`, `step_reward=-1`, `goal_reward=0`,
        `diagonal_cost=√2`, and a `pit_reward` at which falling is never a short cut.
        """
        if "gamma" in rules:
            raise ModelError("gamma is not part of the model; give it to the solver")
        require_goal(self.holds(GOAL), self.note)
        chosen = self.rules.updated(slip=slip, moves=moves, **rules)
        if self.holds(PIT):
            mdp = model_of(self, self.settled_rules(rules=chosen), None, surcharges(self, chosen))
        else:
            mdp = model_of(self, chosen)
        return history.record(self, chosen, mdp)

    def state(self, cells: ArrayLike) -> Any:
        """The state of a free (row, col), or an array of the states of several."""
        rows, cols = self._places("cell", cells)
        states = rows * self.shape[1] + cols
        return int(states[0]) if np.shape(cells) == (2,) else states

    def cell(self, states: ArrayLike) -> Any:
        """The (row, col) of a state, or an (n, 2) array of the cells of several."""
        numbers = vector("states", np.atleast_1d(states), np.int64)
        if (outside := (numbers < 0) | (numbers >= self.tiles.size)).any():
            raise ModelError(f"state {numbers[outside][0]} is outside 0 to {self.tiles.size - 1}")
        cells = np.stack(np.divmod(numbers, self.shape[1]), axis=1)
        return cells if np.ndim(states) else tuple(cells[0].tolist())

    def to_grid(self, values: ArrayLike) -> np.ndarray:
        """Lay out an array with a row for each state. Walls hold NaN, -1 or False, by its type."""
        given = np.asarray(values)
        if given.shape[:1] != (self.tiles.size,) or given.dtype.kind not in "biuf":
            raise ModelError(
                f"expected numbers for each of this maze's {self.tiles.size:,} states, "
                f"not {given.dtype} of shape {given.shape}"
            )
        if given.dtype.kind == "u":
            given = given.astype(np.int64)
        blank = given.dtype.type({"b": False, "i": -1, "f": np.nan}[given.dtype.kind])
        return blanked(self, given, blank)

    def from_grid(self, grid: ArrayLike) -> np.ndarray:
        """The reverse of `to_grid`, for starting values and policies. Walls get 0."""
        given = np.array(grid, order="C")
        if given.shape[:2] != self.shape:
            raise ModelError(f"the grid has shape {given.shape}, but the maze has {self.shape}")
        given[self.tiles == WALL] = 0
        return given.reshape(self.tiles.size, *given.shape[2:])

    def route(self, policy: ArrayLike, start: Cell | None = None) -> np.ndarray | None:
        """The cells from the start to an exit, as an (n, 2) array, if `policy` never slips.

        None if that walk never ends: on ice, the best policy can rely on slipping.
        """
        if start is None and (start := self.start) is None:
            raise ModelError("the maze has no start: give one with --start ROW,COL, or start=")
        states = walks.follow(self, self._actions(policy), int(self.state([start])[0]))
        arrives = self.legend["kind"][self.tiles.ravel()[states[-1]]] != FLOOR
        return self.cell(states) if arrives else None

    def cut_off(self) -> np.ndarray:
        """A mask of the floor cells from which no goal or pit can be reached."""
        return walks.cut_off(self)

    def arrows(self, policy: ArrayLike, marked: ArrayLike | None = None) -> str:
        """The policy as lines of text, with `*` after each state in the mask `marked`."""
        stars = None if marked is None else vector("marked", marked, np.bool_, self.tiles.size)
        return display.arrows(self, self._actions(policy), stars)

    def _actions(self, policy: ArrayLike) -> np.ndarray:
        narrow = getattr(policy, "dtype", None) == np.int32
        actions = vector("policy", policy, np.int32 if narrow else np.int64, self.tiles.size)
        if actions.min() < -1 or actions.max() > 7:
            raise ModelError("a maze's actions are 0 to 7, and -1 where there is none")
        return vector("policy", actions, np.int32)
