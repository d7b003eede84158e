"""One rank's share of an answer, and ways to bring the shares together a piece at a time."""

import io
import zipfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, ClassVar

import numpy as np

from fastdp import memory
from fastdp.files import PathLike, replacing
from fastdp.maze.formats import answers
from fastdp.maze.grids import blocks
from fastdp.maze.walks import Arrival
from fastdp.model import policy_csv
from fastdp.mpi.block import Block
from fastdp.mpi.mazes import MazeBlock
from fastdp.solvers.result import Status


@dataclass(frozen=True, eq=False)
class BlockResult:
    """`states`, `values` and `policy` are this rank's. The other fields are the same on every rank,
    and mean what they do in `Result`. All ranks must call a method together."""

    method: ClassVar[str] = "solve"
    _values: np.ndarray = field(repr=False)  # These two have the ghosts too.
    _policy: np.ndarray = field(repr=False)
    error_bound: float
    policy_bound: float
    converged: bool
    status: Status
    sweeps: float
    ranks: int
    rounds: int  # Exchanges across the borders.
    bytes_sent: int  # In those, by the rank that sent most.
    seconds: float
    gamma: float
    block: Block

    @cached_property
    def states(self) -> np.ndarray:
        """This rank's states, by their numbers in the whole model."""
        states = self.block._halo.stripes.states()
        return states[: states.searchsorted(self.block.n_states)]

    @cached_property
    def values(self) -> np.ndarray:
        return self._own(self._values)

    @cached_property
    def policy(self) -> np.ndarray:
        return self._own(self._policy)

    def _own(self, array: np.ndarray) -> np.ndarray:
        count = sum(map(len, self.block.stripes))
        return np.concatenate([array[span] for span in self.block._halo.spans])[:count]

    def value(self, state: Hashable) -> float:
        """The value of any state of the whole model, by its name or number, on every rank."""
        block, halo = self.block, self.block._halo
        with halo.team.together() as team:
            team.same(state=(number := block._names.state_number(state, block.n_states)))
            owner = int(halo.stripes.owner(np.array(number)))
            own = float(self._values[halo.local(np.array(number))]) if owner == team.rank else None
            return team.share(own)[owner]

    def arrival(self) -> Arrival | None:
        """In a maze, how the route from the start ends, as (moves, cell, kind); None if never."""
        return self._maze._walk(self._policy)

    def count_cut_off(self) -> int:
        """In a maze, the number of floor cells from which no exit can be reached."""
        if self.gamma < 1:
            return self._maze._count_cut_off()
        with self._maze._halo.team.together() as team:
            return team.total(int(np.count_nonzero(self._values == -np.inf)))

    @property
    def _maze(self) -> MazeBlock:
        if not isinstance(self.block, MazeBlock):
            raise TypeError("this is the result of a model, not of a maze")
        return self.block

    def gather(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The values and the policy of the whole model on rank 0, and None on the others."""
        with self.block._halo.team.together() as team:
            count = self.block.n_states if team.rank == 0 else 0
            memory.require(12 * count, "gathering the result")
            values, policy = np.empty(count), np.empty(count, np.int32)
            for states, *piece in self._pieces(lambda states, own: (states, *self._at(own))):
                values[states.start : states.stop], policy[states.start : states.stop] = piece
            return (values, self.block._names.placed(policy)) if team.rank == 0 else None

    def to_csv(self, path: PathLike) -> None:
        """Write the table that one process would. Rank 0 writes, and holds a piece at a time."""
        block = self.block

        def lines(states: range, own: slice) -> bytes:
            if not isinstance(block, MazeBlock):
                return policy_csv.lines(block._names, states, *self._at(own))
            tiles = block._layout.tiles.ravel()[own]
            return answers.lines(states.start, block.shape[1], tiles, *self._at(own))

        with self._writing(path) as file:
            file.write((answers if isinstance(block, MazeBlock) else policy_csv).HEADER)
            file.writelines(self._pieces(lines))

    def to_npz(self, path: PathLike) -> None:
        """Write the whole model's `values` and `policy` for `numpy.load`, as `to_csv` writes."""
        with self._writing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in ("values", self._values), ("policy", self._policy):
                header = np.lib.format.header_data_from_array_1_0(array)
                header["shape"] = (self.block.n_states,)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(self._pieces(lambda _, own, of=array: of[own].tobytes()))

    @contextmanager
    def _writing(self, path: PathLike) -> Iterator[BinaryIO]:
        """The other ranks get no pieces to write, and their headers go nowhere."""
        with self.block._halo.team.together() as team:
            opened = replacing(path) if team.rank == 0 else io.BytesIO()
            with opened as file:
                yield file

    def _at(self, own: slice) -> tuple[np.ndarray, np.ndarray]:
        return self._values[own], self._policy[own]

    def _pieces(self, make: Callable[..., Any]) -> Iterator[Any]:
        """On rank 0, what each piece's owner makes of its states and their places, in order."""
        halo, team = self.block._halo, self.block._halo.team
        edges = halo.stripes.edges.clip(max=self.block.n_states).tolist()
        for stripe in range(len(edges) - 1):
            turn, owner = divmod(stripe, team.size)
            states, first = range(edges[stripe], edges[stripe + 1]), halo.spans[turn].start
            for part in blocks(len(states)):
                own = slice(first + part.start, first + part.stop)
                piece = make(states[part], own) if team.rank == owner else None
                with team.talking() as comm:
                    if owner != 0 and team.rank == owner:
                        comm.send(piece, 0)
                    elif owner != 0 and team.rank == 0:
                        piece = comm.recv(source=owner)
                if team.rank == 0:
                    yield piece
