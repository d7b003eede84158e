"""Copying a policy's rows out of a model, so that passes over them stream."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import policies
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import over_range

_ANY_CHOICE = np.empty(0, np.int32)


class ChainCopy:
    """Plain tables with one row a state, empty for an exit."""

    def __init__(
        self, tables: Tables, live: np.ndarray, threads: int, choice: np.ndarray = _ANY_CHOICE
    ) -> None:
        """With room for the rows of `choice`, or by default for those of any policy."""
        self._model, self._live, self._threads = tables, live, threads
        count, entries = len(live), len(tables.probs)
        if tables.patterns is not None:
            entries = count * int(np.diff(tables.row_ptr).max(initial=1))
        row_ptr = np.zeros(count + 1, pointer := pointer_type(entries))
        args = tables, live, choice, row_ptr[1:]
        over_range(policies.measure_chosen, args, count, count, threads)
        np.add.accumulate(row_ptr, out=row_ptr, dtype=pointer)
        self._size = size = int(row_ptr[-1])
        memory.require(12 * size + 60 * count, "evaluating a policy")
        room = np.empty(size, np.uint32), np.empty(size), np.zeros(count)
        self._chain = Tables(np.arange(count + 1, dtype=pointer), row_ptr, *room)
        self._held: np.ndarray | None = None

    @property
    def is_snug(self) -> bool:
        """Whether little of its room goes spare under a typical policy of a plain model."""
        typical = len(self._model.probs) / len(self._model.rewards) * len(self._live)
        return self._size <= tuning.SPARE_ROOM * typical

    def of(self, choice: np.ndarray) -> Tables:
        """Only the rows that have changed are copied, over those of the last chain returned."""
        stale = self._live if self._held is None else self._live & (choice != self._held)
        states, self._held = stale.nonzero()[0], choice.copy()
        args, work = (self._model, states, choice, self._chain), self._size * len(states)
        over_range(policies.copy_chosen, args, len(states), work // len(stale), self._threads)
        return Tables(*(array.view() for array in self._chain[:5])).frozen()
