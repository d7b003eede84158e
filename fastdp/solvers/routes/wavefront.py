"""Driving the wavefront: laying the model out for it, and limiting its work."""

from math import isqrt

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import stencils as layout
from fastdp.kernels import wavefront as kernels
from fastdp.kernels.lanes import LANES
from fastdp.kernels.stencils import Stencils
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import over_range
from fastdp.kernels.wavefront import BACKUPS, HEAD, LAG, TAIL
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure.graphs import Layers


def _likely_degree(tables: Tables) -> int:
    """The most neighbours among a sample of states, rounded up: each guess is compiled anew."""
    owners, most = len(tables.state_ptr) - 1, 1
    for owner in range(0, owners, 1 + owners // 100):
        start, stop = tables.row_ptr[tables.state_ptr[owner : owner + 2]]
        itself = owner if tables.patterns is None else 0
        most = max(most, len(set(tables.targets[start:stop].tolist()) - {itself}))
    return -(-most // 4) * 4


def stencils_of(process: Process) -> Stencils | None:
    """The process in stencil form, or None if a state has too many actions and neighbours."""
    tables = process.tables
    owners, degree = len(tables.state_ptr) - 1, _likely_degree(tables)
    width = -(-int((tables.state_ptr[1:] - tables.state_ptr[:-1]).max()) // LANES) * LANES
    while width * degree <= tuning.LARGEST_BLOCK:
        memory.require(8 * (degree + 1) * (width + 1) * owners, "laying the model out")
        links = np.empty(owners * (degree + 1), np.uint32)
        blocks = np.empty(len(links) * width)
        stencils = Stencils(
            links, blocks, tables.patterns, tables.scales, (0,) * degree, (0,) * width
        )
        args = tables, process.gamma, tables.patterns is not None, stencils
        scratch = blocks.view(np.uint64), np.zeros(owners, np.uint32)
        work = len(tables.probs) // 4
        if all(over_range(layout.fill_stencils, args + scratch, owners, work, process.threads)):
            return stencils
        degree += max(degree // 8 * 4, 4)
    return None


def wavefront(
    process: Process, stencils: Stencils, layers: Layers, settled: float, values: np.ndarray
) -> None:
    """Propose values for the states in `layers`, which start at NaN.

    A value counts as final once it moves by less than `settled`. Where values will not settle,
    the front hurries on and leaves a rough answer for policy iteration to finish.
    """
    count, monitor = len(layers.order), process.monitor
    cursor = np.zeros(BACKUPS + 1, np.int64)
    cursor[LAG] = 1
    allowance = min(max(isqrt(count), tuning.ALLOWANCE[0]), tuning.ALLOWANCE[1])
    if process.checkpoint and process.checkpoint.restore("front", values=values, cursor=cursor):
        cursor[TAIL : HEAD + 1] = np.sort(cursor[TAIL : HEAD + 1]).clip(0, count)

    def advance(reach: int, backups: int) -> None:
        limit = cursor[BACKUPS] + min(backups, tuning.BACKUPS_A_CALL)
        kernels.advance(stencils, process.gamma, *layers, settled, reach, limit, cursor, values)
        monitor.report("wavefront: {:.0%} of the states settled", cursor[TAIL] / count)
        if process.checkpoint:
            process.checkpoint.offer("front", values=values, cursor=cursor)

    while cursor[TAIL] < count:
        allowed = allowance * (cursor[HEAD] + 10) + 20 * count - cursor[BACKUPS]
        if allowed <= 0:
            break
        advance(count, allowed)
    while cursor[HEAD] < count:
        advance(tuning.HURRIED_LAYERS * count // (1 + int(np.count_nonzero(layers.opens))), count)
    monitor.backups += int(cursor[BACKUPS])
