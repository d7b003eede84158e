"""Sweeps that dwell where they are needed: within one component, or on states still rising."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, advantage, best_known
from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import Tables, span, target


@kernel
def settle_components(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    settled: float,
    patience: int,
    changes: np.ndarray,
    values: np.ndarray,
) -> int:
    """Sweep each component in turn until no value moves by `settled`, or `patience` times.

    Live states start at NaN, and `changes` is scratch space. Returns the number of backups.
    """
    backups = start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and labels[order[stop]] == labels[order[start]]:
            stop += 1
        drift = rate = 0.0
        for _ in range(patience if stop - start > 1 else 1):
            moving, total = False, 0.0
            for place in range(start, stop):
                state = order[place]
                if live[state]:
                    old, values[state] = values[state], np.nan
                    new = best_known(tables, gamma, state, values)
                    values[state] = new if new > -np.inf else np.nan
                    changes[place - start] = new - old
                    total += new - old
                    moving |= not abs(new - old) <= settled + 2 * EPSILON * abs(new)
                    backups += 1
            if not moving:
                break
            drift, rate, earlier = total, total / drift, rate
            if 0 < rate < 1 and abs(rate - earlier) < 0.02 * (1 - rate):
                for place in range(start, stop):  # The changes shrink steadily: add up the rest.
                    if live[order[place]]:
                        values[order[place]] += changes[place - start] * rate / (1 - rate)
                drift = 0.0
        start = stop
    return backups


@kernel
def spread_gains(
    tables: Tables,
    gamma: float,
    predecessors: Graph,
    least: float,
    budget: int,
    resting: np.ndarray,
    queue: np.ndarray,
    values: np.ndarray,
) -> int:
    """Raise the states in the ring `queue`, and requeue those behind any that gains over `least`.

    The ring starts full, and `resting` all false. Reads about `budget` rows at most, and
    returns the number of backups.
    """
    head = tail = backups = 0
    waiting = len(queue)
    while waiting and budget > 0:
        state = queue[head]
        head = head + 1 if head + 1 < len(queue) else 0
        resting[state], waiting, backups = True, waiting - 1, backups + 1
        first, last, _ = span(tables.state_ptr, tables.patterns, state)
        budget -= int(np.int64(last) - np.int64(first))
        old, values[state] = values[state], np.nan
        new = best_known(tables, gamma, state, values)
        values[state] = new if new > old + least else old
        if new > old + least:
            first, last, base = span(predecessors.pointers, predecessors.patterns, state)
            for edge in range(first, last):
                source = target(predecessors.targets, edge, base)
                if resting[source]:
                    resting[source], queue[tail], waiting = False, source, waiting + 1
                    tail = tail + 1 if tail + 1 < len(queue) else 0
    return backups


@kernel
def round_up(
    tables: Tables,
    predecessors: Graph,
    order: np.ndarray,
    step: float,
    sweeps: int,
    live: np.ndarray,
    dirty: np.ndarray,
    values: np.ndarray,
) -> int:
    """At γ = 1, raise values by multiples of `step` until it is proved that no backup raises them.

    That holds if no state is left `dirty` within so many `sweeps`. Returns the number of backups.
    """
    backups = 0
    for _ in range(sweeps):
        before = backups
        for state in order:
            if not dirty[state]:
                continue
            backups += 1
            own = raised = values[state]
            first, last, base = span(tables.state_ptr, tables.patterns, state)
            for row in range(first, last):
                gain, doubt = advantage(tables, 1.0, row, base, values, own)
                if not gain + doubt <= 0:
                    steps = np.ceil((gain - doubt) / step)
                    enough = own + step * (steps if steps > 1 else 1.0)
                    raised = enough if enough > raised else raised
                    raised = raised if raised > own else np.inf  # The step is lost in rounding.
            dirty[state], values[state] = raised != own, raised
            if raised != own:
                first, last, base = span(predecessors.pointers, predecessors.patterns, state)
                for edge in range(first, last):
                    source = target(predecessors.targets, edge, base)
                    dirty[source] = live[source]
        if backups == before:
            break
    return backups
