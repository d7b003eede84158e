"""Models that read the caller's dense array where it lies, since a copy costs many backups."""

from functools import cached_property
from typing import Any

import numpy as np

from fastdp import MDP, tuning
from fastdp.kernels.build import SUM_TOLERANCE
from fastdp.kernels.dense import Dense
from fastdp.kernels.tables import Tables
from fastdp.model.annotations import Annotations
from fastdp.model.dense import as_tables, over_matrix
from fastdp.model.names import NO_NAMES

_THIN = 0.1  # With fewer nonzeros than this share, sparse sweeps win.
_SAMPLED_ROWS = 32


def is_thin(array: np.ndarray) -> bool:
    """Whether an array of transitions is large and, by a sample of its rows, mostly zeros."""
    if array.size < tuning.FEWEST_DENSE:
        return False
    rows = np.arange(_SAMPLED_ROWS) * (array.size // array.shape[-1] - 1) // (_SAMPLED_ROWS - 1)
    sample = array[np.unravel_index(rows, array.shape[:-1])]
    return bool(np.count_nonzero(sample) < _THIN * sample.size)


def is_full(array: Any) -> bool:
    """Whether these transitions are better borrowed than copied."""
    is_large = type(array) is np.ndarray and array.size >= tuning.FEWEST_DENSE
    return is_large and array.dtype == float and not is_thin(array)


class Borrowed(MDP):
    """It holds only while the array is unchanged, and for finite values.

    As in the other tools, a state that only loops to itself for 0 is swept like any other.
    So at γ = 1 it serves only for a finite horizon.
    """

    _form: Dense

    def __init__(self, form: Dense, actions: np.ndarray) -> None:
        live = np.ones(len(form.state_ptr) - 1, bool)
        live.flags.writeable = actions.flags.writeable = False
        own = {"_form": form.frozen(), "_actions": actions, "n_states": len(live), "_live": live}
        vars(self).update(own, _names=NO_NAMES, _annotations=Annotations())

    def __reduce__(self) -> tuple:
        return Borrowed, (self._form, self._actions)

    @classmethod
    def of(
        cls,
        array: np.ndarray,
        lines: np.ndarray,
        pairs: tuple,
        rewards: np.ndarray,
        sum_tolerance: float = SUM_TOLERANCE,
    ) -> Borrowed | None:
        """Each of the `pairs` of states and actions, which are sorted, moves by one of the `lines`
        of `array`. None unless all is plainly valid: `MDP`'s constructors say what is wrong."""
        counts = np.bincount(pairs[0], minlength=array.shape[-1])
        if len(counts) > array.shape[-1] or not (counts.all() and abs(rewards).max() < 1e280):
            return None
        given = lines, np.append(0, counts.cumsum()), rewards.astype(float)
        form = over_matrix(np.require(array, requirements=["C", "A"]), *given)
        valid = abs(form.sums - 1).max() <= sum_tolerance
        return cls(form, pairs[1].astype(np.int32)) if valid else None

    @cached_property
    def _tables(self) -> Tables:  # type: ignore[override]
        return as_tables(self._form)

    def pinned(self, values: np.ndarray) -> np.ndarray:
        """`values`, with 0 at the states that only loop to themselves for 0."""
        form, state_ptr = self._form, self._form.state_ptr.astype(int)
        if form.rewards.all():
            return values
        owners = np.repeat(np.arange(self.n_states, dtype=np.uint64), np.diff(state_ptr))
        rests = (form.probs[form.starts + owners] == form.sums) & (form.rewards == 0)
        return np.where(np.logical_and.reduceat(rests, state_ptr[:-1]), 0.0, values)
