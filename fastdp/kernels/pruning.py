"""Finding and dropping the rows that cannot keep a walk within a set of states. Plain form only."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.graph import Graph, fetch_edges
from fastdp.kernels.jit import called, kernel
from fastdp.kernels.tables import ONE, Index, Tables, entries, span

LISTED, SEEN, CLOSED, GOAL = 1, 2, 4, 8  # The bits of a mark.


class Pruning(NamedTuple):
    predecessors: Graph  # With an edge for each entry,
    rows: np.ndarray  # and the row of each edge.
    kept: np.ndarray  # One a row.
    counts: np.ndarray  # Each state's kept rows; or 0 once it is sealed, or if it plays no part.
    marks: np.ndarray


@kernel
def count_entering(tables: Tables, pointers: np.ndarray) -> None:
    """Turn zeros into pointers for `fill_entering`, which will shift them into place."""
    for end in tables.targets:
        pointers[np.uint64(end) + np.uint64(2)] += 1
    total = pointers[0]
    for state in range(np.uint64(len(pointers))):
        pointers[state] = total = total + pointers[state]


@kernel
def fill_entering(
    tables: Tables, pointers: np.ndarray, rows: np.ndarray, states: np.ndarray
) -> None:
    """One flat loop, in which only an empty row or state costs a branch."""
    row = state = np.uint64(0)
    for entry in range(np.uint64(len(tables.targets))):
        row += np.uint64(entry >= tables.row_ptr[row + ONE])
        while entry >= tables.row_ptr[row + ONE]:
            row += ONE
        state += np.uint64(row >= tables.state_ptr[state + ONE])
        while row >= tables.state_ptr[state + ONE]:
            state += ONE
        slot = np.uint64(tables.targets[entry]) + ONE
        edge = np.uint64(pointers[slot])
        rows[edge], states[edge], pointers[slot] = row, state, edge + ONE


@kernel
def keep_rows_within(
    tables: Tables,
    labels: np.ndarray,
    free: bool,
    kept: np.ndarray,
    counts: np.ndarray,
    lost: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Mark the rows that lead only to states with their own state's label, unless that is 0.

    With `free`, only those that pay nothing. Counts them, and marks as `lost` the states with a
    row that is kept no longer.
    """
    for state in range(np.uint64(start), np.uint64(stop)):
        if labels[state]:
            first, last, _ = span(tables.state_ptr, None, state)
            count, dropped = 0, False
            for row in range(first, last):
                inside = not free or tables.rewards[row] == 0
                for entry in entries(tables.row_ptr, row):
                    inside &= labels[tables.targets[entry]] == labels[state]
                dropped, kept[row] = dropped | (kept[row] > inside), inside
                count += inside
            counts[state], lost[state] = count, dropped


@kernel
def drop_futile(
    tables: Tables, labels: np.ndarray, live: np.ndarray, kept: np.ndarray, start: int, stop: int
) -> None:
    """Drop the rows of labelled states that pay 0 or less, and only exit or keep their label.

    None of them beats staying for nothing. Of those that tie with it, each label keeps at least
    one, so that a policy can still arrive.
    """
    served = np.uint32(0)
    for state in range(np.uint64(start), np.uint64(stop)):
        label = labels[state]
        if label:
            for row in entries(tables.state_ptr, state):
                if kept[row] and tables.rewards[row] <= 0:
                    futile = True
                    for entry in entries(tables.row_ptr, row):
                        end = tables.targets[entry]
                        futile = futile and (labels[end] == label or not live[end])
                    if futile and label != served and tables.rewards[row] == 0:
                        futile, served = False, label
                    kept[row] = not futile


@kernel
def divert_dropped(
    tables: Tables, live: np.ndarray, kept: np.ndarray, targets: np.ndarray, start: int, stop: int
) -> None:
    """Copy the live states' targets, with those of dropped rows replaced by one more state."""
    for state in range(np.uint64(start), np.uint64(stop)):
        if live[state]:
            for row in entries(tables.state_ptr, state):
                beyond = np.uint32(0 if kept[row] else len(tables.state_ptr) - 1)
                for entry in entries(tables.row_ptr, row):
                    targets[entry] = max(tables.targets[entry], beyond)


@called
def _explore(tables: Tables, pruning: Pruning, trail: np.ndarray, budget: int) -> tuple:
    """Search forward from `trail[0]` by kept rows, reading about `budget` entries at most.

    Returns the states on the trail, the entries read, and the marks met, with SEEN among them if
    the search was cut short.
    """
    marks, head, size, cost, met = pruning.marks, 0, 1, 0, 0
    marks[trail[0]] |= SEEN
    while head < size and cost < budget and not met & GOAL:
        first, last, _ = span(tables.state_ptr, None, trail[head])
        head, cost = head + 1, cost + int(np.int64(last - first))
        for row in range(first, last):
            if pruning.kept[row]:
                for entry in entries(tables.row_ptr, row):
                    end = tables.targets[entry]
                    cost, met = cost + 1, met | (marks[end] & GOAL)
                    if marks[end] < SEEN:
                        marks[end], trail[size], size = marks[end] | SEEN, end, size + 1
    for place in range(size):
        marks[trail[place]] &= LISTED
    return size, cost, met | (SEEN if head < size else 0)


