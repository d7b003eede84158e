"""Between a model's plain tables and its dense form."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels import dense as kernels
from fastdp.kernels.dense import SPEED, Dense, Form
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import default_threads, over_range


def quickest_form(tables: Tables) -> Form:
    entries, rows = len(tables.probs), len(tables.rewards)
    long = entries > max(tuning.LONG_ROW * rows, tuning.FEWEST_DENSE)
    return as_dense(tables) if long and tables.patterns is None else tables


def as_dense(form: Form) -> Dense:
    """A view of a model that has no patterns."""
    if isinstance(form, Dense):
        return form
    rows = len(form.rewards)
    full, starts = np.empty(rows, bool), form.row_ptr[:-1].astype(np.uint64)
    args = form, form.n_states, full
    over_range(kernels.mark_full, args, rows, len(form.probs) // SPEED, default_threads())
    return Dense(*form[:5], starts, full, np.ones(rows)).frozen()


def as_tables(form: Form) -> Tables:
    """A view if the entries lie in order, and otherwise a copy."""
    if not isinstance(form, Dense):
        return form
    rows, entries = len(form.rewards), int(form.row_ptr[-1])
    if len(form.targets) == entries and np.array_equal(form.starts, form.row_ptr[:-1]):
        return Tables(*form[:5])
    memory.require(12 * entries, "a copy of the model")
    row_ptr = np.zeros_like(form.row_ptr)
    copies = np.empty(entries + 1, np.uint32), np.empty(entries + 1)
    out = Tables(form.state_ptr, row_ptr, *copies, form.rewards)
    over_range(kernels.spell_out, (form, out), rows, entries)
    for array in copies:
        array.resize(int(row_ptr[-1]), refcheck=False)
    return out.frozen()


def chain_within(dense: Dense, live: np.ndarray, choice: np.ndarray) -> Dense:
    """One row a state, which is empty for an exit. No entry is copied."""
    rows = np.where(live, dense.state_ptr[:-1].astype(np.int64) + choice, 0)
    row_ptr = np.zeros(len(live) + 1, dense.row_ptr.dtype)
    np.cumsum((dense.row_ptr[rows + 1] - dense.row_ptr[rows]) * live, out=row_ptr[1:])
    return dense._replace(
        state_ptr=np.arange(len(live) + 1, dtype=dense.state_ptr.dtype),
        row_ptr=row_ptr,
        rewards=np.where(live, dense.rewards[rows], 0.0),
        starts=dense.starts[rows],
        full=dense.full[rows] & live,
        sums=dense.sums[rows],
    ).frozen()


def over_matrix(
    matrix: np.ndarray, lines: np.ndarray, state_ptr: np.ndarray, rewards: np.ndarray
) -> Dense:
    """Rows that are these `lines` of a contiguous float64 matrix. The caller must check `sums`."""
    count, length = len(lines), matrix.shape[-1]
    probs, pointer = matrix.reshape(-1), pointer_type(count * length)
    starts, sums = lines.astype(np.uint64) * np.uint64(length), np.empty(count)
    probs.flags.writeable = False  # Of this view alone.
    args = probs, starts, length, sums
    over_range(kernels.sum_rows, args, count, count * length // SPEED, default_threads())
    pointers = state_ptr.astype(pointer), np.arange(count + 1, dtype=pointer) * pointer(length)
    rest = rewards, starts, np.ones(count, bool), sums
    return Dense(*pointers, np.empty(0, np.uint32), probs, *rest).frozen()
