"""The model that every solver takes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastdp.errors import ModelError
from fastdp.kernels.build import mark_live
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import over_range
from fastdp.model.csr import CSR, MAX_STATES, checked_tables, vector
from fastdp.model.patterns import expanded, with_patterns


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A finite Markov decision process. Build one with a `from_...` method; it never changes.

    With `minimize=True` the rewards given are costs, and so are the values that solvers return.
    """

    # Solvers always maximise, so a model of costs stores their negatives. Transitions that end the
    # episode lead to one more terminal state, after the caller's `n_states`.
    _tables: Tables
    _actions: np.ndarray  # The caller's number for each row.
    n_states: int
    minimize: bool = False
    _live: np.ndarray = field(init=False)  # False for terminal states and free self-loops.

    def __post_init__(self) -> None:
        count = self._tables.n_states
        live = np.empty(count, bool)
        over_range(mark_live, (self._tables.frozen(), live), count, count)
        live.flags.writeable = self._actions.flags.writeable = False
        object.__setattr__(self, "_live", live)

    def __reduce__(self) -> tuple:
        return MDP, (self._tables, self._actions, self.n_states, self.minimize)

    def __repr__(self) -> str:
        return f"<MDP: {self.n_states:,} states, {self.n_actions:,} actions>"

    @classmethod
    def from_csr(
        cls,
        state_ptr: ArrayLike,
        row_ptr: ArrayLike,
        next_states: ArrayLike,
        probs: ArrayLike,
        rewards: ArrayLike,
        terminal: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        *,
        minimize: bool = False,
    ) -> "MDP":
        """Build a model from flat arrays, which are copied.

        State s owns rows `state_ptr[s]:state_ptr[s + 1]`, one for each action. Row a pays
        `rewards[a]` and owns entries `row_ptr[a]:row_ptr[a + 1]` of `next_states` and `probs`.
        `terminal` is a boolean mask or a list of states. `actions` gives each row's action
        number, by default its place within its state.
        """
        given = state_ptr, row_ptr, next_states, probs, rewards, terminal, actions
        tables, numbers = checked_tables(*given, -1.0 if minimize else 1.0)
        return cls(tables, numbers, tables.n_states, minimize)

    @classmethod
    def from_patterns(
        cls,
        patterns: ArrayLike,
        pattern_ptr: ArrayLike,
        row_ptr: ArrayLike,
        offsets: ArrayLike,
        probs: ArrayLike,
        rewards: ArrayLike,
        terminal: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        *,
        minimize: bool = False,
    ) -> "MDP":
        """Build a repetitive model, such as a grid or a queue, in three bytes a state.

        State s behaves as `patterns[s]`. The other arrays describe the patterns as `from_csr`'s
        describe states, except that an entry leads from s to `s + offsets[entry]`.
        """
        given = pattern_ptr, row_ptr, offsets, probs, rewards, terminal, actions
        any_offset = range(-MAX_STATES, MAX_STATES)
        shared, numbers = checked_tables(*given, -1.0 if minimize else 1.0, any_offset, "pattern")
        tables = with_patterns(shared, patterns)
        return cls(tables, numbers, tables.n_states, minimize)

    @cached_property
    def n_actions(self) -> int:
        """One more than the highest action number."""
        return int(self._actions.max(initial=-1)) + 1

    @property
    def terminal(self) -> np.ndarray:
        """A mask of the states marked terminal."""
        pointers, patterns = self._tables.state_ptr, self._tables.patterns
        empty = pointers[1:] == pointers[:-1]
        return (empty if patterns is None else empty[patterns])[: self.n_states]

    def to_csr(self) -> CSR:
        """The normalised model as flat arrays, without unavailable actions or terminal rows.

        If any transition ends the episode, it leads to one more terminal state, numbered last.
        """
        plain, rows = expanded(self._tables)
        state_ptr = plain.state_ptr.astype(np.int64)
        return CSR(
            state_ptr,
            plain.row_ptr.astype(np.int64),
            plain.targets.astype(np.int32),
            plain.probs.copy(),
            self._sign * plain.rewards,
            state_ptr[1:] == state_ptr[:-1],
            self._actions[rows].copy(),
        )

    @property
    def _sign(self) -> float:
        return -1.0 if self.minimize else 1.0

    def _inward(self, values: ArrayLike, name: str = "values") -> np.ndarray:
        """The caller's values as a new array that kernels can use, with terminal states at 0."""
        given = vector(name, values, np.float64, self.n_states)
        if (bad := np.isnan(given) | (self._sign * given == np.inf)).any():
            raise ModelError(f"{name} is {given[bad.argmax()]} at state {bad.argmax()}")
        inner = np.zeros(self._tables.n_states)
        np.multiply(given, self._sign, out=inner[: self.n_states], where=~self.terminal)
        return inner

    def _outward(self, values: np.ndarray) -> np.ndarray:
        """Kernels' values as the caller's. The two may share memory."""
        own = values[: self.n_states]
        return 0.0 - own if self.minimize else own
