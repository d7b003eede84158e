"""A model as the note and vectors of an archive, and back. No file can get a bad index through."""

import json
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.stored import first_unsound
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import default_threads, over_range
from fastdp.model.names import Names
from fastdp.model.patterns import check_patterns
from fastdp.model.rows import MAX_STATES


class Stored(NamedTuple):
    """The fields of an `MDP`, in its order."""

    tables: Tables
    actions: np.ndarray
    n_states: int
    minimize: bool
    names: Names


def packed(model: Stored) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    vectors = {name: item for name, item in model.tables._asdict().items() if item is not None}
    vectors["actions"] = model.actions
    for key, names in ("state_names", model.names.states), ("action_names", model.names.actions):
        if names is not None:
            text = json.dumps(names, default=_plain, separators=(",", ":"))
            vectors[key] = np.frombuffer(text.encode(), np.uint8)
    return {"n_states": int(model.n_states), "minimize": bool(model.minimize)}, vectors


def unpacked(note: Mapping[str, Any], vectors: Mapping[str, np.ndarray]) -> Stored:
    """The model in an archive, fully checked."""
    tables, actions, *_ = model = unchecked(note, vectors)
    check_states(tables, actions, 0, len(tables.state_ptr) - 1)
    if tables.patterns is not None:
        check_patterns(tables, tables.patterns)
    return model


def unchecked(note: Mapping[str, Any], vectors: Mapping[str, np.ndarray]) -> Stored:
    """The model in an archive, with its states still to be checked; see `unchecked_tables`."""
    tables, actions = unchecked_tables(vectors)
    n_states, count = note["n_states"], tables.n_states
    last = count - 1 if tables.patterns is None else int(tables.patterns[-1])
    ends = count > 1 and not np.diff(tables.state_ptr[last : last + 2]).any()
    if type(n_states) is not int or n_states not in (count, count - int(ends)):
        raise ModelError(f"it claims {n_states} states, but holds {count}")
    names = Names(_names(vectors.get("state_names")), _names(vectors.get("action_names")))
    if names.states is not None and len(names.states) != n_states:
        raise ModelError("its states and their names do not match")
    if names.actions is not None and len(names.actions) <= actions.max(initial=-1):
        raise ModelError("its actions and their names do not match")
    return Stored(tables, actions, n_states, bool(note["minimize"]), names)


def unchecked_tables(vectors: Mapping[str, np.ndarray]) -> tuple[Tables, np.ndarray]:
    """Tables and action numbers of the right types and sizes, with their contents still unread.

    No kernel may read a state until `check_states` has passed it.
    """
    tables = Tables._make(
        [*(vectors[name] for name in Tables._fields[:5]), vectors.get("patterns")]
    )
    actions, n_rows, n_entries = vectors["actions"], len(tables.rewards), len(tables.probs)
    pointer = np.uint64 if tables.row_ptr.dtype == np.uint64 else pointer_type(n_entries)
    types = [pointer, pointer, np.uint32, np.float64, np.float64, np.int32]
    if not (
        [array.dtype for array in (*tables[:5], actions)] == types
        and (tables.patterns is None or tables.patterns.dtype in (np.uint16, np.uint32))
        and (len(tables.row_ptr) - 1, len(actions)) == (n_rows, n_rows)
        and len(tables.targets) == n_entries
        and len(tables.state_ptr) > 1
        and 0 < tables.n_states <= MAX_STATES
        and tables.state_ptr[[0, -1]].tolist() == [0, n_rows]
        and tables.row_ptr[[0, -1]].tolist() == [0, n_entries]
    ):
        raise ModelError("its arrays do not fit together")
    return tables, actions


def check_states(tables: Tables, actions: np.ndarray, start: int, stop: int) -> None:
    """Check the rows of states `start:stop`, or in shared form of those patterns."""
    plain, count = tables.patterns is None, len(tables.state_ptr) - 1
    limit = tables.n_states if plain else 2**32  # Offsets are checked with the patterns.
    block = tables._replace(state_ptr=tables.state_ptr[start : stop + 1], patterns=None)
    size = len(block.state_ptr) - 1
    work = len(tables.probs) * size // count
    for found in over_range(first_unsound, (block, actions, limit), size, work, default_threads()):
        if found >= 0:
            raise ModelError(f"{'state' if plain else 'pattern'} {start + found} is damaged")


def _plain(name: object) -> object:
    """A name for which JSON has no type of its own."""
    if isinstance(name, np.bool_ | np.integer | np.float32 | np.float16):
        return name.item()
    if isinstance(name, frozenset):
        return {"frozenset": list(name)}
    if isinstance(name, bytes):
        return {"bytes": name.hex()}
    raise ModelError(
        f"cannot save the name {name!r}: a saved name is None, a number, a string, bytes, or a "
        "tuple or frozenset of those. `pickle` keeps any name"
    )


def _hashable(item: Any) -> Hashable:
    if type(item) is list:
        return tuple([_hashable(part) if type(part) in (list, dict) else part for part in item])
    if "bytes" in item:
        return bytes.fromhex(item["bytes"])
    return frozenset(_hashable(list(item["frozenset"])))  # type: ignore[call-overload]


def _names(text: np.ndarray | None) -> tuple[Hashable, ...] | None:
    if text is None:
        return None
    names = _hashable(json.loads(text.tobytes()))
    if not isinstance(names, tuple) or len(set(names)) != len(names):
        raise ModelError("its names are not all different")
    return names
