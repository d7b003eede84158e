"""A model as the note and vectors of an archive, and back. No file can get a bad index through."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.stored import first_unsound
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import default_threads, over_range
from fastdp.model.annotations import Annotations, checked_discount, checked_name
from fastdp.model.csr import vector
from fastdp.model.names import Names
from fastdp.model.patterns import check_patterns, check_scales
from fastdp.model.rows import MAX_STATES, Rows, checked_tables

_NAME_LISTS = "state_names", "action_names"


class Stored(NamedTuple):
    """The fields of an `MDP`, in its order."""

    tables: Tables
    actions: np.ndarray
    n_states: int
    minimize: bool
    names: Names
    annotations: Annotations


def built(
    rows: Rows,
    minimize: bool,
    discount: float | None = None,
    initial_states: np.ndarray | None = None,
) -> Stored:
    """The model with these rows, once they are checked."""
    tables, numbers = checked_tables(rows, minimize)
    count, landings = tables.n_states, None
    if rows.landings is not None:
        named, _ = checked_tables(rows._replace(next_states=rows.landings), minimize)
        count -= 1
        landings = named.targets[tables.targets == count]
    extra = Annotations(landings=landings, discount=discount)
    if initial_states is not None:
        extra = replace(extra, initial_states=initial_states)
    return Stored(tables, numbers, count, bool(minimize), rows.names, extra)


def packed(model: Stored) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    vectors = {name: item for name, item in model.tables._asdict().items() if item is not None}
    vectors["actions"] = model.actions
    note, extra = description(model), model.annotations
    for key in _NAME_LISTS:
        if key in note:
            vectors[key] = np.frombuffer(note.pop(key).encode(), np.uint8)
    for kind, named in ("label", extra.labels), ("reward", extra.rewards):
        note[f"{kind}_names"] = list(named)
        vectors |= {f"{kind}_{number}": array for number, array in enumerate(named.values())}
    if len(extra.initial_states):
        vectors["initial_states"] = extra.initial_states
    if extra.landings is not None:
        vectors["landings"] = extra.landings
    return note | {"reward": extra.chosen, "undecided": extra.undecided}, vectors


def description(model: Stored) -> dict[str, Any]:
    """A model's size, direction, discount and names, as JSON can hold them."""
    note: dict[str, Any] = {"n_states": int(model.n_states), "minimize": bool(model.minimize)}
    if model.annotations.discount is not None:
        note["discount"] = model.annotations.discount
    for key, names in zip(_NAME_LISTS, (model.names.states, model.names.actions), strict=True):
        if names is not None:
            note[key] = json.dumps(names, default=_plain, separators=(",", ":"))
    return note


def unpacked(note: Mapping[str, Any], vectors: Mapping[str, np.ndarray]) -> Stored:
    """The model in an archive, fully checked."""
    tables, actions, *_ = model = unchecked(note, vectors)
    check_states(tables, actions, 0, len(tables.state_ptr) - 1)
    if tables.patterns is not None:
        check_patterns(tables, tables.patterns)
        check_scales(tables)
    _check_annotations(model.annotations, model.n_states)
    if (landings := model.annotations.landings) is not None:
        endings = np.count_nonzero(tables.targets == model.n_states)
        if len(landings) != endings or landings.max(initial=0) > model.n_states:
            raise ModelError("its ends of episodes are damaged")
    return model


def unchecked(note: Mapping[str, Any], vectors: Mapping[str, np.ndarray]) -> Stored:
    """The model in an archive, with its states still to be checked; see `unchecked_tables`."""
    texts = {key: vectors[key].tobytes() for key in _NAME_LISTS if key in vectors}
    model = described(*unchecked_tables(vectors), {**note, **texts})
    return model._replace(annotations=_annotations(note, vectors, model))


def described(tables: Tables, actions: np.ndarray, note: Mapping[str, Any]) -> Stored:
    """The model with these rows and this `description`, if the two agree."""
    n_states, count = note["n_states"], tables.n_states
    last = count - 1 if tables.patterns is None else int(tables.patterns[-1])
    ends = count > 1 and not np.diff(tables.state_ptr[last : last + 2]).any()
    if type(n_states) is not int or n_states not in (count, count - int(ends)):
        raise ModelError(f"it claims {n_states} states, but holds {count}")
    names = Names(*(_names(note.get(key)) for key in _NAME_LISTS))
    if names.states is not None and len(names.states) != n_states:
        raise ModelError("its states and their names do not match")
    if names.actions is not None and len(names.actions) <= actions.max(initial=-1):
        raise ModelError("its actions and their names do not match")
    extra = Annotations(discount=checked_discount(note["discount"]) if "discount" in note else None)
    return Stored(tables, actions, n_states, bool(note["minimize"]), names, extra)


def unchecked_tables(vectors: Mapping[str, np.ndarray]) -> tuple[Tables, np.ndarray]:
    """Tables and action numbers of the right types and sizes, with their contents still unread.

    No kernel may read a state until `check_states` has passed it.
    """
    tables = Tables._make(
        [*(vectors[name] for name in Tables._fields[:5]), *map(vectors.get, Tables._fields[5:])]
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
    if (scales := tables.scales) is not None and (
        tables.patterns is None or (scales.dtype, len(scales)) != (np.float64, tables.n_states)
    ):
        raise ModelError("its scales are not one float64 for each state of a model with patterns")
    return tables, actions


def check_states(tables: Tables, actions: np.ndarray, start: int, stop: int) -> None:
    """Check the rows of states `start:stop`, or in shared form of those patterns."""
    plain, count = tables.patterns is None, len(tables.state_ptr) - 1
    limit = tables.n_states if plain else 2**32  # Offsets are checked with the patterns.
    block = Tables(tables.state_ptr[start : stop + 1], *tables[1:5])
    size = len(block.state_ptr) - 1
    work = len(tables.probs) * size // count
    for found in over_range(first_unsound, (block, actions, limit), size, work, default_threads()):
        if found >= 0:
            raise ModelError(f"{'state' if plain else 'pattern'} {start + found} is damaged")


def _annotations(
    note: Mapping[str, Any], vectors: Mapping[str, np.ndarray], model: Stored
) -> Annotations:
    def named(kind: str, dtype: type, length: int) -> dict[str, np.ndarray]:
        found = {}
        for number, name in enumerate(note.get(f"{kind}_names", ())):
            array = vectors[f"{kind}_{number}"]
            found[checked_name(name)] = vector(f"{kind} {name!r}", array, dtype, length)
        return found

    return Annotations(
        named("label", np.bool_, model.n_states),
        vector("initial_states", vectors.get("initial_states", ()), np.int64),
        named("reward", np.float64, len(model.actions)),
        note.get("reward"),
        bool(note.get("undecided")),
        vector("landings", vectors["landings"], np.uint32) if "landings" in vectors else None,
        model.annotations.discount,
    )


def _check_annotations(extra: Annotations, n_states: int) -> None:
    if not (
        all(mask.view(np.uint8).max() <= 1 for mask in extra.labels.values())
        and ((extra.initial_states >= 0) & (extra.initial_states < n_states)).all()
        and all(np.isfinite(rewards).all() for rewards in extra.rewards.values())
        and extra.chosen in (None, *extra.rewards)
    ):
        raise ModelError("its labels, initial states or named rewards are damaged")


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


def _names(text: str | bytes | None) -> tuple[Hashable, ...] | None:
    if text is None:
        return None
    names = _hashable(json.loads(text))
    if not isinstance(names, tuple) or len(set(names)) != len(names):
        raise ModelError("its names are not all different")
    return names
