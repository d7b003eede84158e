"""From the caller's CSR arrays to checked tables. Every constructor ends here."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels import build
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.kernels.threads import pieces

MAX_STATES = 2**31 - 2


class CSR(NamedTuple):
    """A model as flat arrays, in the order that `MDP.from_csr` takes them."""

    state_ptr: np.ndarray
    row_ptr: np.ndarray
    next_states: np.ndarray
    probs: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    actions: np.ndarray


def vector(name: str, data: ArrayLike, dtype: type, length: int | None = None) -> np.ndarray:
    """A read-only, contiguous, one-dimensional view of `data` as `dtype`."""
    whole = np.issubdtype(dtype, np.integer)
    try:
        array = np.asarray(data)
        if array.dtype == object and not whole:
            array = array.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{name} is not an array of numbers: {error}") from None
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "one dimension" if length is None else f"shape ({length},)"
        raise ModelError(f"{name} has shape {array.shape}; it must have {wanted}")
    if array.size and array.dtype.kind not in ("iu" if whole else "biuf"):
        wanted = "integers" if whole else "real numbers"
        raise ModelError(f"{name} must hold {wanted}, not {array.dtype}")
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def terminal_mask(terminal: ArrayLike | None, n_states: int) -> np.ndarray:
    """Read `terminal` as a mask if it is boolean, or else as a list of states."""
    if isinstance(terminal, set | frozenset):
        terminal = sorted(terminal)
    if np.asarray(terminal).dtype == bool:
        return vector("terminal", np.asarray(terminal), np.bool_, n_states)
    states = vector("terminal", np.atleast_1d([] if terminal is None else terminal), np.int64)
    if (outside := states[(states < 0) | (states >= n_states)]).size:
        raise ModelError(f"terminal names state {outside[0]}, but states are 0 to {n_states - 1}")
    if len(states) == n_states and n_states > 1 and states.max() <= 1:
        raise ModelError(
            "terminal holds a 0 or 1 for every state, which could be a mask or a list of states; "
            "give a mask as booleans"
        )
    mask = np.zeros(n_states, bool)
    mask[states] = True
    return vector("terminal", mask, np.bool_)


def _pointers(name: str, data: ArrayLike, item: str, total: int) -> np.ndarray:
    pointers = vector(name, data, np.int64)
    if not len(pointers) or pointers[0] != 0 or pointers[-1] != total:
        raise ModelError(f"{name} must start at 0 and end at the number of {item}, {total}")
    if (falls := pointers[1:] < pointers[:-1]).any():
        raise ModelError(f"{name} decreases after position {falls.argmax()}")
    return pointers


def checked_tables(
    state_ptr: ArrayLike,
    row_ptr: ArrayLike,
    next_states: ArrayLike,
    probs: ArrayLike,
    rewards: ArrayLike,
    terminal: ArrayLike | None,
    actions: ArrayLike | None,
    sign: float,
    target_range: range | None = None,
    owner: str = "state",
) -> tuple[Tables, np.ndarray]:
    """Check and copy the arrays. Returns the tables, and the action number of each of their rows.

    Next states must lie in `target_range`, by default the states. Errors call a state `owner`.
    """
    probs, rewards = vector("probs", probs, np.float64), vector("rewards", rewards, np.float64)
    narrow = getattr(next_states, "dtype", None) == np.int32
    next_states = vector("next_states", next_states, np.int32 if narrow else np.int64, len(probs))
    state_ptr = _pointers("state_ptr", state_ptr, "rewards", len(rewards))
    row_ptr = _pointers("row_ptr", row_ptr, "probs", len(probs))
    n_states, n_rows, n_entries = len(state_ptr) - 1, len(rewards), len(probs)
    if len(row_ptr) != n_rows + 1:
        raise ModelError(f"row_ptr describes {len(row_ptr) - 1} rows, but rewards has {n_rows}")
    if not 0 < n_states <= MAX_STATES:
        raise ModelError(f"a model must have 1 to {MAX_STATES:,} states, not {n_states:,}")
    labels = None if actions is None else _action_numbers(actions, state_ptr, owner)
    given = state_ptr, row_ptr, next_states, probs, rewards, terminal_mask(terminal, n_states)
    allowed = target_range or range(n_states)

    memory.require(12 * n_entries + 20 * n_rows + 9 * n_states, "the model")
    pointer = pointer_type(max(n_entries, n_rows))
    out = Tables(
        np.zeros(n_states + 1, pointer),
        np.zeros(n_rows + 1, pointer),
        np.empty(n_entries, np.uint32),
        np.empty(n_entries),
        np.empty(n_rows),
    )
    places = np.empty(n_rows, np.int32)
    for start, stop in pieces(n_states, n_entries):
        fault, state, row, entry = build.copy_checked(
            *given, sign, allowed.start, allowed.stop, out, places, start, stop
        )
        if fault == build.NO_ACTION:
            raise ModelError(f"{owner} {state} has no available action and is not marked terminal")
        if fault != build.FINE:
            action = row - state_ptr[state] if labels is None else labels[row]
            cause = _cause(fault, row, entry, allowed, *given[1:5])
            raise ModelError(f"{owner} {state}, action {action}: {cause}")

    rows = int(out.state_ptr[-1])
    kept = int(out.row_ptr[rows])
    places = places[:rows]
    if labels is not None:
        places = labels[places + np.repeat(state_ptr[:-1], np.diff(out.state_ptr).astype(int))]
    trimmed = out.row_ptr[: rows + 1], out.targets[:kept], out.probs[:kept], out.rewards[:rows]
    return Tables(out.state_ptr, *trimmed).frozen(), places


def _action_numbers(actions: ArrayLike, state_ptr: np.ndarray, owner: str) -> np.ndarray:
    numbers = vector("actions", actions, np.int64, int(state_ptr[-1]))
    out_of_order = np.zeros(len(numbers) + 1, bool)
    out_of_order[1:-1] = numbers[1:] <= numbers[:-1]
    out_of_order[state_ptr] = False
    if (bad := out_of_order[:-1] | (numbers < 0) | (numbers >= 2**31 - 1)).any():
        row = bad.argmax()
        raise ModelError(
            f"{owner} {np.searchsorted(state_ptr, row, 'right') - 1}, action {numbers[row]}: "
            f"a {owner}'s action numbers must rise, without repeats, and lie in 0 to {2**31 - 2}"
        )
    return numbers.astype(np.int32)


def _cause(
    fault: int,
    row: int,
    entry: int,
    allowed: range,
    row_ptr: np.ndarray,
    next_states: np.ndarray,
    probs: np.ndarray,
    rewards: np.ndarray,
) -> str:
    if fault == build.BAD_PROBABILITY:
        return f"the probability of next state {next_states[entry]} is {probs[entry]}"
    if fault == build.BAD_TARGET:
        return f"next state {next_states[entry]} is outside {allowed.start} to {allowed.stop - 1}"
    if fault == build.BAD_SUM:
        total = sum(probs[row_ptr[row] : row_ptr[row + 1]].tolist())
        return f"the probabilities sum to {total:.9g}, not 1"
    return f"the reward is {rewards[row]}"
