"""`Process` and `Exits` for a block. Each pass refreshes the ghosts that it reads, runs the usual
kernel over this rank's states, and folds all ranks' findings, so that every rank decides alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastdp.kernels import bellman
from fastdp.kernels import exits as kernels
from fastdp.kernels.exits import OPEN, REACHED
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.mpi.stripes import Halo
from fastdp.solvers.core.chains import ChainCopy
from fastdp.solvers.core.process import Change, Check, Process
from fastdp.solvers.structure.exits import Exits


class Census(NamedTuple):
    """Which states act, on whichever rank."""

    acting: np.ndarray  # For the states held here. Unlike `live`, it can be true of a ghost.
    n_live: int
    has_exits: bool

    @classmethod
    def take(cls, halo: Halo, live: np.ndarray) -> Census:
        acting = halo.refresh(live.copy())
        acting.flags.writeable = False
        count = halo.team.total(int(np.count_nonzero(live)))
        return cls(acting, count, count < int(halo.stripes.edges[-1]))


@dataclass(eq=False)
class BlockProcess(Process):
    """`n_live` and `has_exits` describe the whole model. Ghosts are not live."""

    halo: Halo
    census: Census
    is_shared_out: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.team = self.halo.team
        self.n_live, self.has_exits = self.census.n_live, self.census.has_exits

    @classmethod
    def of(cls, own: Process, halo: Halo) -> BlockProcess:
        census = Census.take(halo, own.live)
        return cls(own.tables, own.live, own.gamma, own.threads, own.monitor, halo, census)

    def alone(self, live: np.ndarray | None = None) -> Process:
        """This block with no exchanges, so that its ghosts are exits."""
        live = self.live if live is None else live
        return Process(self.tables, live, self.gamma, self.threads, self.monitor)

    @property
    def mean_actions(self) -> int:
        ghosts = len(self.halo.ghosts) if self.tables.patterns is None else 0
        return self.largest(len(self.tables.rewards) // (len(self.tables.state_ptr) - ghosts))

    def largest(self, number: Any) -> Any:
        return self.team.largest(number)

    def total(self, number: Any) -> Any:
        return self.team.total(number)

    def over_states(self, kernel: Callable[..., Any], *args: Any, work: int | None = None) -> list:
        def shifted(first: int, start: int, stop: int) -> Any:
            return kernel(self.tables, *args, first + start, first + stop)

        parts = []
        for span in self.halo.spans:
            count = span.stop - span.start
            share = (self.work if work is None else work) * count // self.n_states
            parts += over_range(shifted, (span.start,), count, share, self.threads)
        return parts

    def sweep(
        self,
        source: np.ndarray,
        result: np.ndarray,
        order: np.ndarray | None = None,
        choice: np.ndarray | None = None,
    ) -> Change:
        """A synchronous sweep."""
        assert order is None and source is not result
        self.halo.refresh(source)
        own = self.over_states(bellman.sweep, self.gamma, self.live, None, source, result, choice)
        self.monitor.backups += self.n_live
        return Change.merge(self.team.share(Change.merge(own)))

    def improve(self, values: np.ndarray, *args: Any, **more: Any) -> Check:
        own = super().improve(self.halo.refresh(values), *args, **more)
        return Check.merge(self.team.share(own))

    def chain(self, choice: np.ndarray, copy: ChainCopy | None = None) -> BlockProcess:
        return replace(self, form=super().chain(choice, copy).form)


class BlockExits(Exits):
    """`exiting`, `appraisal` and `reverse` are this rank's. The rest are the model's."""

    process: BlockProcess

    @cached_property
    def _nearby(self) -> Exits:
        return Exits(self.process.alone(self.process.census.acting))

    @cached_property
    def _survey(self) -> tuple[np.ndarray, float, float]:
        exiting, *moves = self._nearby._survey
        worst, best = zip(*self.process.team.share(moves), strict=True)
        return exiting, min(worst), max(best)

    @cached_property
    def appraisal(self) -> tuple[np.ndarray, np.ndarray]:
        self._nearby.step_cost = self.step_cost
        return self._nearby.appraisal

    def steer(
        self, values: np.ndarray, margin: float, marks: np.ndarray, choice: np.ndarray
    ) -> None:
        """Each rank steers as far as it can, then goes on from the ghosts that others reached."""
        process, halo = self.process, self.process.halo
        queue = np.empty(process.n_states, np.uint32)
        args = process.tables, process.gamma, self.reverse.exact, values, margin, marks, queue
        halo.refresh(marks)
        interruptibly(kernels.steer, (*args, 0, choice), 4 * process.work)
        waiting = marks[halo.incoming] != REACHED
        while True:
            news = np.flatnonzero((halo.refresh(marks)[halo.incoming] == REACHED) & waiting)
            if not process.largest(len(news)):
                return
            if len(news):
                waiting[news], queue[: len(news)] = False, halo.incoming[news]
                work = min(4 * process.work, 1000 * len(news) ** 2)
                interruptibly(kernels.steer, (*args, len(news), choice), work)
            process.monitor.report("finding ways to the exits")

    @cached_property
    def _stranded(self) -> np.ndarray:
        process = self.process
        marks = np.where(process.live, np.uint8(OPEN), np.uint8(REACHED))
        self.steer(np.zeros(process.n_states), np.inf, marks, process.new_choice())
        return process.live & (marks == OPEN)

    def stranded(self) -> np.ndarray:
        return self._stranded

    @property
    def all_arrive(self) -> bool:
        return not self.process.largest(self._stranded.any())
