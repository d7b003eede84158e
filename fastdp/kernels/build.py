"""Checking raw CSR arrays while copying them into a model's own."""

import numpy as np

from fastdp.kernels.jit import inline, kernel
from fastdp.kernels.tables import ONE, Index, Tables, locate, reach, reward_of, span, target

SUM_TOLERANCE = 1e-5
FINE, BAD_PROBABILITY, BAD_TARGET, BAD_SUM, BAD_REWARD, NO_ACTION = range(6)


@kernel
def copy_checked(
    state_ptr: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    next_states: np.ndarray | None,
    probs: np.ndarray,
    rewards: np.ndarray,
    terminal: np.ndarray,
    labels: np.ndarray,
    sign: float,
    lowest: int,
    limit: int,
    out: Tables,
    actions: np.ndarray,
    start: int,
    stop: int,
) -> tuple:
    """Append states `start:stop` to `out`, normalised and without unavailable rows or zeros.

    Targets must lie in `lowest:limit`; without `next_states`, rows are dense. With no `labels`,
    an action's number is its place. `out` needs room for one entry more than it keeps.
    Returns a fault code, with its state, row and entry.
    """
    kept_rows = np.uint64(out.state_ptr[start])
    for state in range(start, stop):
        first_kept = kept_rows
        first = np.uint64(state_ptr[state])
        for row in range(first, first if terminal[state] else np.uint64(state_ptr[state + 1])):
            reward = sign * rewards[row]
            if reward == -np.inf:
                continue
            row_start = kept = np.uint64(out.row_ptr[kept_rows])
            origin = np.uint64(starts[row])
            total = 0.0
            for entry in range(origin, np.uint64(stops[row])):
                prob = probs[entry]
                if next_states is None:
                    next_state = np.int64(entry - origin)
                else:
                    next_state = np.int64(next_states[entry])
                    if not lowest <= next_state < limit:
                        return BAD_TARGET, state, row, entry
                if not prob >= 0:
                    return BAD_PROBABILITY, state, row, entry
                # A zero is written and then overwritten, as a branch on it would be mispredicted.
                out.targets[kept], out.probs[kept] = next_state, prob
                total += prob
                kept += np.uint64(prob > 0)
            if total == 0:
                continue
            if not abs(total - 1) <= SUM_TOLERANCE:
                return BAD_SUM, state, row, row
            if not reward < np.inf:
                return BAD_REWARD, state, row, row
            if total != 1:
                for entry in range(row_start, kept):
                    out.probs[entry] /= total
            out.rewards[kept_rows] = reward
            actions[kept_rows] = labels[row] if len(labels) else np.int32(row - first)
            kept_rows += ONE
            out.row_ptr[kept_rows] = kept
        if kept_rows == first_kept and not terminal[state]:
            return NO_ACTION, state, first, first
        out.state_ptr[state + 1] = kept_rows
    return FINE, stop, kept_rows, kept_rows


@inline
def _leaves(tables: Tables, state: Index) -> bool:
    first, last, base = reach(tables, state)
    while first < last and target(tables.targets, first, base) == state:
        first += ONE
    return first < last


@inline
def _pays(tables: Tables, state: Index) -> bool:
    first, last, base = span(tables.state_ptr, tables.patterns, state)
    while first < last and reward_of(tables, first, base) == 0:
        first += ONE
    return first < last


@kernel
def has_absorbing(tables: Tables, live: np.ndarray, start: int, stop: int) -> bool:
    """Whether some live state cannot be left."""
    for state in range(np.uint64(start), np.uint64(stop)):
        if live[state]:
            entry, last, base = reach(tables, state)
            while entry < last and target(tables.targets, entry, base) == state:
                entry += ONE
            if entry == last:
                return True
    return False


@kernel
def mark_live(
    tables: Tables, paid: bool, known: np.ndarray, live: np.ndarray, start: int, stop: int
) -> None:
    """A state is live unless it is terminal or only loops to itself for 0.

    `known` starts at -1 for each pattern, and keeps the verdicts that no scale can change.
    """
    for state in range(np.uint64(start), np.uint64(stop)):
        owner = locate(tables.patterns, state)[0]
        if len(known) and known[owner] >= 0:
            live[state] = known[owner]
            continue
        live[state] = (paid and _pays(tables, state)) or _leaves(tables, state)
        terminal = tables.state_ptr[owner] == tables.state_ptr[owner + ONE]
        if len(known) and (terminal or _leaves(tables, state)):
            known[owner] = not terminal
