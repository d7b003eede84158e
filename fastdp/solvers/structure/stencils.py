"""Laying a model out as stencils."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import stencils as kernels
from fastdp.kernels.graph import Graph
from fastdp.kernels.lanes import LANES
from fastdp.kernels.stencils import CHANCES, Stencils
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure.reverse import neighbours

_RECALLED = 2**14  # Digests. With this many buckets, a grid's common ones seldom share one.
_LINE = 8  # Numbers in a line of the cache.


def stencils_of(process: Process, links: Graph | None = None) -> Stencils | None:
    """The process in stencil form, or None if a state has too many actions and neighbours.

    `links` are its `neighbours`, if they are known.
    """
    tables, threads, work = process.tables, process.threads, len(process.tables.probs)
    width = -(-int((tables.state_ptr[1:] - tables.state_ptr[:-1]).max(initial=1)) // LANES) * LANES
    degrees = [degree for degree in tuning.DEGREES if degree * width <= tuning.LARGEST_BLOCK]
    links = links or neighbours(tables, process.live, degrees, threads)
    if links is None or links.width not in degrees:
        return None
    owners, rows = len(tables.state_ptr) - 1, tables._replace(patterns=None, scales=None)
    shape = (0,) * links.width, (0,) * width
    memory.require(16 * owners, "laying the model out")
    digests, numbers, examples = memory.carved([owners] * 3, (np.uint64, np.uint32, np.uint32))
    over_range(kernels.digest_blocks, (rows, links, shape[0], digests), owners, work, threads)
    recent = np.zeros((min(_RECALLED, 1 << owners.bit_length()), 2), np.uint64)
    count = interruptibly(kernels.number_blocks, (digests, recent, numbers, examples), owners)

    size = count * (int(CHANCES) + links.width) * width
    memory.require(8 * size, "laying the model out")
    blocks = np.zeros(size + _LINE)
    blocks = blocks[-blocks.ctypes.data // 8 % _LINE :][:size]
    args = rows, process.gamma, links, examples, blocks.reshape(count, -1, width)
    over_range(kernels.fill_blocks, args, count, size, threads)
    return Stencils(links.targets, numbers, blocks, *shape, tables.patterns, tables.scales)


def renumbered(
    stencils: Stencils, predecessors: Graph, order: np.ndarray, states: int, threads: int
) -> tuple[Stencils, Graph]:
    """Plain copies, with the live states named by their places in `order`, and exits by one more.

    The `predecessors` must have a fixed width.
    """
    count, degree = len(order), len(stencils.neighbours)
    # With room for the values, twice, so that a copy is not made only to leave none for those.
    size = 12 * states + count * (24 + 4 * (degree + predecessors.width))
    memory.require(size, "laying the model out")
    places = np.full(states, count, np.uint32)
    over_range(kernels.fill_places, (order, places), count, count, threads)

    def copy(graph: Graph) -> np.ndarray:
        out = np.empty(count * graph.width, np.uint32)
        args = graph, (0,) * graph.width, order, places, out
        over_range(kernels.renumber, args, count, len(out), threads)
        return out

    links = copy(Graph(None, stencils.links, stencils.patterns, degree))
    sources = links if predecessors.targets is stencils.links else copy(predecessors)
    numbers = in_order(stencils.numbers, order, threads, stencils.patterns)
    scales = None if stencils.scales is None else in_order(stencils.scales, order, threads)
    copied = stencils._replace(links=links, numbers=numbers, patterns=None, scales=scales)
    return copied, Graph(None, sources, None, predecessors.width)


def in_order(
    items: np.ndarray, order: np.ndarray, threads: int, patterns: np.ndarray | None = None
) -> np.ndarray:
    """The item of each state in `order`, or of its pattern."""
    out = np.empty(len(order), items.dtype)
    over_range(kernels.gather, (items, patterns, order, out), len(out), len(out), threads)
    return out


def damping_for(stencils: Stencils, states: np.ndarray) -> float:
    """How far a state's later neighbours follow its changes, by a sample of `states`.

    In a tree they depend on it alone, and on open ground on others as well.
    """
    sample = states[:: 1 + len(states) // tuning.SAMPLED_FRONT]
    owners, itself = (
        (sample, sample) if stencils.patterns is None else (stencils.patterns[sample], 0)
    )
    degree = len(stencils.neighbours)
    ends = stencils.links[owners.astype(np.int64) * degree + np.arange(degree)[:, None]]
    return float(np.interp(np.count_nonzero(ends != itself) / max(len(sample), 1), *tuning.DAMPING))
