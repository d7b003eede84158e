"""The edges into each state, in whichever form is cheapest for their use."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import graph as kernels
from fastdp.kernels import offsets as shared
from fastdp.kernels.graph import Graph
from fastdp.kernels.lanes import LANES, MATCHED
from fastdp.kernels.search import Inflow
from fastdp.kernels.sieve import LOWEST, Sieve
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.model.patterns import entry_count


class Offsets(NamedTuple):
    """The few distinct offsets of a shared model, and the ones by which each state is entered."""

    listed: np.ndarray  # Rising, as signed numbers, and then zeros.
    back: np.ndarray  # The opposite of each.
    arrivals: np.ndarray  # A bit for each.


class Reverse:
    """The reverse graph of `tables`. Each form is worked out when first needed."""

    def __init__(self, tables: Tables, live: np.ndarray, threads: int) -> None:
        self._tables, self._live, self._threads = tables, live, threads

    @cached_property
    def exact(self) -> Graph:
        """Each other state that leads to a state, once."""
        if (offsets := self.offsets) is None:
            return self._sorted(weighted=False)[0]
        subsets = _subsets(len(offsets.back))
        pointers = np.append(0, subsets.sum(axis=1).cumsum()).astype(np.uint32)
        return Graph(pointers, offsets.back[subsets.nonzero()[1]], offsets.arrivals)

    @cached_property
    def quick(self) -> Graph:
        """For searches among the live states. It may lack other edges, and have a fixed width."""
        if (offsets := self.offsets) is not None:
            padded = _subsets(len(offsets.back)) * offsets.back
            return Graph(None, padded.ravel(), offsets.arrivals, len(offsets.back))
        return ("exact" not in vars(self) and self._symmetric()) or self.exact

    @property
    def is_own(self) -> bool:
        """Whether `quick` also lists the live states that each leads to."""
        return self.quick.pointers is None and self.quick.patterns is None

    def weighted(self, best_move: float) -> tuple[Inflow, Sieve | None]:
        """For a deterministic model, in which no move pays more than `best_move`."""
        tables = self._tables
        if (offsets := self.offsets) is None:
            self.exact, rewards = self._sorted(weighted=True)
            return Inflow(self.exact.pointers, self.exact.targets, rewards[:-1]), None
        rewards = np.full((len(tables.state_ptr) - 1, len(offsets.back)), np.nan)
        interruptibly(shared.weigh_offsets, (tables, offsets.listed, rewards), len(tables.probs))
        inflow = Inflow(None, offsets.back, rewards.ravel(), tables.patterns, tables.scales)
        is_move = rewards <= (best_move if tables.scales is None else 0.0)
        best = rewards.max(axis=0, initial=LOWEST, where=is_move)
        return inflow, _sieve(offsets, best) if len(best) else None

    @cached_property
    def offsets(self) -> Offsets | None:
        tables, count, most = self._tables, len(self._live), tuning.MOST_SHARED_OFFSETS
        if tables.patterns is None:
            return None
        listed, departures = np.zeros(MATCHED, np.uint32), np.empty(len(tables.state_ptr) - 1, "H")
        args = tables, most, listed, departures
        if (width := interruptibly(shared.list_offsets, args, len(tables.probs))) > most:
            return None
        signed = listed[:width].view(np.int32)
        signed.sort()
        interruptibly(shared.list_offsets, args, len(tables.probs))  # The bits, in that order.
        memory.require(4 * count, "listing each state's predecessors")
        leaving, arrivals = np.empty(count, np.uint16), np.zeros(count, np.uint16)
        sharing = count, count // 2, self._threads
        over_range(shared.look_up, (departures, tables.patterns, leaving), *sharing)
        over_range(shared.mark_arrivals, (signed, leaving, arrivals), *sharing)
        return Offsets(listed, -listed[:width], arrivals)

    def _symmetric(self) -> Graph | None:
        """Where every move can be undone, the graph is its own reverse, and threads can list it."""
        tables, count = self._tables, len(self._live)
        work, is_chain = len(tables.probs), len(tables.rewards) <= count
        if tables.patterns is not None or is_chain or work < tuning.SHARED_WORK:
            return None
        graph = neighbours(tables, self._live, tuning.DEGREES[:2], self._threads)
        sharing = count, work, self._threads
        return (
            graph if graph and all(over_range(kernels.is_symmetric, (graph,), *sharing)) else None
        )

    def _sorted(self, weighted: bool) -> tuple[Graph, np.ndarray]:
        """By a counting sort of the entries."""
        tables, count, edges = self._tables, len(self._live), entry_count(self._tables)
        memory.require((4 + 8 * weighted) * edges + 12 * count, "listing each state's predecessors")
        pointers, latest = np.zeros(count + 1, pointer_type(edges)), np.full(count, 2**32 - 1, "I")
        interruptibly(kernels.count_sources, (tables, latest, pointers), edges)
        np.add.accumulate(pointers, out=pointers, dtype=pointers.dtype)
        sources = np.empty(int(pointers[-1]) + 1, np.uint32)
        rewards = np.empty(len(sources) * weighted)
        latest.fill(2**32 - 1)
        args = tables, latest, pointers, sources, rewards if weighted else None
        interruptibly(kernels.fill_sources, args, edges)
        return Graph(pointers, sources[:-1]), rewards


def neighbours(
    tables: Tables, live: np.ndarray, widths: Sequence[int], threads: int
) -> Graph | None:
    """The other states that each leads to, in the first of `widths` that holds them, if any does.

    In plain form only live states count.
    """
    rows, count = tables._replace(patterns=None, scales=None), len(tables.state_ptr) - 1
    acting = live if tables.patterns is None else None

    def fill(graph: Graph, start: int, stop: int) -> bool:
        return kernels.list_neighbours(
            rows, acting, graph, np.empty((32, 3), np.uint64), start, stop
        )

    for width in widths:
        memory.require(4 * width * count, "listing each state's neighbours")
        graph = Graph(None, np.empty(width * count + MATCHED, np.uint32), None, width)
        if all(over_range(fill, (graph,), count, len(tables.probs), threads)):
            return graph._replace(patterns=tables.patterns)
    return None


def _sieve(offsets: Offsets, best: np.ndarray) -> Sieve:
    """`best` holds the best reward of each offset."""
    starts, lanes = list[int](), np.empty(len(best), np.uint64)
    for edge, back in reversed(list(enumerate(offsets.back.view(np.int32).tolist()))):
        if not starts or back >= starts[-1] + LANES:
            starts.append(back)
        lanes[edge] = LANES * (len(starts) - 1) + back - starts[-1]
    rewards, edges = np.zeros(LANES * len(starts)), np.zeros(LANES * len(starts), np.uint8)
    rewards[lanes] = best * (1 - 2.0**-50)  # A vector need not round its products.
    edges[lanes] = range(len(best))
    return Sieve(
        tuple(starts), rewards, edges, offsets.arrivals, _subsets(len(best)) @ (1 << lanes)
    )


@cache
def _subsets(count: int) -> np.ndarray:
    """The bits of each number below 2 ** `count`."""
    return (np.arange(1 << count)[:, None] >> np.arange(count) & 1).astype(bool)
