"""Levelling Th − h, whose least and greatest entries bound every state's gain (Odoni's bounds).

Value iteration does that one unit of time at a go, and never on a periodic chain. Here each step
is implicit, and as long as it needs to be: it solves Th − h − g = (h − previous h) / horizon,
which is a discounted problem. That has one solution whatever the chain's period or classes, and
Th − h tends to each state's own gain.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastdp import memory, tuning
from fastdp.errors import ModelError
from fastdp.kernels.bellman import EPSILON, enclose_rates
from fastdp.solvers.core.process import NO_PUSH, Process, Push
from fastdp.solvers.core.stopping import OVERFLOW, Tolerance
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.refine import refine
from fastdp.solvers.structure.end_components import end_components
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.pruning import RowGraph


class Levelling:
    """Relative values, their greedy choice, and `gains` that are within `radii` of the truth.

    `classes` labels sets of states that never leave their set, and that are to share one gain.
    Label 0 is for those that share the gain of the exits, which is 0.
    """

    def __init__(self, process: Process, classes: np.ndarray) -> None:
        memory.require(24 * len(process.tables.rewards) + 99 * process.n_states, "average reward")
        self.process, self._evaluator = process, Evaluator(process)
        self._classes, self._counts = classes, np.diff(process.tables.state_ptr).astype(np.int64)
        self._members = np.argsort(classes, kind="stable")
        self._starts = np.flatnonzero(np.diff(classes[self._members], prepend=-1))
        self.bias, self.choice = np.zeros(process.n_states), process.new_choice()
        # Once rounding is in the way, only the policy's recurrent states bound the gain from below,
        # and a bonus keeps the others clear of the upper bound.
        self._noisy = False
        self._prove()

    def _each_class(self, fold: np.ufunc, numbers: np.ndarray) -> np.ndarray:
        """For each class, `fold` over its states."""
        folded = np.zeros(self._classes.max() + 1, numbers.dtype)
        folded[self._classes[self._members[self._starts]]] = fold.reduceat(
            numbers[self._members], self._starts
        )
        return folded

    def _recurrent(self) -> np.ndarray:
        chain = self.process.chain(self.choice)
        labels = end_components(RowGraph(chain), Exits(chain).components, free=False)
        return (labels > 0) | ~chain.live

    def _prove(self) -> None:
        process, ranges = self.process, np.zeros((3, self.process.n_states))
        process.improve(self.bias, self.choice, 0.0)
        process.over_states(enclose_rates, process.live, self.bias, self.choice, ranges)
        if not np.isfinite(ranges).all():
            raise ModelError(OVERFLOW)
        counted = self._recurrent() if self._noisy else np.ones(process.n_states, bool)

        def each(fold: np.ufunc, numbers: np.ndarray, neutral: float = 0) -> np.ndarray:
            return self._each_class(fold, np.where(counted, numbers, neutral))

        lows, highs = each(np.minimum, ranges[0], np.inf), self._each_class(np.maximum, ranges[1])
        gains, self._means = lows / 2 + highs / 2, each(np.add, ranges[0] + ranges[2])
        self._means /= each(np.add, np.ones(process.n_states)).clip(1)
        self._anchors = each(np.maximum, -np.arange(process.n_states), -process.n_states)
        gains[0] = self._means[0] = 0.0
        self._radii = np.maximum(highs - gains, gains - lows) * (1 + 2 * EPSILON)
        noise = each(np.maximum, ranges[2] + EPSILON * np.abs(self.bias)) + EPSILON * np.abs(gains)
        self._at_floor = self._radii <= (100 if self._noisy else 8) * noise
        self.gains, self.radii, self._counted = (
            gains[self._classes],
            self._radii[self._classes],
            counted,
        )

    def _step(self, horizon: float, residual: float) -> None:
        process, gamma = self.process, 1 - 1 / horizon
        # Any g would do, but one near the gain keeps the values small, and so precise.
        rewards = process.tables.rewards - self._means[self._classes].repeat(self._counts)
        rewards = gamma * rewards + ((1 - gamma) * self.bias).repeat(self._counts)
        push = Push(np.zeros(process.n_states), 0.0, 1.0) if self._noisy else NO_PUSH
        discounted = replace(process.paying(rewards), gamma=gamma, push=push)
        check, enough = (
            discounted.improve(self.bias, self.choice, 0.0),
            Tolerance(residual=residual),
        )
        solving = partial(refine, Exits(discounted), self.bias, self.choice)
        if horizon == tuning.FIRST_HORIZON:
            check = solving(check, enough, self._evaluator, most=1)
        # Elimination costs the same at any horizon, so there is no point in finishing a short one.
        if horizon > tuning.FIRST_HORIZON or not self._evaluator.is_exact:
            solving(check, enough, self._evaluator)
        self.bias -= self.bias[-self._anchors[self._classes]] * (self._classes > 0)
        self._prove()

    def setbacks(self, tol: float) -> Iterator[None]:
        """Level until within `tol`, or at an end, pausing after each step that gains little."""
        small, idle = self.process.n_states <= tuning.DENSE_STATES, 0
        horizon = tuning.FIRST_HORIZON * (tuning.HORIZON_GROWTH if small else 1)
        while (wide := self._radii > tol).any() and idle < tuning.IDLE_HORIZONS:
            before = self._radii[wide]
            self._step(horizon, max(before.min() / 100, tol / 4))
            if not (left := (self._radii[wide] / before).min()) < 1 / 2:
                yield
                idle += horizon == tuning.LONGEST_HORIZON or self._at_floor[wide].all()
                if idle and not self._noisy and not self._recurrent().all():
                    self._noisy, idle = True, 0
                    self._prove()
            if self._evaluator.is_exact:
                horizon = max(horizon, tuning.EXACT_HORIZON / tuning.HORIZON_GROWTH)
            if self._evaluator.is_exact or not left < 1 / 10:
                horizon = min(horizon * tuning.HORIZON_GROWTH, tuning.LONGEST_HORIZON)

    def level(self, tol: float) -> Levelling:
        for _ in self.setbacks(tol):
            pass
        return self

    def verdict(self, tol: float) -> tuple[bool, bool]:
        """Whether each class is within `tol` or down to its rounding, and whether that is close."""
        wide = self._radii > tol
        if not wide.any() or not self._at_floor[wide].all():
            return (not wide.any(),) * 2
        rewards = np.abs(self.process.chain(self.choice).tables.rewards) * self._counted
        close = self._radii <= tuning.RELATIVE_FLOOR * self._each_class(np.maximum, rewards)
        return True, bool(close[wide].all())
