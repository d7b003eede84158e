"""Maximal end components: the largest sets of states that some policy can tour for ever.

Rows that leave their strongly connected component are dropped until none is left that does.
Between rounds, searches from the states that lost a row split off small sets at their own cost,
as in Chatterjee and Henzinger's lock-step search, so that nested sets do not take a round each.
"""

import numpy as np

from fastdp.kernels.pruning import divert_dropped
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.pruning import RowGraph


def end_components(graph: RowGraph, parts: graphs.Components | None, free: bool) -> np.ndarray:
    """A label for each state of an end component, and 0 for the others.

    `parts` are the components of the live states, if known. With `free`, only rows that pay
    nothing count.
    """
    count, kept = graph.process.n_states, graph.rows_of(graph.process.live)
    found, labelled, first = np.zeros(count, np.uint32), 0, True
    targets = np.empty_like(graph.tables.targets)
    while parts is None or len(parts.cycles):
        graph.process.monitor.report("finding end components")
        labels = graph.process.live.astype(np.uint32) if parts is None else parts.labels
        tails = graph.keep_within(labels, kept, free).nonzero()[0]
        if parts is not None:
            split = np.zeros(len(parts.cycles) + 1, bool)
            split[labels[tails]] = True
            region = split.take(labels)
            whole = ((labels > 0) & ~region).nonzero()[0]
            found[whole], labelled = labelled + labels[whole], labelled + len(parts.cycles)
            if not len(tails):
                break
            np.multiply(kept.counts, region, out=kept.counts)
        closed: np.ndarray | bool = False
        rowless = kept.counts[tails] == 0
        # A few free rows seldom close a cycle, so look before reversing the model.
        if not (first and free) or (parts is None and 2 * rowless.sum() < graph.process.n_live):
            closed = graph.prune(kept, tails[rowless], None if first else tails[~rowless])
        live, first = (kept.counts > 0) | closed, False
        if not live.any():
            break
        graph.process.over_states(
            divert_dropped, live, kept.rows, targets, work=graph.work_in(live)
        )
        parts = graphs.components(graph.tables._replace(targets=targets.view()).frozen(), live)
    return found


def touring_rows(graph: RowGraph, labels: np.ndarray, free: bool) -> np.ndarray:
    """A mask of the rows that stay within the end components `labels`."""
    graph.keep_within(labels, kept := graph.no_rows(), free)
    return kept.rows
