"""The model that every solver takes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastdp import archive
from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.kernels.dense import Form
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import default_threads
from fastdp.model import (
    arrays,
    endings,
    formats,
    function,
    gymnasium,
    pairs,
    storage,
    transitions,
    umb,
    unpaid,
)
from fastdp.model.action_table import ActionTable, Pairs, entries_at, is_wide
from fastdp.model.annotations import (
    Annotations,
    check_rewards,
    checked_discount,
    checked_name,
    row_rewards,
)
from fastdp.model.csr import CSR, csr_rows, numbers, terminal_mask, vector
from fastdp.model.dense import quickest_form
from fastdp.model.matrices import is_sparse
from fastdp.model.names import Names
from fastdp.model.patterns import expanded, expanded_rows, with_patterns
from fastdp.model.rows import ANY_OFFSET, Rows, checked_tables, live_states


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
    _names: Names = field(default_factory=Names)
    _annotations: Annotations = field(default_factory=Annotations)
    _live: np.ndarray = field(init=False)  # False for terminal states and free self-loops.
    _form: Form = field(init=False)  # The tables as backups read them fastest.

    def __post_init__(self) -> None:
        self._actions.flags.writeable = False
        object.__setattr__(self, "_live", live_states(self._tables.frozen(), default_threads()))
        object.__setattr__(self, "_form", quickest_form(self._tables))

    def __reduce__(self) -> tuple:
        return MDP, tuple(self._stored)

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
        terminal: Any = None,
        actions: ArrayLike | None = None,
        *,
        minimize: bool = False,
        terminal_rewards: bool | None = None,
        state_names: Iterable[Hashable] | None = None,
        action_names: Iterable[Hashable] | None = None,
    ) -> MDP:
        """Build a model from flat arrays, which are copied.

        State s owns rows `state_ptr[s]:state_ptr[s + 1]`, one for each action. Row a pays
        `rewards[a]` and owns entries `row_ptr[a]:row_ptr[a + 1]` of `next_states` and `probs`.
        `terminal` is a boolean mask or a list of states. `actions` gives each row's action
        number, by default its place within its state. The other options are as for `from_arrays`.
        """
        given = state_ptr, row_ptr, next_states, probs, rewards, terminal, actions
        rows = csr_rows(*given, names=Names.given(state_names, action_names))
        return cls(*unpaid.built_in_full(rows, minimize, terminal_rewards))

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
        scales: ArrayLike | None = None,
        minimize: bool = False,
        terminal_rewards: bool | None = None,
        state_names: Iterable[Hashable] | None = None,
        action_names: Iterable[Hashable] | None = None,
    ) -> MDP:
        """Build a repetitive model, such as a grid or a queue, in three bytes a state.

        State s behaves as `patterns[s]`. The other arrays describe the patterns as `from_csr`'s
        describe states, except that an entry leads from s to `s + offsets[entry]`.
        `scales[s]`, which must be finite and not negative, multiplies the rewards of state s.
        """
        if terminal_rewards:
            raise ModelError("patterns cannot pay terminal_rewards; MDP.from_csr can")
        names = Names.given(state_names, action_names)
        given = pattern_ptr, row_ptr, offsets, probs, rewards, terminal, actions
        rows = csr_rows(*given, "pattern", Names(actions=names.actions))
        shared, labels = checked_tables(rows, minimize, ANY_OFFSET, "pattern")
        unpaid.check_unpaid(rows, shared, labels, minimize, terminal_rewards, "pattern")
        tables = with_patterns(shared, patterns, scales)
        names = names.fitting(tables.n_states, rows.n_actions, more_actions=True)
        return cls(tables, labels, tables.n_states, bool(minimize), names)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        terminal: Any = None,
        *,
        layout: arrays.Layout = "action-first",
        minimize: bool = False,
        terminal_rewards: bool | None = None,
        state_names: Iterable[Hashable] | None = None,
        action_names: Iterable[Hashable] | None = None,
    ) -> MDP:
        """Build a model from a transition matrix for each action.

        `P` is an (A, S, S) array or A sparse matrices; with `layout="state-first"` it is an
        (S, A, S) array. `R` is (S,), (S, A), or shaped like `P` for a reward on each transition.
        An all-zero row or a reward of -inf marks an action as unavailable.

        `terminal` is a boolean mask, or a list of states by name or number. If such a state has a
        reward of its own, `terminal_rewards` must say whether it is paid, once, or ignored.
        """
        names = Names.given(state_names, action_names)
        rows = arrays.array_rows(P, R, terminal, layout, names, terminal_rewards)
        return cls(*unpaid.built_in_full(rows, minimize, terminal_rewards))

    @classmethod
    def from_pairs(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        P: Any,
        R: ArrayLike,
        terminal: Any = None,
        *,
        minimize: bool = False,
        terminal_rewards: bool | None = None,
        state_names: Iterable[Hashable] | None = None,
        action_names: Iterable[Hashable] | None = None,
    ) -> MDP:
        """Build a model from its available state-action pairs, in any order.

        Taking `actions[i]` in `states[i]` pays `R[i]` and moves by row i of `P`, a dense or
        sparse matrix with a column for each state. The other options are as for `from_arrays`.
        """
        names = Names.given(state_names, action_names)
        rows = pairs.pair_rows(states, actions, P, R, terminal, names)
        return cls(*unpaid.built_in_full(rows, minimize, terminal_rewards))

    @classmethod
    def from_gymnasium(cls, env_or_table: Any, *, minimize: bool = False) -> MDP:
        """Build a model from a Gymnasium environment, or from a table like its `P`.

        `P[state][action]` lists `(probability, next_state, reward, terminated)`. The model includes
        what an environment's wrappers do. One whose steps no such table describes is refused.
        """
        return cls._from_rows(gymnasium.environment_rows(env_or_table), minimize)

    @classmethod
    def from_function(
        cls,
        outcomes: function.Outcomes,
        starts: Iterable[Hashable],
        *,
        max_states: int = 1_000_000,
        minimize: bool = False,
    ) -> MDP:
        """Build a model of every state that can be reached from the list `starts`.

        `outcomes(state)` returns `{action: [(probability, next_state, reward), ...]}`, or `{}`
        for a terminal state. A fourth item, if true, ends the episode on that transition.
        States and actions are any hashable values.
        """
        return cls._from_rows(function.explored_rows(outcomes, starts, max_states), minimize)

    @classmethod
    def from_csv(
        cls,
        path: PathLike,
        *,
        minimize: bool = False,
        columns: Mapping[str, str | None] | None = None,
        terminal: Iterable[str | int] = (),
    ) -> MDP:
        """Read a table with the columns `state, action, next_state, probability, reward`.

        States and actions are names or numbers. A state with no row of its own is terminal.
        A `cost` column in place of `reward` implies `minimize`. `columns` gives the file's own
        titles, as in `{"state": "origin", "cost": "fuel"}`. `terminal` lists states that are meant
        to have no row, though their names are close to others'.
        """
        return cls(*transitions.read(path, columns, terminal, minimize))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        reward: str | None = None,
        minimize: bool | None = None,
        columns: Mapping[str, str | None] | None = None,
        terminal: Iterable[str | int] = (),
    ) -> MDP:
        """Open and check a model in any format that fastdp reads. The contents tell which it is.

        Those are what `save` writes, UMB, Cassandra's format, PRISM's and Storm's explicit files,
        DRN, and a CSV of transitions, with `columns` and `terminal` as for `from_csv`.

        `reward` and `minimize` are as for `with_reward`. By default they are what the file says;
        if it does not, its only reward is maximised. A large `.npz` is memory-mapped.
        """
        return cls(*formats.read(path, columns, terminal)).with_reward(reward, minimize=minimize)

    def save(self, path: PathLike) -> None:
        """Write the model to exactly this path: as UMB if it ends in `.umb`, or else as `.npz`.

        A failure leaves any old file whole.
        """
        if umb.has_suffix(path):
            umb.write(path, self._in_plain_form()._stored)
        else:
            archive.write(path, "model", *storage.packed(self._stored))

    def with_reward(self, name: str | None, *, minimize: bool | None = None) -> MDP:
        """The same model, paying the reward with this name. The transitions are not copied.

        `minimize` says whether the numbers are costs. None keeps the rewards, or the direction.
        """
        minimize = self.minimize if minimize is None else bool(minimize)
        extra, scales = self._annotations, self._tables.scales
        if name is not None:
            rewards, scales = -extra.reward(name) if minimize else extra.reward(name), None
            extra = replace(extra, chosen=name, undecided=False)
        elif minimize != self.minimize:
            rewards = -self._tables.rewards
        else:
            return self
        tables = self._tables._replace(rewards=rewards, scales=scales)
        return replace(self, _tables=tables, minimize=minimize, _annotations=extra)

    def annotated(
        self,
        *,
        labels: Mapping[str, Any] | None = None,
        initial_states: Any = None,
        rewards: Mapping[str, ArrayLike] | None = None,
        discount: float | None = None,
    ) -> MDP:
        """The same model with these initial states and discount, and these labels and rewards too.

        A set of states is a boolean mask, or a list of states as `index` takes them. A reward is
        (S,) or (S, A), and `with_reward` puts it to use.
        """
        mdp = self._in_plain_form() if rewards else self  # States that share rows may now differ.
        extra = mdp._annotations
        masks, paid, initial = dict(extra.labels), dict(extra.rewards), extra.initial_states
        for name, states in (labels or {}).items():
            masks[checked_name(name)] = mdp._mask(states, f"label {name!r}")
        for name, table in (rewards or {}).items():
            paid[checked_name(name)] = mdp._row_rewards(name, table)
        if initial_states is not None:
            initial = np.flatnonzero(mdp._mask(initial_states, "initial_states"))
        extra = replace(extra, labels=masks, initial_states=initial, rewards=paid)
        if discount is not None:
            extra = replace(extra, discount=checked_discount(discount))
        return replace(mdp, _annotations=extra).with_reward(extra.chosen)

    def _row_rewards(self, name: str, table: Any) -> np.ndarray:
        shape, pairs = (self.n_states, self.n_actions), self._pairs()
        table = self._names.aligned(table)
        if (isinstance(table, ActionTable) or is_sparse(table)) and table.shape == shape:
            rewards = entries_at(table, pairs).astype(np.float64)
            check_rewards(name, rewards, self._tables.state_ptr, self._names)
            return rewards
        rewards = row_rewards(name, table, self._tables, self._actions, shape, self._names)
        unpaid.check_filler(
            f"reward {name!r}", numbers(name, table), self.terminal, self._names.state
        )
        return rewards

    @classmethod
    def _from_rows(cls, rows: Rows, minimize: bool) -> MDP:
        return cls(*storage.built(rows, minimize))

    @property
    def state_names(self) -> Sequence[Hashable]:
        """What each state is called: its own number, unless the model was built with names."""
        return range(self.n_states) if self._names.states is None else self._names.states

    @property
    def action_names(self) -> Sequence[Hashable]:
        """What each action number stands for."""
        return range(self.n_actions) if self._names.actions is None else self._names.actions

    @property
    def labels(self) -> Mapping[str, np.ndarray]:
        """Named sets of states, each as a boolean mask."""
        return MappingProxyType(self._annotations.labels)

    @property
    def initial_states(self) -> np.ndarray:
        """The places, in arrays of values, of the states where the process may start."""
        return self._annotations.initial_states

    @property
    def discount(self) -> float | None:
        """The discount that the model's file states, if any, to pass to a solver as `gamma`."""
        return self._annotations.discount

    @property
    def reward_names(self) -> tuple[str, ...]:
        """The names that `with_reward` takes."""
        return tuple(self._annotations.rewards)

    def index(self, state: Hashable) -> int:
        """The place of the state with this name in arrays of values. Raises KeyError if none."""
        return self._names.state_number(state, self.n_states)

    def by_name(self, array: Any) -> dict[Hashable, Any]:
        """Values, a policy of places, or a (states, actions) table, as a dict by the states' names.

        A policy gives each action's name, and a table a dict of the available actions. Both leave
        out the terminal states. Wherever a policy is taken, so is such a dict.
        """
        table = array if isinstance(array, ActionTable) else numbers("the array", array)
        if table.shape not in ((self.n_states,), shape := (self.n_states, self.n_actions)):
            raise ModelError(f"the array has shape {table.shape}, not {shape[:1]} or {shape}")
        states, actions = self.state_names, self.action_names
        if table.ndim == 1 and table.dtype.kind not in "iu":
            return dict(zip(states, table.tolist(), strict=True))
        acting = np.flatnonzero(~self.terminal).tolist()
        if table.ndim == 2:
            pairs = self._pairs()
            own = ActionTable(pairs, entries_at(table, pairs), 0)
            return {states[s]: {actions[a]: entry for a, entry in own.row(s)} for s in acting}
        places = table.tolist()
        if not all(0 <= places[s] < len(actions) for s in acting):
            raise ModelError(f"a policy's places in action_names are 0 to {len(actions) - 1}")
        return {states[s]: actions[places[s]] for s in acting}

    @cached_property
    def n_actions(self) -> int:
        """One more than the highest action number."""
        return int(self._actions.max(initial=-1)) + 1

    @property
    def terminal(self) -> np.ndarray:
        """A mask of the states marked terminal."""
        pointers, patterns = self._form.state_ptr, self._form.patterns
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
            self._names.placed(self._actions[rows].copy()),
        )

    @property
    def _stored(self) -> storage.Stored:
        return storage.Stored(
            self._tables,
            self._actions,
            self.n_states,
            self.minimize,
            self._names,
            self._annotations,
        )

    def _in_plain_form(self) -> MDP:
        if self._tables.patterns is None:
            return self
        plain, rows = expanded(self._tables)
        rewards = {name: paid[rows] for name, paid in self._annotations.rewards.items()}
        extra = replace(self._annotations, rewards=rewards)
        return replace(self, _tables=plain, _actions=self._actions[rows], _annotations=extra)

    def _pairs(self) -> Pairs:
        state_ptr, rows = expanded_rows(self._tables)
        return Pairs(state_ptr, self._actions[rows], (self.n_states, self.n_actions))

    @cached_property
    def _is_wide(self) -> bool:
        return is_wide(self._tables, (self.n_states, self.n_actions))

    def _toward(self, goals: np.ndarray) -> Tables:
        """The tables in which an episode that ends in one of the states `goals` has reached it."""
        if self._tables.n_states == self.n_states:
            return self._tables
        return endings.landed(self._tables, self._annotations.landings, goals)

    def _require_rewards(self) -> None:
        """Refuse a question about rewards if the model has several, and none has been chosen."""
        self._annotations.require_rewards()

    def _mask(self, states: Any, name: str) -> np.ndarray:
        """A new mask, from a label's name, a mask, or one or more states as `index` takes them."""
        if isinstance(states, str) and (states in self.labels or not self._names.has(states)):
            return self._annotations.label(states).copy()
        named = isinstance(states, tuple | frozenset) and self._names.has(states)
        if named or isinstance(states, str | bytes) or not isinstance(states, Iterable):
            states = [states]
        if self._names.states is not None and getattr(states, "dtype", None) != np.bool_:
            states = self._names.mask(states, name)
        return terminal_mask(states, self.n_states, name).copy()

    @cached_property
    def _fingerprint(self) -> str:
        """Equal for models with the same tables, in any process. Names do not count."""
        arrays = [array for array in self._tables if array is not None]
        return archive.fingerprint([*arrays, self._actions, np.array([self.n_states, self._sign])])

    @property
    def _sign(self) -> float:
        return -1.0 if self.minimize else 1.0

    def _action_name(self, number: int | np.integer) -> Hashable:
        return None if number < 0 else self.action_names[int(number)]

    def _places(self, by_name: Mapping, name: str) -> dict[int, Any]:
        try:
            return {self.index(state): item for state, item in by_name.items()}
        except KeyError as error:
            raise ModelError(f"{name}: {error.args[0]}") from None

    def _by_place(self, values: ArrayLike | Mapping, name: str) -> np.ndarray:
        """A number for each state, from an array or a dict by name that may leave out zeros."""
        if isinstance(values, Mapping):
            given = self._places(values, name)
            values = [given.get(state, 0.0) for state in range(self.n_states)]
        return vector(name, self._names.aligned(values), np.float64, self.n_states)

    def _inward(self, values: ArrayLike | Mapping, name: str = "values") -> np.ndarray:
        """The caller's values as a new array that kernels can use, with terminal states at 0."""
        given = self._by_place(values, name)
        inner = np.zeros(len(self._live))
        own = np.multiply(given, self._sign, out=inner[: self.n_states])
        np.copyto(own, 0.0, where=self.terminal)
        if not own.max() < np.inf:
            state = (own < np.inf).argmin()
            raise ModelError(f"{name} is {given[state]} at state {self._names.state(state)}")
        return inner

    def _outward(self, values: np.ndarray) -> np.ndarray:
        """Kernels' values as the caller's. The two may share memory."""
        own = values[: self.n_states]
        return 0.0 - own if self.minimize else own
