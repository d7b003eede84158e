"""Making new plain models from the rows of another."""

from dataclasses import replace

import numpy as np

from fastdp.kernels.tables import Tables, pointer_type
from fastdp.model.patterns import expanded
from fastdp.solvers.core.process import Process


def assemble(
    like: Process,
    live: np.ndarray,
    owners: np.ndarray,
    row_ptr: np.ndarray,
    targets: np.ndarray,
    probs: np.ndarray,
    rewards: np.ndarray,
) -> Process:
    """A process from rows that are sorted by the states that own them."""
    pointer = pointer_type(max(len(probs), len(owners)))
    state_ptr = np.append(0, np.bincount(owners, minlength=len(live)).cumsum())
    indices = state_ptr.astype(pointer), row_ptr.astype(pointer), targets.astype(np.uint32)
    live = live.view()
    live.flags.writeable = False
    return replace(like, form=Tables(*indices, probs, rewards).frozen(), live=live)


class PlainRows:
    """The rows of a process, in plain form, for questions that are asked of all at once."""

    def __init__(self, process: Process) -> None:
        self.tables = tables = expanded(process.tables)[0]
        self.process = replace(process, form=tables)
        self.states = np.arange(process.n_states, dtype=np.uint32)
        self.owners = np.repeat(self.states, np.diff(tables.state_ptr).astype(np.int64))
        self.lengths = np.diff(tables.row_ptr).astype(np.int64)

    def totals(self, entries: np.ndarray) -> np.ndarray:
        """Each row's sum of `entries`; for a mask, whether the row has any that is marked."""
        totals, filled = np.zeros(len(self.lengths), entries.dtype), self.lengths > 0
        starts = self.tables.row_ptr[:-1][filled].astype(np.int64)
        totals[filled] = np.add.reduceat(entries, starts, dtype=entries.dtype)
        return totals
