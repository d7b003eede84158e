"""(states, actions) tables that store only the available pairs.

Where each state has its own action names, a full array would grow as the square of the states.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastdp import memory
from fastdp.kernels.tables import Tables
from fastdp.model.matrices import is_sparse
from fastdp.model.outcomes import owners
from fastdp.model.patterns import entry_counts, ranges

_SMALL = 2**22  # Cells. An array of so few is always affordable,
_THIN = 16  # and so is one with at most this many for each that is available.
_BY_ROWS = np.maximum, np.minimum, np.fmax, np.fmin, np.logical_or, np.logical_and, np.add


def is_wide(tables: Tables, shape: tuple[int, int]) -> bool:
    """Whether an array of this shape would be large, and nearly all unavailable actions."""
    if shape[0] * shape[1] <= _SMALL or shape[1] <= _THIN:
        return False
    return shape[0] * shape[1] > _THIN * (entry_counts(tables, np.arange(shape[0]))[0] + shape[0])


class Pairs:
    """The available pairs of a model, sorted by state and then by action."""

    def __init__(self, state_ptr: np.ndarray, actions: np.ndarray, shape: tuple[int, int]) -> None:
        self.pointers = state_ptr[: shape[0] + 1].astype(np.int64)
        self.actions, self.shape = actions, shape
        self.counts, self.states = np.diff(self.pointers), owners(self.pointers)

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.append(self.states << 32 | self.actions, np.iinfo(np.int64).max)

    def find(self, states: Any, actions: Any) -> np.ndarray:
        """The place of each pair, or -1 if it is unavailable."""
        keys = np.asarray(states, np.int64) << 32 | np.asarray(actions, np.int64)
        places = self._keys.searchsorted(keys)
        return np.where(self._keys[places] == keys, places, -1)

    def fit(self, other: Pairs) -> bool:
        return self is other or (
            self.shape == other.shape
            and np.array_equal(self.pointers, other.pointers)
            and np.array_equal(self.actions, other.actions)
        )

    def spread(self, entries: np.ndarray, fill: Any, wide: bool) -> np.ndarray | ActionTable:
        """A table with an entry for each pair and `fill` elsewhere, in the form that suits."""
        if len(entries) == self.shape[0] * self.shape[1]:
            return entries.reshape(self.shape)
        table = ActionTable(self, entries, fill)
        return table if wide else np.asarray(table)


class ActionTable(NDArrayOperatorsMixin):
    """Reads as a (states, actions) array does, but holds one number for all that a state lacks.

    Indexing, arithmetic, comparisons, `nonzero`, and `max`, `min`, `argmax`, `argmin`, `sum`, `any`
    and `all` over the actions take no more than that. Anything else builds the full array.
    """

    ndim = 2

    def __init__(self, pairs: Pairs, entries: np.ndarray, fill: Any) -> None:
        self.pairs, self.entries, self.shape, self.dtype = (
            pairs,
            entries,
            pairs.shape,
            entries.dtype,
        )
        self.fill = np.broadcast_to(np.asarray(fill, entries.dtype), pairs.shape[:1])

    def __repr__(self) -> str:
        return "<ActionTable: {:,} states, {:,} actions, {}>".format(*self.shape, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return self.entries.nbytes + self.fill.nbytes

    def __bool__(self) -> bool:
        raise ValueError("the truth of a table is ambiguous; use any() or all()")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        full = self._blank(slice(None))
        full[self.pairs.states, self.pairs.actions] = self.entries
        return np.asarray(full, dtype)

    def _blank(self, states: np.ndarray | slice) -> np.ndarray:
        fill, width = self.fill[states, None], self.shape[1]
        memory.require(fill.nbytes * width, "a full table of actions")
        return np.repeat(fill, width, axis=1)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an ActionTable has no attribute {name!r}")
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        rows, columns, *more = (*key, slice(None)) if isinstance(key, tuple) else (key, slice(None))
        if len(more) > 1 or any(x is None or x is ... or _is_mask(x) for x in (rows, columns)):
            return np.asarray(self)[key]
        states = _positions(rows, self.shape[0])
        if isinstance(columns, slice):
            return self._rows(states.ravel()).reshape(*states.shape, self.shape[1])[..., columns]
        actions = _positions(columns, self.shape[1])
        if isinstance(rows, slice):
            states = states.reshape(-1, *[1] * actions.ndim)
        places = self.pairs.find(states, actions)
        return np.where(places < 0, self.fill[states], self.entries[places])[()]

    def row(self, state: int) -> Iterator[tuple[int, Any]]:
        """A state's available actions, each with its entry."""
        own = slice(*self.pairs.pointers[state : state + 2])
        return zip(self.pairs.actions[own].tolist(), self.entries[own].tolist(), strict=True)

    def _rows(self, states: np.ndarray) -> np.ndarray:
        rows = self._blank(states)
        places, pointers = ranges(self.pairs.pointers[states], self.pairs.counts[states])
        rows[owners(pointers), self.pairs.actions[places]] = self.entries[places]
        return rows

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and inputs[0] is self:
            return self._reduce(ufunc, **{"axis": 0} | options)
        if (out := options.get("out")) and isinstance(out[0], ActionTable):
            del options["out"]  # As in `q -= 1`, which then names the new table.
        if method == "__call__" and not options and ufunc.nout == 1 and not ufunc.signature:
            return entrywise(ufunc, *inputs)
        options = {name: _full(option) for name, option in options.items()}
        return getattr(ufunc, method)(*map(_full, inputs), **options)

    def _reduce(self, ufunc: np.ufunc, axis: Any = None, **options: Any) -> Any:
        options = {name: _full(option) for name, option in options.items() if option is not None}
        plain = options.keys() <= {"keepdims", "initial"} and ufunc in _BY_ROWS
        if axis not in (1, -1, None) or not plain:
            return ufunc.reduce(np.asarray(self), axis, **options)
        lacking, own = self.shape[1] - self.pairs.counts, self.pairs.counts > 0
        found = ufunc.reduceat(self.entries, self.pairs.pointers[:-1][own])
        with np.errstate(invalid="ignore"):
            each = (self.fill * lacking if ufunc is np.add else self.fill).astype(found.dtype)
            each[own] = np.where(lacking[own] > 0, ufunc(found, each[own]), found)
        return ufunc.reduce(each[:, None], axis, **options)

    def _first(self, ufunc: np.ufunc, axis: int | None = None, **options: Any) -> Any:
        if axis not in (1, -1) or any(options.values()):
            find = np.argmax if ufunc is np.maximum else np.argmin
            return find(np.asarray(self), axis, **options)
        pairs, best = self.pairs, self._reduce(ufunc, 1)
        unbroken = pairs.actions == np.arange(len(pairs.actions)) - pairs.pointers[pairs.states]
        lacking = np.bincount(pairs.states[unbroken], minlength=len(self))
        first = np.where((self.fill == best) | (self.fill != self.fill), lacking, self.shape[1])
        hits = (self.entries == best[pairs.states]) | (self.entries != self.entries)
        np.minimum.at(first, pairs.states[hits], pairs.actions[hits])
        return first

    max, min = partialmethod(_reduce, np.maximum), partialmethod(_reduce, np.minimum)
    any, all = partialmethod(_reduce, np.logical_or), partialmethod(_reduce, np.logical_and)
    argmax, argmin = partialmethod(_first, np.maximum), partialmethod(_first, np.minimum)
    sum = partialmethod(_reduce, np.add)

    def nonzero(self) -> tuple[np.ndarray, ...]:
        if self.fill.any():
            return np.asarray(self).nonzero()
        marked = self.entries.nonzero()
        return self.pairs.states[marked], self.pairs.actions[marked].astype(np.int64)

    def astype(self, dtype: Any) -> ActionTable:
        return ActionTable(self.pairs, self.entries.astype(dtype), self.fill.astype(dtype))

    def copy(self) -> ActionTable:
        return self.astype(self.dtype)


