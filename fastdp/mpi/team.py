"""The ranks of a job, and how an error on one of them ends them all.

Before each message the ranks agree that none has failed. One that has failed joins the next such
agreement with its error, so that nobody waits for a message that will never come.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np


def mpi() -> Any:
    """`mpi4py.MPI`. Importing it starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The latter: it found no MPI library.
        raise ImportError(
            "MPI needs mpi4py and an MPI library: python -m pip install mpi4py mpich"
        ) from error
    return MPI


@cache
def _team_key() -> int:
    return mpi().Comm.Create_keyval(delete_fn=lambda comm, key, team: team.comm.Free())


class Team:
    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.rounds = self.bytes_sent = 0  # Of the exchanges across borders.
        self._flags, self._highest = (np.zeros(1, np.int32), np.zeros(1, np.int32)), mpi().MAX
        self._talking = False

    @classmethod
    def of(cls, comm: Any = None) -> Team:
        """The team of `comm`. It talks over a copy, so it never meets the caller's messages."""
        comm = mpi().COMM_WORLD if comm is None else comm
        if not isinstance(comm, mpi().Intracomm) or not comm:
            raise TypeError(f"comm must be an mpi4py communicator with this rank, not {comm!r}")
        if (team := comm.Get_attr(_team_key())) is None:
            comm.Set_attr(_team_key(), team := cls(comm.Dup()))
        return team

    @contextmanager
    def together(self) -> Iterator[Team]:
        try:
            yield self
            self._agree(None)
        except BaseException as error:
            if self._talking:  # The others are half way through a message, and cannot be told.
                print(f"fastdp: rank {self.rank}: {error!r}", file=sys.__stderr__, flush=True)
                self.comm.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)
            if not hasattr(error, "failed_rank"):
                self._agree(error)
            raise

    @contextmanager
    def talking(self) -> Iterator[Any]:
        """Yield the communicator once every rank is ready. A failure inside aborts the job."""
        self._agree(None)
        self._talking = True
        yield self.comm
        self._talking = False

    def _agree(self, error: BaseException | None) -> None:
        """Raise on every rank the error of the first that has one."""
        own, anyone = self._flags
        own[0], self._talking = error is not None, True
        self.comm.Allreduce(own, anyone, self._highest)
        errors = self.comm.allgather(_portable(error)) if anyone[0] else None
        self._talking = False
        if errors:
            rank = next(rank for rank, each in enumerate(errors) if each is not None)
            first = error if rank == self.rank else errors[rank]
            first.failed_rank = rank  # type: ignore[union-attr]
            raise first  # type: ignore[misc]

    def share(self, item: Any) -> list:
        """Every rank's `item`, in order, so that all ranks fold them to the very same result."""
        with self.talking() as comm:
            return comm.allgather(item)

    def total(self, number: Any) -> Any:
        return sum(self.share(number))

    def largest(self, number: Any) -> Any:
        return max(self.share(number))

    def same(self, **settings: Any) -> None:
        """Refuse settings that differ between ranks."""
        for rank, theirs in enumerate(shared := self.share(settings)):
            for name, setting in theirs.items():
                if setting != (first := shared[0].get(name)):
                    raise ValueError(f"{name} is {first} on rank 0, but {setting} on rank {rank}")


def _portable(error: BaseException | None) -> BaseException | None:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


@contextmanager
def together(comm: Any = None) -> Iterator[None]:
    """Raise on every rank whatever one rank raises inside, so that none is left waiting.

    Each function here does so itself. Use this around code of your own between their calls.
    """
    with Team.of(comm).together():
        yield
