"""The shared form, in which states that behave alike use one set of rows."""

import numpy as np
from numpy.typing import ArrayLike

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels.bellman import extremes
from fastdp.kernels.dense import Form
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.model.csr import numbers, vector
from fastdp.model.rows import MAX_STATES


def with_patterns(tables: Tables, patterns: ArrayLike, scales: ArrayLike | None = None) -> Tables:
    """Give each state one of the patterns in `tables`, and perhaps a scale for its rewards."""
    given = numbers("patterns", patterns, whole=True)
    if given.ndim != 1 or not 0 < len(given) <= MAX_STATES:
        raise ModelError(f"patterns must hold one integer for each of 1 to {MAX_STATES:,} states")
    memory.require((5 if scales is None else 13) * len(given), "the model")
    check_patterns(tables, given)
    own = given.astype(np.uint16 if tables.n_states <= 2**16 else np.uint32)
    tables = tables._replace(patterns=own)
    if scales is not None:
        tables = tables._replace(scales=vector("scales", scales, np.float64, len(own)).copy())
        check_scales(tables)
    return tables.frozen()


def check_patterns(tables: Tables, patterns: np.ndarray, part: slice = slice(0, None)) -> None:
    """Check that each state's pattern exists, and that none of its offsets leaves the model."""
    count, own = len(tables.state_ptr) - 1, patterns[part]
    if own.min(initial=0) < 0 or own.max(initial=0) >= count:
        state = part.start + ((own < 0) | (own >= count)).argmax()
        raise ModelError(f"state {state} has pattern {patterns[state]}, outside 0 to {count - 1}")

    # Only states within the longest offset of either end can step outside.
    offsets = tables.targets.view(np.int32).astype(np.int64)
    owners = np.repeat(np.arange(count), np.diff(tables.row_ptr[tables.state_ptr]).astype(int))
    for direction, states in ((-1, patterns), (1, patterns[::-1])):
        reach = np.zeros(count, np.int64)
        np.maximum.at(reach, owners, direction * offsets)
        edge = states[: reach.max()]
        if (outside := reach.take(edge, mode="clip") > np.arange(len(edge))).any():
            depth = outside.argmax()
            state, pattern = depth if direction < 0 else len(patterns) - 1 - depth, edge[depth]
            raise ModelError(
                f"state {state}, pattern {pattern}: offset {direction * reach[pattern]} "
                f"leads outside the states 0 to {len(patterns) - 1}"
            )


def check_scales(tables: Tables, part: slice = slice(0, None)) -> None:
    """Check any scales, and that no scaled reward overflows. The patterns must have passed."""
    if tables.scales is None or tables.patterns is None:
        return
    own, sizes = tables.scales[part], np.abs(tables.rewards)
    if not (own.min(initial=0) >= 0 and (top := float(own.max(initial=0))) < np.inf):
        place = ((own >= 0) & (own < np.inf)).argmin()
        raise ModelError(
            f"state {part.start + place}: a scale must be finite and not negative, not {own[place]}"
        )
    if top * float(sizes.max(initial=0)) == np.inf:
        counts = np.diff(tables.state_ptr).astype(np.int64)
        largest = np.zeros(len(counts))
        np.maximum.at(largest, np.repeat(np.arange(len(counts)), counts), sizes)
        with np.errstate(over="ignore"):
            overflows = np.isinf(own * largest[tables.patterns[part]])
        if overflows.any():
            place = overflows.argmax()
            raise ModelError(
                f"state {part.start + place}: its scale of {own[place]:g} makes a reward overflow"
            )


def reward_limits(tables: Form, part: slice = slice(None)) -> tuple[float, float]:
    """Two numbers between which all rewards lie. Those for a `part` lie within the whole's."""
    limits = extremes(tables.rewards[part]) if len(tables.rewards) else (0.0, 0.0)
    if tables.scales is None:
        return limits
    scales = float(tables.scales[part].min()), float(tables.scales[part].max())
    return min(limits[0] * each for each in scales), max(limits[1] * each for each in scales)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the ranges `start:start + length`. Returns their items, and where each one begins."""
    lengths = lengths.astype(np.int64)
    pointers = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=pointers[1:])
    items = np.repeat(starts.astype(np.int64) - pointers[:-1], lengths)
    items += np.arange(len(items))
    return items, pointers


def entry_count(tables: Tables) -> int:
    """The number of entries that the model has in plain form."""
    if tables.patterns is None:
        return len(tables.probs)
    sizes = np.diff(tables.row_ptr[tables.state_ptr]).astype(np.int64)
    blocks = np.array_split(tables.patterns, 1 + len(tables.patterns) // 2**22)
    return sum(int(sizes[block].sum()) for block in blocks)


def entry_counts(tables: Tables, states: np.ndarray) -> tuple[int, int]:
    """The numbers of rows and of entries that these states have."""
    owners = (states if tables.patterns is None else tables.patterns[states]).astype(np.int64)
    first, last = tables.state_ptr[owners], tables.state_ptr[owners + 1]
    return int((last - first).sum()), int((tables.row_ptr[last] - tables.row_ptr[first]).sum())


def expanded_rows(tables: Tables) -> tuple[np.ndarray, np.ndarray | slice]:
    """The `state_ptr` of the plain form, and the index of the row that each of its rows is."""
    if tables.patterns is None:
        return tables.state_ptr, slice(None)
    counts = np.diff(tables.state_ptr)[tables.patterns]
    memory.require(40 * int(counts.sum()), "listing each state's actions")
    rows, state_ptr = ranges(tables.state_ptr[tables.patterns], counts)
    return state_ptr, rows


def paid_rewards(tables: Tables) -> np.ndarray:
    """The rewards of the plain form."""
    return _scaled(tables, *expanded_rows(tables))


def _scaled(tables: Tables, state_ptr: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    rewards = tables.rewards[rows]
    return rewards if tables.scales is None else rewards * tables.scales.repeat(np.diff(state_ptr))


def expanded(tables: Tables) -> tuple[Tables, np.ndarray | slice]:
    """The same model in plain form, and the index of the row that each new row came from."""
    if tables.patterns is None:
        return tables, slice(None)
    total = entry_count(tables)
    memory.require(50 * total, "expanding the model to plain CSR")
    state_ptr, rows = expanded_rows(tables)
    items, row_ptr = ranges(tables.row_ptr[rows], np.diff(tables.row_ptr)[rows])
    owners = np.repeat(np.arange(tables.n_states, dtype=np.uint32), np.diff(row_ptr[state_ptr]))
    pointer = pointer_type(total)
    plain = Tables(
        state_ptr.astype(pointer),
        row_ptr.astype(pointer),
        owners + tables.targets[items],
        tables.probs[items],
        _scaled(tables, state_ptr, rows),
    )
    return plain.frozen(), rows
