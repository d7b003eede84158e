"""Which states lead to which: reversal, search and strongly connected components."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.kernels.tables import ONE, Index, span, target


class Graph(NamedTuple):
    """Edges by source, in plain or shared form as in `Tables`."""

    pointers: np.ndarray
    targets: np.ndarray
    patterns: np.ndarray | None = None


@kernel
def reverse_edges(
    graph: Graph,
    count: int,
    loops: bool,
    latest: np.ndarray,
    pointers: np.ndarray,
    sources: np.ndarray,
) -> None:
    """One pass of a counting sort of the edges by target, without repeats.

    With `sources` empty, count each target's edges into `pointers`. Otherwise fill `sources`
    downward from `pointers`. `latest` starts at -1. Edges to self count only with `loops`.
    """
    for source in range(np.uint64(count)):
        first, last, base = span(graph.pointers, graph.patterns, source)
        if not loops:
            latest[source] = source
        for edge in range(first, last):
            end = target(graph.targets, edge, base)
            fresh = latest[end] != np.uint32(source)
            latest[end] = source
            if len(sources) == 0:
                pointers[end] += fresh
            elif fresh:
                pointers[end] -= 1
                sources[pointers[end]] = source


@kernel
def search_back(
    predecessors: Graph,
    unseen: np.ndarray,
    order: np.ndarray,
    opens: np.ndarray,
    count: int,
) -> int:
    """Extend `order[:count]` breadth first through `unseen` states; return the new count.

    Sets `opens[i]` where position i begins a layer.
    """
    head, tail, layer = np.uint64(0), np.uint64(count), np.uint64(0)
    while head < tail:
        state = order[head]
        first, last, base = span(predecessors.pointers, predecessors.patterns, state)
        for edge in range(first, last):
            source = target(predecessors.targets, edge, base)
            if unseen[source]:
                unseen[source] = False
                if head >= layer:
                    opens[tail], layer = True, tail
                order[tail] = source
                tail += ONE
        head += ONE
    return int(tail)


@kernel
def strong_components(
    graph: Graph, limit: int, work: np.ndarray, labels: np.ndarray, order: np.ndarray
) -> int:
    """Label the components of a plain graph so that no edge leads to a higher label.

    This is Gabow's path-based search. `order` lists the states by label, and `labels` starts at
    0 and ends at 1 or more. Returns the number of components, or -1 as soon as one is seen to
    hold more than `limit` states. `work` has four rows as long as `labels`.
    """
    path, cursors, pending, roots = work[0], work[1], work[2], work[3]
    found = placed = 0
    for origin in range(len(labels)):
        if labels[origin] != 0:
            continue
        depth = waiting = open_roots = 0
        entering: Index = origin
        while entering >= 0 or depth > 0:
            if entering >= 0:  # Until it has its label, a state holds minus its place in `pending`.
                path[depth], cursors[depth] = entering, graph.pointers[entering]
                pending[waiting], roots[open_roots] = entering, waiting
                depth, waiting, open_roots = depth + 1, waiting + 1, open_roots + 1
                labels[entering], entering = -waiting, -1
            state, edge = path[depth - 1], cursors[depth - 1]
            while entering < 0 and edge < np.int64(graph.pointers[state + 1]):
                end = np.int64(graph.targets[edge])
                edge += 1
                if labels[end] == 0:
                    entering = end
                elif labels[end] < 0:
                    while roots[open_roots - 1] >= -labels[end]:
                        open_roots -= 1
            if waiting - roots[open_roots - 1] > limit:
                return -1
            cursors[depth - 1] = edge
            if entering < 0:
                depth -= 1
                if pending[roots[open_roots - 1]] == state:
                    found, open_roots = found + 1, open_roots - 1
                    while waiting > roots[open_roots]:
                        waiting -= 1
                        labels[pending[waiting]], order[placed] = found, pending[waiting]
                        placed += 1
    return found


@kernel
def drop_rows_into(
    entering: Graph,
    owners: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
    queue: np.ndarray,
    size: int,
) -> None:
    """Unmark in `kept` the rows that enter the states `queue[:size]`, then those that enter any
    state that this leaves with none. `counts` holds each state's number of kept rows."""
    while size > 0:
        size -= 1
        first, last, _ = span(entering.pointers, None, queue[size])
        for edge in range(first, last):
            row = entering.targets[edge]
            if kept[row]:
                kept[row] = False
                counts[owners[row]] -= 1
                if counts[owners[row]] == 0:
                    queue[size] = owners[row]
                    size += 1
