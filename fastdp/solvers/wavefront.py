"""Driving the wavefront: its accuracy, its window, and the limit on its work."""

import numpy as np

from fastdp.kernels import wavefront as kernels
from fastdp.kernels.wavefront import ACTIVE, BACKUPS, FILLED, HEAD, LAG, LANES, TAIL, Window
from fastdp.solvers.graphs import Layers
from fastdp.solvers.process import Process

WIDEST_ROW = 16
_ALLOWANCE = 1000  # Backups a state, beyond which policy iteration is quicker.
_HURRIED_LAYERS = 20
_BACKUPS_A_CALL = 5_000_000


def _window(size: int, width: int) -> Window:
    slots, lanes = 1 << (size - 1).bit_length(), -(-width // LANES) * LANES
    shape = slots, lanes
    return Window(np.empty(shape, np.uint32), np.empty(shape), np.empty(slots), np.empty(slots))


def wavefront(process: Process, layers: Layers, settled: float, values: np.ndarray) -> None:
    """Propose values for the states in `layers`, which start at NaN.

    A value counts as final once it moves by less than `settled`. Where values will not settle,
    the front hurries on and leaves a rough answer for policy iteration to finish.
    """
    count, monitor = len(layers.order), process.monitor
    cursor = np.zeros(BACKUPS + 1, np.int64)
    cursor[LAG], cursor[FILLED] = 1, 1
    window = _window(min(count, 256), process.width)
    reach, allowed = count, 0
    while cursor[TAIL] < count:
        spent, head = int(cursor[BACKUPS]), int(cursor[HEAD])
        if reach == count:
            allowed = _ALLOWANCE * head + 20 * count + 10_000
            if spent >= allowed:
                reach = min(count - 1, _HURRIED_LAYERS * count // (1 + layers.opens.sum()))
        elif head == count:
            break
        limit = spent + _BACKUPS_A_CALL if head < count else spent + 20 * count
        if reach == count:
            limit = min(limit, allowed, spent + _BACKUPS_A_CALL)
        args = process.tables, process.gamma, *layers, settled, window, cursor, reach, limit
        if needed := kernels.advance(*args, values):
            window, cursor[FILLED] = _window(needed, process.width), cursor[ACTIVE] + 1
        monitor.report("wavefront: {:.0%} of the states settled", cursor[TAIL] / count)
    monitor.backups += int(cursor[BACKUPS])
