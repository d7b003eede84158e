"""From unchecked rows to a model's own tables. Every constructor ends here, with one copy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels import build
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import over_range, pieces
from fastdp.model.names import NO_NAMES, Names

MAX_STATES = 2**31 - 2
ANY_OFFSET = range(-MAX_STATES, MAX_STATES)
_WORTH_COUNTING = 2**26  # Dense entries. Below this, reserving room for the zeros costs less.


class Rows(NamedTuple):
    """A model whose arrays fit together, but whose numbers are not yet checked.

    Row a owns entries `starts[a]:stops[a]`, so the entries can stay where the caller has them.
    """

    state_ptr: np.ndarray  # int64
    starts: np.ndarray  # int64
    stops: np.ndarray  # int64
    next_states: np.ndarray | None  # None where each row lists every state in turn
    probs: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    actions: np.ndarray | None = None  # int32; by default a row's place within its state
    names: Names = NO_NAMES
    # If the last state only stands for the end of an episode: the next states as they were named.
    landings: np.ndarray | None = None
    # For entries spread over several arrays: given a block of states, sets their rows' `starts`
    # and `stops` and returns the `next_states` and `probs` that those refer to.
    gather: Callable[[int, int], tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def n_actions(self) -> int:
        if self.actions is None:
            return int(np.diff(self.state_ptr).max(initial=0))
        return int(self.actions.max(initial=-1)) + 1

    def named(self, names: Names) -> Rows:
        """These rows with the caller's names, which may include actions that no state has."""
        if names == NO_NAMES:
            return self
        return self._replace(names=names.fitting(len(self.terminal), self.n_actions, True))


def checked_tables(
    rows: Rows, minimize: bool, target_range: range | None = None, owner: str = "state"
) -> tuple[Tables, np.ndarray]:
    """Check and copy the rows. Returns the tables, and the action number of each of their rows.

    Next states must lie in `target_range`, by default the states. Errors call a state `owner`.
    """
    n_states, n_rows = len(rows.state_ptr) - 1, len(rows.rewards)
    n_entries = int(rows.stops.sum() - rows.starts.sum()) if rows.gather else len(rows.probs)
    blocks = pieces(n_states, n_entries)
    if not 0 < n_states <= MAX_STATES:
        raise ModelError(f"a model must have 1 to {MAX_STATES:,} states, not {n_states:,}")
    if rows.next_states is None and n_entries > _WORTH_COUNTING:
        n_entries = int(np.count_nonzero(rows.probs))
    memory.require(12 * n_entries + 20 * n_rows + 9 * n_states, "the model")
    pointer = pointer_type(max(n_entries, n_rows))
    out = Tables(
        np.zeros(n_states + 1, pointer),
        np.zeros(n_rows + 1, pointer),
        np.empty(n_entries + 1, np.uint32),
        np.empty(n_entries + 1),
        np.empty(n_rows),
    )
    actions = np.empty(n_rows, np.int32)
    labels = np.empty(0, np.int32) if rows.actions is None else rows.actions
    sign, allowed = -1.0 if minimize else 1.0, target_range or range(n_states)
    for start, stop in blocks:
        if rows.gather:
            next_states, probs = rows.gather(start, stop)
            rows = rows._replace(next_states=next_states, probs=probs)
        given = map(_read_only, (*rows[:7], labels))
        fault, state, row, entry = build.copy_checked(
            *given, sign, allowed.start, allowed.stop, out, actions, start, stop
        )
        if fault != build.FINE:
            place = f"{owner} {rows.names.state(state)}"
            if fault == build.NO_ACTION:
                raise ModelError(f"{place} has no available action and is not marked terminal")
            action = rows.names.action(labels[row] if len(labels) else row - rows.state_ptr[state])
            cause = _cause(rows, fault, row, entry, allowed)
            raise ModelError(f"{place}, action {action}: {cause}")

    n_rows = int(out.state_ptr[-1])
    n_entries = int(out.row_ptr[n_rows])
    sizes = n_rows + 1, n_entries, n_entries, n_rows, n_rows
    for array, size in zip((*out[1:5], actions), sizes, strict=True):
        array.resize(size, refcheck=False)  # Unlike a slice, this gives the spare room back.
    return out.frozen(), actions


def live_states(tables: Tables, threads: int = 1, paid: bool = True) -> np.ndarray:
    """A read-only mask of the states that are not terminal, and do more than stay for 0.

    Unless `paid`, all rewards count as 0.
    """
    count, shared = tables.n_states, tables.patterns is not None
    live, known = np.empty(count, bool), np.full(shared * (len(tables.state_ptr) - 1), -1, np.int8)
    over_range(
        build.mark_live,
        (tables, paid, known, live),
        count,
        count // 4 if shared else 4 * count,
        threads,
    )
    live.flags.writeable = False
    return live


def _read_only(array: np.ndarray | None) -> np.ndarray | None:
    """Numba would compile the kernel again for each mix of writable and read-only arrays."""
    if array is not None and array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def _cause(rows: Rows, fault: int, row: int, entry: int, allowed: range) -> str:
    if fault == build.BAD_SUM:
        total = sum(rows.probs[rows.starts[row] : rows.stops[row]].tolist())
        return f"the probabilities sum to {total:.9g}, not 1"
    if fault == build.BAD_REWARD:
        return f"the reward is {rows.rewards[row]}"
    target = entry - rows.starts[row] if rows.next_states is None else rows.next_states[entry]
    if fault == build.BAD_TARGET:
        return f"next state {target} is outside {allowed.start} to {allowed.stop - 1}"
    ends = rows.landings is not None and target == allowed.stop - 1
    outcome = "ending the episode" if ends else f"next state {rows.names.state(target)}"
    return f"the probability of {outcome} is {rows.probs[entry]}"
