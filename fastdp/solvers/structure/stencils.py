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
    memory.require(16 * owners, "laying the model out")
    digests, numbers, examples = memory.carved([owners] * 3, (np.uint64, np.uint32, np.uint32))
    over_range(kernels.digest_blocks, (rows, links, digests), owners, work, threads)
    recent = np.zeros((min(_RECALLED, 1 << owners.bit_length()), 2), np.uint64)
    count = interruptibly(kernels.number_blocks, (digests, recent, numbers, examples), owners)

    size = count * (int(CHANCES) + links.width) * width
    memory.require(8 * size, "laying the model out")
    blocks = np.zeros(size + _LINE)
    blocks = blocks[-blocks.ctypes.data // 8 % _LINE :][:size]
    args = rows, process.gamma, links, examples, blocks.reshape(count, -1, width)
    over_range(kernels.fill_blocks, args, count, size, threads)
    shape = (0,) * links.width, (0,) * width
    return Stencils(links.targets, numbers, blocks, *shape, tables.patterns, tables.scales)


def renumbered(stencils: Stencils, order: np.ndarray, threads: int) -> Stencils:
    """Plain stencils for the states in `order`, which lead to no others, named by their places."""
    count, degree, states = len(order), len(stencils.neighbours), len(stencils.numbers)
    memory.require(4 * (states + count + count * degree), "laying the model out")
    places, numbers, links = memory.carved((states, count, count * degree), [np.uint32] * 3)
    new = stencils._replace(links=links, numbers=numbers)
    over_range(kernels.fill_places, (order, places), count, count, threads)
    over_range(kernels.renumber, (stencils, order, places, new), count, count * degree, threads)
    return new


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