def entries_at(table: Any, pairs: Pairs) -> np.ndarray:
    """What an array, a sparse matrix or an `ActionTable` holds for each of these pairs."""
    if isinstance(table, np.ndarray) and table.size == len(pairs.actions):
        return table.reshape(-1)
    if not is_sparse(table):
        return table[pairs.states, pairs.actions]
    return np.asarray(table.tocsr()[pairs.states, pairs.actions]).ravel()


def entrywise(function: Callable[..., Any], *inputs: Any) -> Any:
    """Apply a function of single entries to arrays or tables, numbers, and (states, 1) columns."""
    pairs = next((item.pairs for item in inputs if isinstance(item, ActionTable)), None)
    if pairs is None or not all(
        pairs.fit(item.pairs)
        if isinstance(item, ActionTable)
        else np.shape(item) in ((), (pairs.shape[0], 1))
        for item in inputs
    ):
        return function(*map(_full, inputs))
    entries, fills = [], []
    for item in inputs:
        if isinstance(item, ActionTable):
            entry, fill = item.entries, item.fill
        else:
            fill = np.ravel(item) if np.ndim(item) else item
            entry = fill[pairs.states] if np.ndim(item) else item
        entries.append(entry)
        fills.append(fill)
    return ActionTable(pairs, function(*entries), function(*fills))


def _full(item: Any) -> Any:
    return np.asarray(item) if isinstance(item, ActionTable) else item


def _is_mask(index: Any) -> bool:
    return getattr(index, "ndim", 0) == 2 and index.dtype == bool


def _positions(index: Any, count: int) -> np.ndarray:
    """What an index picks along an axis, without listing the whole axis for a few."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    given = np.asarray(index)
    if given.dtype == bool and given.shape == (count,):
        return np.flatnonzero(given)
    if given.size and not (
        given.dtype.kind in "iu" and -count <= given.min() <= given.max() < count
    ):
        raise IndexError(f"an index must be a whole number from {-count} to {count - 1}")
    return given.astype(np.int64) % count
