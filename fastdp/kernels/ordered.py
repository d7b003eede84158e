"""Sweeps in place that carry a change far: to and fro, or only where values are still rising."""

import numpy as np

from fastdp.kernels.bellman import EPSILON, advantage, best_known, expectation
from fastdp.kernels.graph import Graph
from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import ONE, Tables, entries, reward_of, span, target


@kernel
def relax(
    tables: Tables,
    gamma: float,
    live: np.ndarray,
    pushes: np.ndarray,
    ratio: float,
    side: float,
    sweeps: int,
    least: float,
    values: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Sweep `start:stop` in place, down and up in turn, with a `Push` on top.

    Returns the largest change of the last sweep, and the sweeps, which end once that is `least`.
    """
    # With a push, the last digits are left to `improve`, which knows their rounding.
    moved, done, blur = np.inf, 0, 1e-12 if side else 8 * EPSILON
    while moved > least and done < sweeps:
        moved, done = 0.0, done + 1
        for step in range(stop - start):
            state = np.uint64(stop - 1 - step if done & 1 else start + step)
            if not live[state]:
                continue
            first, last, base = span(tables.state_ptr, tables.patterns, state)
            best, kept, entry = -np.inf, 0.0, np.uint64(tables.row_ptr[first])
            for row in range(first, last):
                mean, staying, end = 0.0, 0.0, np.uint64(tables.row_ptr[row + ONE])
                while entry < end:
                    other, prob = target(tables.targets, entry, base), tables.probs[entry]
                    mean, entry = mean + prob * values[other], entry + ONE
                    staying = prob if other == state else staying
                q = reward_of(tables, row, base) + gamma * mean
                best, kept = q if q > best else best, staying if q > best else kept
            own = values[state]
            best += side * (pushes[state] + ratio * abs(own)) if side else 0.0
            change = best - own
            if abs(change) > 1e-12 * abs(own):  # Solve the self-loop, but do not magnify rounding.
                best = own + change / (1 - min(gamma * kept, 0.99))
            if abs(change) > blur * abs(own):
                values[state], moved = best, max(moved, abs(change))
    return moved, done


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
def measure_spreads(
    chain: Tables, values: np.ndarray, spreads: np.ndarray, start: int, stop: int
) -> None:
    """The mean distance from each state's value to that of its next state."""
    for state in range(np.uint64(start), np.uint64(stop)):
        spreads[state] = expectation(chain, state, 0, values, values[state])[1]


@kernel
def raise_bound(
    tables: Tables,
    predecessors: Graph,
    pushes: np.ndarray,
    budget: int,
    dirty: np.ndarray,
    values: np.ndarray,
) -> int:
    """At γ = 1, raise values until it is proved that no backup raises them.

    A raise overshoots by the state's push, but a row that does not pay never lifts a state above
    its best next state. Tied values so become exactly equal, which leaves no rounding to allow
    for, however long a policy could dawdle among them. The proof holds if no state is
    left `dirty` within about `budget` backups. Returns the number of backups.
    """
    backups, before, count = 0, -1, len(values)
    while before < backups < budget:
        before = backups
        for step in range(-count, count):
            state = np.uint64(step if step >= 0 else -1 - step)
            if not dirty[state]:
                continue
            backups += 1
            own = raised = values[state]
            first, last, _ = span(tables.state_ptr, None, state)
            for row in range(first, last):
                gain, doubt = advantage(tables, 1.0, row, 0, values, own)
                if not gain + doubt <= 0:
                    cap = np.inf if tables.rewards[row] > 0 else own
                    for entry in entries(tables.row_ptr, row):
                        cap = max(cap, values[tables.targets[entry]])
                    enough = own + (gain + doubt + pushes[state] + 2 * EPSILON * abs(own))
                    raised = max(raised, min(enough, cap))
                    raised = raised if raised > own else np.inf  # Overflow proves nothing.
            dirty[state], values[state] = raised == np.inf, raised
            if raised != own:
                for edge in entries(predecessors.pointers, state):
                    dirty[predecessors.targets[edge]] = True
    return backups