@kernel
def prune(
    tables: Tables,
    pruning: Pruning,
    credit: int,
    queue: np.ndarray,
    size: int,
    tails: np.ndarray,
    fresh: int,
) -> None:
    """Seal the states `queue[:size]`, drop the rows into them, and seal any state left with none.

    While `credit` lasts, also search from each state that lost a row, starting with
    `tails[:fresh]`, and seal what it reaches as CLOSED if that is a small set without a GOAL.
    A chain of such sets then costs one call, not one each. Searches that fail spend credit, and the
    others earn it. `queue` and `tails` have room for every state and one more.
    """
    kept, counts, marks = pruning.kept, pruning.counts, pruning.marks
    head, tail = np.uint64(0), np.uint64(size)
    for place in range(fresh):
        marks[tails[place]] = LISTED
    for place in range(tail):
        counts[queue[place]] = 0
    stale, budget = len(tails), 16  # `tails` fills from both ends.
    while True:
        while head < tail:
            fetch_edges(pruning.predecessors, pruning.rows, queue, head, tail)
            edge, last, _ = span(pruning.predecessors.pointers, None, queue[head])
            head += ONE
            while edge < last:  # Without a branch on each edge, which would be mispredicted.
                row, state = pruning.rows[edge], pruning.predecessors.targets[edge]
                count = counts[state]
                hit = kept[row] & (count > 0)
                kept[row], counts[state], queue[tail] = kept[row] ^ hit, count - hit, state
                edge, tail = edge + ONE, tail + np.uint64(hit & (count == 1))
                if credit > 0 and hit and count > 1 and not marks[state]:
                    marks[state], tails[fresh], fresh = LISTED, state, fresh + 1
        if not fresh:
            while stale < len(tails):
                tails[fresh], fresh, stale = tails[stale], fresh + 1, stale + 1
            budget *= 4
        if not fresh or credit <= 0:
            return
        fresh -= 1
        origin = tails[fresh]
        if counts[origin]:
            queue[tail] = origin
            found, cost, met = _explore(tables, pruning, queue[tail:], budget)
            credit += -cost if met else 8 * cost
            if not met:
                for _ in range(found):
                    marks[queue[tail]], counts[queue[tail]] = CLOSED, 0
                    tail += ONE
            elif met & GOAL:
                marks[origin] = 0
            else:
                tails[stale - 1], stale = origin, stale - 1


@kernel
def choose_kept(
    tables: Tables,
    region: np.ndarray,
    kept: np.ndarray,
    ranks: np.ndarray,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Give each state of `region` the kept row that most surely leads to a higher rank.

    A state of rank 0 takes its first kept row.
    """
    for state in range(np.uint64(start), np.uint64(stop)):
        if region[state]:
            first, last, _ = span(tables.state_ptr, None, state)
            row, rank, chosen, best = first, ranks[state], first, -np.inf
            while row < last and last - first > ONE and best < (1 if rank else -2):
                if kept[row]:
                    toward = away = 0.0
                    for entry in entries(tables.row_ptr, row):
                        other, prob = ranks[tables.targets[entry]], tables.probs[entry]
                        toward, away = toward + prob * (other > rank), away + prob * (other < rank)
                    lead = toward - away if toward > 0 else -2.0
                    chosen, best = row if lead > best else chosen, max(lead, best)
                row += ONE
            choice[state] = chosen - first


@kernel
def gather(
    tables: Tables,
    kept: np.ndarray,
    states: np.ndarray,
    numbers: np.ndarray,
    stops: np.ndarray,
    out: Tables,
    origins: np.ndarray,
) -> Index:
    """Copy the kept rows of `states`, with every state renamed by `numbers`, into `out`.

    The numbers of `states` must not fall, and states that share one pool their rows. Where
    `stops`, which may be empty, marks a number, a last row leads to the last state for nothing.
    `origins` gets each new row's old number, or -1. Fills in each state's count of rows, one
    place late, instead of its pointer. Returns the number of rows.
    """
    rows = used = np.uint64(0)
    out.row_ptr[0] = 0
    for place in range(np.uint64(len(states))):
        first, last, _ = span(tables.state_ptr, None, states[place])
        number, before = np.uint64(numbers[states[place]]), rows
        for row in range(first, last):
            if kept[row]:
                for entry in entries(tables.row_ptr, row):
                    out.targets[used] = numbers[tables.targets[entry]]
                    out.probs[used] = tables.probs[entry]
                    used += ONE
                out.rewards[rows], origins[rows] = tables.rewards[row], row
                rows += ONE
                out.row_ptr[rows] = used
        if len(stops) and stops[number]:
            following = place + ONE
            if following == len(states) or numbers[states[following]] != number:
                out.targets[used], out.probs[used] = len(out.state_ptr) - 2, 1.0
                out.rewards[rows], origins[rows] = 0.0, -1
                rows, used = rows + ONE, used + ONE
                out.row_ptr[rows] = used
        out.state_ptr[number + ONE] += rows - before
    return np.int64(rows)
