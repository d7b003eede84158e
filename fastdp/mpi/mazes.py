"""One rank's share of a maze: some bands of its rows, each with the row above and the row below."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.maze import Maze, walks
from fastdp.maze.compiler import model_of
from fastdp.maze.formats import npz
from fastdp.maze.layout import FLOOR, GOAL, PIT, WALL, Cell, Layout
from fastdp.maze.maze import require_goal
from fastdp.maze.moves import offsets, open_moves
from fastdp.maze.pits import surcharges
from fastdp.maze.rules import Rules
from fastdp.model import MDP
from fastdp.model.patterns import ranges
from fastdp.mpi.block import Block
from fastdp.mpi.process import BlockExits, BlockProcess
from fastdp.mpi.stripes import Halo, Stripes
from fastdp.mpi.team import Team
from fastdp.solvers.core.arguments import process_of

_BYTES_A_CELL = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MazeBlock(Block):
    """A block of a maze. As in `Maze.to_mdp`, the state of a cell is row × columns + column."""

    shape: tuple[int, int]  # These five describe the whole maze.
    n_free: int
    start: Cell | None
    rules: Rules
    note: str
    _layout: Layout  # The rows held here, one under another.

    @staticmethod
    def load(  # type: ignore[override]
        path: PathLike,
        goals: Any = None,
        *,
        start: Any = None,
        pits: Any = None,
        wall: str | int | None = None,
        comm: Any = None,
        **rules: Any,
    ) -> MazeBlock:
        """Read a maze as `Maze.load` does, and change it as `Maze.replace` does.

        Of a maze saved as .npz, a rank unpacks only its own rows. Any other format is read whole,
        at about a byte a cell, and then cut.
        """
        with Team.of(comm).together() as team:
            if wall is not None or not npz.holds_maze(Path(path)):
                whole = Maze.load(path, goals, start=start, wall=wall).replace(pits=pits)
                return MazeBlock.from_maze(whole, comm=comm, **rules)
            try:
                shape = npz.shape(path)
            except ModelError as error:
                raise ModelError(f"{path}: {error}") from None
            bands = _Bands(team, shape)
            try:
                layout, saved_start = bands.read(path)
                layout = bands.with_exits(layout, GOAL, goals)
                layout = bands.with_exits(layout, PIT, pits)
                start = saved_start if start is None else bands.checked(layout, "start", [start])[0]
            except ModelError as error:
                raise ModelError(f"{path}: {error}") from None
            known = [cell for cell in team.share(start) if cell is not None]
            return bands.compiled(layout.replace(**rules), tuple(known[0]) if known else None)

    @staticmethod
    def from_maze(maze: Maze, *, comm: Any = None, **rules: Any) -> MazeBlock:
        """Cut a block from a maze that every rank has in full. Only the block is compiled."""
        with Team.of(comm).together() as team:
            if not isinstance(maze, Maze):
                raise TypeError(f"expected a fastdp.Maze, not {type(maze).__name__}")
            bands = _Bands(team, maze.shape)
            held = {name: grid[bands.held] for name, grid in maze.grids.items()}
            layout = replace(maze, start=None, **held)
            return bands.compiled(layout.replace(**rules), maze.start)

    def _count_cut_off(self) -> int:
        with self._halo.team.together() as team:
            process = BlockProcess.of(process_of(self._mdp, 1.0, 1), self._halo)
            stranded = BlockExits(process).stranded() | ~process.live
            stranded &= self._layout.kinds.ravel() == FLOOR
            return team.total(sum(int(stranded[span].sum()) for span in self._halo.spans))

    def _walk(self, policy: np.ndarray) -> walks.Arrival | None:
        """Where a policy leads from the start without slips. The walk passes from rank to rank."""
        if self.start is None:
            raise ModelError("the maze has no start: give one with start=")
        halo, kinds, cols = self._halo, self._layout.kinds.ravel(), self.shape[1]
        allowed = open_moves(self._layout, self.rules.moves).ravel() * (kinds == FLOOR)
        steps, trail = offsets(cols), np.empty(1 << 16, np.int32)
        state, moves = self.start[0] * cols + self.start[1], 0
        with halo.team.together() as team:
            while True:
                owner, leg = int(halo.stripes.owner(np.array(state))), None
                if owner == team.rank:
                    place = int(halo.local(np.array(state)))
                    count = walks.follow_on(policy, allowed, steps, place, trail)
                    end = int(trail[count - 1]) if count else place
                    leg = count, int(halo.whole(end)), int(kinds[end])
                count, state, kind = team.share(leg)[owner]
                moves += count
                if kind != FLOOR or not count:
                    return (
                        None if kind == FLOOR else walks.Arrival(moves, divmod(state, cols), kind)
                    )


class _Bands:
    """The rows of a maze that this rank owns, and those that it holds."""

    def __init__(self, team: Team, shape: tuple[int, int]) -> None:
        team.same(shape=shape)
        self._team, self._shape = team, shape
        if min(shape) < 1:
            raise ModelError("a maze must have cells, not {}x{}".format(*shape))
        memory.require(_BYTES_A_CELL * shape[0] * shape[1] / team.size, "this rank's block")
        self._rows = Stripes.even(team, shape[0], 1)
        self._ghosts = self._rows.beside(1)
        self.held = np.union1d(self._rows.states(), self._ghosts)

    def read(self, path: PathLike) -> tuple[Layout, Cell | None]:
        """The rows held, and the maze's start if it lies in them."""
        runs = np.split(self.held, np.flatnonzero(np.diff(self.held) > 1) + 1)
        parts = [npz.read(path, slice(int(run[0]), int(run[-1]) + 1)) for run in runs]
        start, first = None, parts[0]
        for run, part in zip(runs, parts, strict=True):
            start = start if part.start is None else (int(run[part.start[0]]), part.start[1])
        held: Any = {name: np.concatenate([p.grids[name] for p in parts]) for name in first.grids}
        return replace(first, start=None, **held), start

    def checked(self, layout: Layout, name: str, cells: Any) -> list[Cell]:
        """Cells of the whole maze. Refuses one that is outside it, or is held here and is taken."""
        open_ground = Layout(np.broadcast_to(np.uint8(FLOOR), self._shape))
        rows, cols = open_ground._places(name, cells)
        places = self.held.searchsorted(rows).clip(max=len(self.held) - 1)
        kinds = np.where(self.held[places] == rows, layout.kinds[places, cols], FLOOR)
        for taken, cause in (
            (kinds == WALL, "a wall"),
            ((kinds == GOAL) & (name == "pit"), "also a goal"),
        ):
            if taken.any():
                raise ModelError(f"{name} ({rows[taken][0]}, {cols[taken][0]}) is {cause}")
        return list(zip(rows.tolist(), cols.tolist(), strict=True))

    def with_exits(self, layout: Layout, kind: int, cells: Any) -> Layout:
        if cells is None:
            return layout
        if isinstance(cells, Mapping):
            raise ModelError("to give exits rewards of their own, save them in the maze")
        name = "goal" if kind == GOAL else "pit"
        given = np.array(self.checked(layout, name, cells), np.int64).reshape(-1, 2)
        here = given[np.isin(given[:, 0], self.held)]
        here[:, 0] = self.held.searchsorted(here[:, 0])
        return layout.replace(goals=here) if kind == GOAL else layout.replace(pits=here)

    def compiled(self, layout: Layout, start: Any) -> MazeBlock:
        team, (rows, cols), own = self._team, self._shape, ~np.isin(self.held, self._ghosts)
        rules = layout.settled_rules(rows * cols)
        team.same(start=start, **vars(rules))
        require_goal(team.largest(layout.holds(GOAL)), layout.note)
        ghosts = ranges(self._ghosts * cols, np.full(len(self._ghosts), cols))[0]
        halo = Halo(Stripes(team, self._rows.edges * cols), ghosts)

        def values_of(mdp: MDP, tol: float, _rtol: float) -> np.ndarray:
            from fastdp.mpi.solver import solve  # Its results import this module.

            return solve(Block(mdp, halo, rows * cols, rules.moves), 1, tol)._values

        extra = surcharges(layout, layout.rules, rows * cols, own, values_of, team.largest)
        mdp = model_of(layout, rules, own, extra)
        tiles = layout.tiles.ravel()
        n_free = team.total(sum(int(np.count_nonzero(tiles[span])) for span in halo.spans))
        facts = {"shape": self._shape, "n_free": n_free, "start": start, "note": layout.note}
        return MazeBlock(mdp, halo, rows * cols, rules.moves, rules=rules, _layout=layout, **facts)
