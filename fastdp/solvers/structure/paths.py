"""The best paths to the exits of a deterministic model in which no move pays.

The search is breadth first if all costs are equal, and otherwise Dijkstra's, with buckets.
"""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import search as kernels
from fastdp.kernels.buckets import CHUNK, RING, Buckets
from fastdp.kernels.heap import Heap
from fastdp.kernels.lanes import MATCHED
from fastdp.kernels.layers import fill_layers
from fastdp.kernels.search import FULL, Queue
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import interruptibly, over_range, side_by_side
from fastdp.solvers.structure.graphs import search_back

if TYPE_CHECKING:
    from fastdp.solvers.structure.exits import Exits


class Paths(NamedTuple):
    values: np.ndarray
    stranded: np.ndarray  # The live states that cannot exit. Their values are a guess.


def best_paths(exits: Exits) -> Paths:
    process, gamma, count = exits.process, exits.process.gamma, exits.process.n_states
    bids = exits.appraised(0.0)[0]
    if exits.worst_move >= exits.best_move and (bids == bids[0]).all():
        values, stranded = np.zeros(count), process.live.copy()
        layers = search_back(exits.predecessors, exits.exiting, stranded)
        interruptibly(
            fill_layers, (*layers, bids[0], -exits.step_cost, gamma, values), process.work
        )
    else:
        values, stranded = _Search(exits, bids).values(), np.empty(count, bool)
        over_range(kernels.conclude, (values, stranded), count, count, process.threads)
    states = stranded.nonzero()[0]
    values[states] = exits.staying(states) if gamma < 1 and len(states) else 0.0
    return Paths(values, states)


def usual_cost(tables: Tables) -> float:
    """About the median size of the rewards that are not 0; or 0."""

    def median(numbers: np.ndarray) -> float:
        sample = np.abs(numbers[:: len(numbers) // tuning.SAMPLED_COSTS | 1])
        sample = np.sort(sample[sample > 0])
        return float(sample[len(sample) // 2]) if len(sample) else 0.0

    usual = median(tables.rewards) * (1.0 if tables.scales is None else median(tables.scales))
    return min(usual, 1e300)


class _QueueFullError(Exception):
    pass


class _Search:
    """Outward from the exiting states, which start at `bids`."""

    def __init__(self, exits: Exits, bids: np.ndarray) -> None:
        self._process = process = exits.process
        self._seeds, self._bids, self._values = exits.exiting, bids, np.empty(process.n_states)
        self._width = max(exits.step_cost, usual_cost(process.tables) / tuning.BUCKETS_A_MOVE)
        self._given = (
            *exits.reverse.weighted(exits.best_move),
            process.gamma,
            exits.step_cost,
            self._width,
        )
        self._room = tuning.QUEUE_ROOM

    def values(self) -> np.ndarray:
        """They are +inf at the exits, and −inf at the states that were not reached."""
        process, count = self._process, self._process.n_states
        in_stripes = process.gamma == 1 and self._width > 0 and process.n_live > 2 * tuning.WINDOW
        search = (
            self._by_windows if in_stripes else partial(self._run, self._seeds, -np.inf, 0, count)
        )
        while True:
            over_range(kernels.clear, (process.live, self._values), count, count, process.threads)
            self._values[self._seeds] = self._bids
            try:
                interruptibly(search, (), 4 * process.work)
                return self._values
            except _QueueFullError:  # A front is mostly far smaller than the model.
                self._room *= 8

    def _run(
        self, seeds: np.ndarray, floor: float, start: int, stop: int
    ) -> tuple[int, np.ndarray]:
        queue = _queue(
            self._room * (len(seeds) + min(self._process.n_states, tuning.USUAL_FRONT))
            + int(RING * CHUNK)
        )
        queue.bidders[: len(seeds)] = seeds
        closed = np.zeros(stop * (self._process.gamma < 1), bool)
        args = self._values, closed, queue, len(seeds), floor, start, stop
        done, left = kernels.best_first(*self._given, *args)
        if done == FULL:
            raise _QueueFullError
        return done, queue.left[:left].copy()

    def _by_windows(self) -> None:
        """Settle one range of values after another, each sized by the work that the last took."""
        values, reached, depth = self._values, np.inf, float(RING) * self._width
        piles = [(float(self._bids.max()), self._seeds)]  # Each with the best value that it had.
        while piles:
            floor = min(max(best for best, _ in piles), reached) - depth
            states = np.concatenate([pile for best, pile in piles if best >= floor])
            piles = [(best, pile) for best, pile in piles if best < floor]
            bids = values.take(states)
            due, later = states[(floor <= bids) & (bids < reached)], states[bids < floor]
            done, left = self._window(due, floor)
            piles += [(float(values.take(pile).max()), pile) for pile in (later, left) if len(pile)]
            wanted = max(tuning.WINDOW_DEPTH * len(due), tuning.WINDOW)
            reached = floor
            depth *= min(wanted / (done + 1), 4) if len(due) else 1

    def _window(self, seeds: np.ndarray, floor: float) -> tuple[int, np.ndarray]:
        """A broad front outgrows the cache, so each stripe of states is first searched alone.

        A search of the whole model then carries on from their borders, and puts right what they
        missed. The stripes depend only on the front, so the threads change nothing.
        """
        count, values = len(self._values), self._values
        stripes = min(2 * (len(seeds) // tuning.STRIPE + 1), tuning.MOST_STRIPES)
        if len(seeds) < tuning.NARROWEST_FRONT:
            return self._run(seeds, floor, 0, count)
        seeds.sort()
        borders = seeds[len(seeds) * np.arange(1, stripes) // stripes]
        parts = np.split(seeds, seeds.searchsorted(borders))
        spans = pairwise([0, *borders.tolist(), count])
        calls: list = [partial(self._run, part, floor, *next(spans)) for part in parts]
        work = stripes * self._process.work
        dones, lefts = zip(*side_by_side(calls, work, self._process.threads), strict=True)
        left = np.concatenate(lefts)
        beyond = values.take(left) < floor
        done, more = self._run(left[~beyond], floor, 0, count)
        return done + sum(dones), np.concatenate([left[beyond], more])


def _queue(room: int) -> Queue:
    memory.require(41 * room, "searching for the best paths")
    block = np.empty((5, room))
    bids, states = block[:3], block[3:].view(np.uint32).reshape(4, room)
    links = np.zeros(room // int(CHUNK), np.uint64)
    ring = Buckets(bids[0], states[0], np.zeros(RING, np.uint64), links)
    batch, notes = np.empty(CHUNK, np.uint32), np.empty(int(CHUNK) * MATCHED, np.uint16)
    return Queue(ring, Heap(bids[1], states[1]), batch, notes, states[2], bids[2], states[3])
