"""A model with its discount, and the passes that every solver makes over it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastdp import tuning
from fastdp.kernels import bellman, greedy
from fastdp.kernels.dense import SPEED, Dense, Form
from fastdp.kernels.tables import Tables
from fastdp.kernels.threads import over_range
from fastdp.model.dense import as_tables, chain_within
from fastdp.solvers.core.action_elimination import ActionElimination
from fastdp.solvers.core.chains import ChainCopy
from fastdp.solvers.core.checkpoint import Checkpoint
from fastdp.solvers.core.monitor import Monitor

_NOTHING = np.empty(0)


class Change(NamedTuple):
    """What one sweep did: its lowest and highest change, and the largest magnitude of a value."""

    low: float = 0.0
    high: float = 0.0
    size: float = 0.0
    excess: float = 0.0  # The largest change that is more than the last digits of its own value.

    @property
    def largest(self) -> float:
        return max(self.high, -self.low)

    @classmethod
    def merge(cls, parts: list[tuple]) -> Change:
        if len(parts) == 1:
            return cls(*parts[0])
        lows, *others = zip(*parts, strict=True)
        return cls(min(lows), *map(max, others))


class Check(NamedTuple):
    """What one read-only pass proves about values V, over the live states."""

    high: float  # TV − V is at most this,
    low: float  # and at least this,
    chosen_low: float  # and under the chosen policy at least this.
    top: float  # The highest value.
    bottom: float
    noise: float  # The most that rounding adds to the first three.
    excess: float  # The largest residual that a state's own rounding, or half its push, leaves out.
    overshoot: float  # The largest ratio of a residual to that allowance.
    changed: int  # States whose choice changed.

    @property
    def size(self) -> float:
        return max(self.top, -self.bottom, 0.0)

    @property
    def residual(self) -> float:
        return max(self.high, -self.low, 0.0)

    @property
    def policy_residual(self) -> float:
        return max(self.high, -self.chosen_low, 0.0)

    @property
    def floor(self) -> float:
        """A residual this small may be all rounding."""
        return 4 * (bellman.EPSILON * self.size + self.noise)

    @property
    def near_floor(self) -> bool:
        """Whether a run that stops here has been stopped by rounding, rather than stalled."""
        return self.residual <= 64 * self.floor

    @classmethod
    def merge(cls, parts: list[tuple]) -> Check:
        if len(parts) == 1:
            return cls(*parts[0])
        folds: tuple[Callable[..., Any], ...] = max, min, min, max, min, max, max, max, sum
        columns = zip(*parts, strict=True)
        return cls(*(fold(column) for fold, column in zip(folds, columns, strict=True)))


class Push(NamedTuple):
    """A bonus, or with a `side` of -1 a fine, on every move from state s.

    It is `amounts[s]` + `ratio` · |V(s)|, and enough more to stand clear of rounding.
    """

    amounts: np.ndarray = _NOTHING
    ratio: float = 0.0
    side: float = 0.0


NO_PUSH = Push()


@dataclass(eq=False)
class Process:
    form: Form
    live: np.ndarray  # Read-only. The other states are exits, and keep their values.
    gamma: float
    threads: int
    monitor: Monitor
    checkpoint: Checkpoint | None = field(default=None, kw_only=True)  # Chains do not inherit it.
    push: Push = field(default=NO_PUSH, kw_only=True)  # Only `improve` heeds it.
    is_shared_out: ClassVar[bool] = False  # Among MPI ranks.

    def __post_init__(self) -> None:
        self.n_states = len(self.live)
        self.n_live = int(np.count_nonzero(self.live))
        self.has_exits = self.n_live < self.n_states
        self.work = self.n_states * int(self.form.row_ptr[-1]) // (len(self.form.state_ptr) - 1)
        if isinstance(self.form, Tables):
            self.tables = self.form

    @cached_property
    def tables(self) -> Tables:
        """For the passes that cannot read the dense form, which this may have to copy."""
        return as_tables(self.form)

    @cached_property
    def width(self) -> int:
        """The most entries in a row."""
        pointers = self.form.row_ptr
        return int((pointers[1:] - pointers[:-1]).max(initial=1))

    @cached_property
    def deterministic(self) -> bool:
        pointers, rows = self.form.row_ptr, len(self.form.rewards)
        if pointers[-1] == rows:  # This is quicker than `width`.
            return bool((pointers[1:] > pointers[:-1]).all())
        return int(pointers[-1]) < rows and self.width == 1

    @cached_property
    def is_chain(self) -> bool:
        """Whether state s has row s alone, which is empty for an exit."""
        tables = self.form
        return (
            tables.patterns is None
            and len(tables.rewards) == self.n_states
            and bool((np.diff(tables.state_ptr) == 1).all())
            and bool(((np.diff(tables.row_ptr) > 0) == self.live).all())
        )

    @property
    def is_borrowed(self) -> bool:
        """Whether the entries are those of a caller's matrix."""
        return isinstance(self.form, Dense) and not len(self.form.targets)

    @property
    def can_expand(self) -> bool:
        """Whether routes that take as much memory as the plain form are affordable."""
        return self.form.patterns is None or self.work <= tuning.MOST_EXPANDED

    @property
    def mean_actions(self) -> int:
        return len(self.form.rewards) // len(self.form.state_ptr)

    def largest(self, number: Any) -> Any:
        """The largest `number` that any MPI rank gives. Ranks share `refine` and `proper`, so a
        branch there on an array's contents must go through this, or they would part ways."""
        return number

    def total(self, number: Any) -> Any:
        """As `largest`, for the sum."""
        return number

    def over_states(self, kernel: Callable[..., Any], *args: Any, work: int | None = None) -> list:
        work = self.work if work is None else work
        return over_range(kernel, (self.tables, *args), self.n_states, work, self.threads)

    def over_form(self, kernel: Callable[..., Any], *args: Any, work: int | None = None) -> list:
        """As `over_states`, for a kernel that reads either form."""
        if isinstance(self.form, Tables):
            return self.over_states(kernel, *args, work=work)
        work = self.work // SPEED if work is None else work
        return over_range(kernel, (self.form, *args), self.n_states, work, self.threads)

    def sweep(
        self,
        source: np.ndarray,
        result: np.ndarray,
        order: np.ndarray | None = None,
        choice: np.ndarray | None = None,
    ) -> Change:
        """Back up every live state, in place if `source` is `result`. `choice` gets the rows."""
        gamma, work = self.gamma, self.work
        if isinstance(self.form, Dense):  # Zeros count for nothing at any discount.
            gamma, work = gamma if source is result or source.any() else 0.0, work // SPEED
        args = self.form, gamma, self.live, order, source, result, choice
        count = self.n_states if order is None else len(order)
        threads = 1 if source is result else self.threads
        parts = over_range(bellman.sweep, args, count, work, threads)
        self.monitor.backups += self.n_live
        return Change.merge(parts)

    def improve(
        self,
        values: np.ndarray,
        choice: np.ndarray,
        loyalty: float | None = None,
        residuals: np.ndarray | None = None,
        q_bounds: ActionElimination | None = None,
        stride: int = 1,
    ) -> Check:
        """Make `choice` greedy. With `loyalty`, a state keeps its row unless it loses by more."""
        bounds = q_bounds and q_bounds.bounds_at(values, stride)
        residuals = _NOTHING if residuals is None else residuals
        keep = -1.0 if loyalty is None else loyalty
        args = self.gamma, self.live, values, bounds, choice, keep, *self.push, residuals
        self.monitor.backups += self.n_live
        return Check.merge(self.over_form(greedy.improve, *args))

    def action_elimination(self) -> ActionElimination | None:
        """Something to pass to a series of `improve` calls, if skipping rows would pay."""
        rows = len(self.form.rewards)
        if self.form.patterns is None and rows > self.n_states and self.work > 20 * self.n_states:
            return ActionElimination(self.form.rewards, self.gamma, self.n_states, self.threads)
        return None

    def chain(self, choice: np.ndarray, copy: ChainCopy | None = None) -> Process:
        """The Markov chain of a policy: plain, with one row a state, empty for an exit."""
        if self.is_chain:
            return replace(self, checkpoint=None)
        given = self.live, self.gamma, self.threads, self.monitor
        if isinstance(self.form, Dense):
            return Process(chain_within(self.form, self.live, choice), *given, push=self.push)
        copy = copy or ChainCopy(self.tables, self.live, self.threads, choice)
        return Process(copy.of(choice), *given, push=self.push)

    def reusable_copy(self) -> ChainCopy | None:
        """Something to pass to a series of `chain` calls on plain tables, if patching pays."""
        copy = ChainCopy(self.tables, self.live, self.threads)
        return copy if copy.is_snug else None

    def paying(self, rewards: np.ndarray) -> Process:
        """The same process with other rewards, and no push."""
        form = self.form._replace(rewards=rewards.view(), scales=None).frozen()
        return replace(self, form=form, push=NO_PUSH)

    def among(self, live: np.ndarray) -> Process:
        """The same process with only these states acting."""
        live = live.view()
        live.flags.writeable = False
        return replace(self, live=live)

    def resumed_values(self) -> np.ndarray | None:
        if self.checkpoint is None:
            return None
        values = np.empty(self.n_states)
        return values if self.checkpoint.restore("values", values=values) else None

    def new_choice(self) -> np.ndarray:
        return np.zeros(self.n_states, np.int32)
