"""One rank's share of a model, and the ways to build it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastdp import archive
from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.model import MDP, storage
from fastdp.model.csr import csr_rows
from fastdp.model.names import Names
from fastdp.model.rows import checked_tables
from fastdp.model.unpaid import check_unpaid
from fastdp.mpi import cutting
from fastdp.mpi.stripes import Halo, Stripes
from fastdp.mpi.team import Team


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    """This rank's states of a model. All ranks build theirs at once, with the same method.

    `comm` is an mpi4py communicator, by default the world.
    """

    _mdp: MDP  # In this rank's own numbers. Ghosts are terminal.
    _halo: Halo
    n_states: int  # These two are of the whole model.
    n_actions: int
    _names: Names = field(default_factory=Names)

    def __repr__(self) -> str:
        own, team = sum(map(len, self.stripes)), self._halo.team
        return f"<Block {team.rank} of {team.size}: {own:,} of {self.n_states:,} states>"

    @property
    def stripes(self) -> list[range]:
        """The runs of states that this rank owns."""
        own = (range(start, min(stop, self.n_states)) for start, stop in self._halo.stripes.own)
        return list(filter(None, own))

    @property
    def state_names(self) -> Sequence[Hashable]:
        """As `MDP.state_names`, for the whole model."""
        return range(self.n_states) if self._names.states is None else self._names.states

    @property
    def n_ghosts(self) -> int:
        """How many states of other ranks this one holds values for."""
        return len(self._halo.ghosts)

    @staticmethod
    def from_csr(
        state_ptr: ArrayLike,
        row_ptr: ArrayLike,
        next_states: ArrayLike,
        probs: ArrayLike,
        rewards: ArrayLike,
        terminal: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        *,
        minimize: bool = False,
        terminal_rewards: Literal[False] | None = None,
        comm: Any = None,
    ) -> Block:
        """Build a block from this rank's own rows, given as to `MDP.from_csr`.

        Rank 0 has the first states, rank 1 the next, and so on. `next_states` counts through the
        whole model, and may pass 2³². The other arrays count from this rank's first state.
        """
        with Team.of(comm).together() as team:
            team.same(minimize=bool(minimize))
            try:
                rows = csr_rows(state_ptr, row_ptr, next_states, probs, rewards, terminal, actions)
            except ModelError as error:
                raise ModelError(f"in the arrays of rank {team.rank}: {error}") from None
            stripes = Stripes(team, np.cumsum([0, *team.share(len(rows.terminal))]))
            if not (count := int(stripes.edges[-1])):
                raise ModelError("a model must have states, but no rank has any")
            rows, ghosts = cutting.own_rows(rows, stripes)
            tables, numbers = checked_tables(rows, minimize)
            if terminal_rewards:
                raise ModelError("a block cannot pay terminal rewards; use Block.from_mdp")
            check_unpaid(rows, tables, numbers, minimize, terminal_rewards, "the model's state")
            local = MDP(tables, numbers, tables.n_states, bool(minimize))
            return Block(local, Halo(stripes, ghosts), count, team.largest(local.n_actions))

    @staticmethod
    def from_mdp(mdp: MDP, *, comm: Any = None) -> Block:
        """Cut a block from a model that every rank has in full."""
        with Team.of(comm).together() as team:
            if not isinstance(mdp, MDP):
                raise TypeError(f"expected a fastdp.MDP, not {type(mdp).__name__}")
            team.same(model=mdp._fingerprint)
            return _assembled(mdp._stored, *cutting.cut(team, mdp._stored))

    @staticmethod
    def load(path: PathLike, *, comm: Any = None) -> Block:
        """Read a block of a file written by `MDP.save`."""
        with Team.of(comm).together() as team:
            share = slice(team.rank, None, team.size)
            note, vectors = archive.read(path, "model", checksums=share)
            with archive.checking(path, "model"):
                model = storage.unchecked(note, vectors)
            team.same(model=(model.n_states, len(model.tables.probs)))
            with archive.checking(path, "model"):
                parts = cutting.cut(team, model)
            return _assembled(model, *parts)


def _assembled(whole: storage.Stored, own: MDP, stripes: Stripes, ghosts: np.ndarray) -> Block:
    whole.annotations.require_rewards()
    n_actions = stripes.team.largest(own.n_actions)
    return Block(own, Halo(stripes, ghosts), whole.n_states, n_actions, whole.names)
