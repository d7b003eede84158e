"""The textbook controls that the named methods share, and the loop state that obeys them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fastdp import tuning
from fastdp.files import PathLike
from fastdp.kernels.bellman import EPSILON
from fastdp.model.csr import vector
from fastdp.solvers.core.action_elimination import ActionElimination
from fastdp.solvers.core.arguments import function, real_number, whole_number
from fastdp.solvers.core.bounds import Proof, Radius, Solution
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.core.process import Change, Check, Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.problem import Problem
from fastdp.solvers.result import Result, Status
from fastdp.solvers.routes.optimum import optimum
from fastdp.solvers.routes.ties import head_for_exits
from fastdp.solvers.structure.exits import Exits


@dataclass(frozen=True, eq=False)
class Step:
    """What a callback sees after an iteration. The arrays are its own to keep."""

    iteration: int
    sweeps: float
    residual: float  # The largest change.
    values: np.ndarray
    policy: np.ndarray  # Greedy for `values`.
    seconds: float


class Controls(TypedDict, total=False):
    """Options of the named methods. `theta`, `span` and `stable_sweeps` replace the stop at tol."""

    order: ArrayLike | None  # The states, in the order that in-place sweeps take them.
    initial_values: ArrayLike | Mapping | None
    theta: float | None  # Stop once the largest change is below this.
    span: float | None  # Stop once the changes differ by less than this, and extrapolate.
    stable_sweeps: int | None  # Stop once the policy has held for this many iterations.
    confirm_sweeps: int  # After any stop, go on until the policy has held for this many more.
    max_iterations: int | None
    track_policy: bool  # Fill `policy_settled`, at the cost of a pass an iteration.
    callback: Callable[[Step], object] | None  # Returns True to stop the run.
    record: Callable[[np.ndarray], object] | None  # Gets each iteration's values, for no pass.
    threads: int | None
    progress: Progress | None
    checkpoint: PathLike | None


def steers_sweeps(controls: Controls) -> bool:
    """Whether any option is set that only a run of sweeps can obey."""
    idle = {"threads", "progress", "checkpoint"}
    idle |= {name for name in ("track_policy", "confirm_sweeps") if not controls.get(name)}
    idle |= {name for name in Controls.__optional_keys__ if controls.get(name) is None}
    return not controls.keys() <= idle


class Floor:
    """Tells when sweeps have stopped gaining, because their changes are all rounding; or, unless
    the caller has `capped` them, because they are hopelessly far from the end."""

    def __init__(self, process: Process, patience: int = 0, capped: bool = False) -> None:
        self._process, self._patience, self._capped = process, patience, capped
        self._least, self._sweeps, self._idle = np.inf, 0, 0

    def reached(self, change: Change, values: np.ndarray) -> bool:
        largest, unit = change.excess or change.largest, EPSILON * change.size
        self._sweeps += 1
        self._idle = 0 if largest < self._least else self._idle + 1
        self._least = min(largest, self._least)
        if largest == 0:
            return self._idle >= self._patience
        if self._sweeps % tuning.WATCHED_SWEEPS == 0 and not self._capped:
            far = np.abs(values - self._end.values) - self._end.proof.bound
            if far.max() > tuning.HOPELESS_SWEEPS * change.largest:
                return True
        stuck = self._idle > self._patience + 10 + self._sweeps // 10
        return not largest < np.inf or (stuck and largest <= 8 * (self._process.width + 8) * unit)

    @cached_property
    def _end(self) -> Solution:
        with self._process.monitor.uncounted():
            return optimum(Exits(replace(self._process, checkpoint=None)), Tolerance(0.0, 1e-9))


class Run:
    """The values and choice of a named method, and the decision to stop it."""

    def __init__(self, problem: Problem, controls: Controls, sweeps: int | None = None) -> None:
        if unknown := controls.keys() - Controls.__optional_keys__:
            raise TypeError(f"{problem.method}() has no option {min(unknown)!r}")
        self.problem, self.process = problem, problem.process
        self._theta, self._span = (
            None if rule is None else real_number(name, rule)
            for name, rule in (("theta", controls.get("theta")), ("span", controls.get("span")))
        )
        self._stable, self._cap = controls.get("stable_sweeps"), controls.get("max_iterations")
        self._confirm, self._callback = (
            controls.get("confirm_sweeps") or 0,
            controls.get("callback"),
        )
        whole_number("stable_sweeps", self._stable, 1)
        whole_number("max_iterations", self._cap, 1)
        whole_number("confirm_sweeps", self._confirm, 0)
        self.has_rule = any(
            rule is not None for rule in (self._theta, self._span, self._stable, sweeps)
        )
        self._tracks = any(
            (controls.get("track_policy"), self._stable, self._confirm, self._callback is not None)
        )
        self._record = controls.get("record")
        function("record", self._record)
        function("callback", self._callback)
        self._order = self._sweep_order(controls.get("order"))
        self.values = self._initial_values(controls.get("initial_values"))
        self._spare: np.ndarray | None = None
        self._ahead: Change | None = None  # Of the next sweep, if it already stands in `_spare`.
        self.choice = self.process.new_choice()
        count, checkpoint = np.zeros(1, np.int64), self.process.checkpoint
        if checkpoint:
            checkpoint.restore("iterations", values=self.values, count=count)
            if count[0] >= min(self._cap or np.inf, sweeps or np.inf):  # Going on would overshoot.
                self.values, count[0] = self._initial_values(controls.get("initial_values")), 0
        self.iterations = self._settled = int(count[0])
        self._loyalty: float | None = None
        self._floor = Floor(
            self.process, (self._stable or 0) + self._confirm, self._cap is not None or bool(sweeps)
        )
        self._stop: tuple[Status | None, int] | None = None  # And the iteration that called it.
        self._proof: tuple[Proof, Check] | None = None
        self._worth_proving = np.inf
        self._change = Change()

    @cached_property
    def _q_bounds(self) -> ActionElimination | None:
        return self.process.action_elimination()

    def _sweep_order(self, given: ArrayLike | None) -> np.ndarray | None:
        if given is None:
            return None
        mdp = self.problem.mdp
        count, order = (
            mdp.n_states,
            vector("order", mdp._names.state_places(given, "order"), np.int64),
        )
        if len(order) != count or not np.array_equal(np.sort(order), np.arange(count)):
            raise ValueError(f"order must list each of the {count:,} states once")
        return np.append(order, np.arange(count, self.process.n_states)).astype(np.uint32)

    def _initial_values(self, given: Any) -> np.ndarray:
        if given is None:
            return np.zeros(self.process.n_states)
        mdp = self.problem.mdp
        is_one = np.ndim(given) == 0 and not isinstance(given, Mapping)
        full = np.full(mdp.n_states, given) if is_one else given
        values = self.problem.lower_values(mdp._inward(full, "initial_values"))
        if np.isinf(values).any():
            raise ValueError(f"initial_values is infinite at state {np.isinf(values).argmax()}")
        return values

    def sweep(self, process: Process, in_place: bool) -> Change:
        if in_place:
            return process.sweep(self.values, self.values, self._order)
        source = self.values
        self.values = source.copy() if self._spare is None else self._spare
        self._spare, ahead, self._ahead = source, self._ahead, None
        if ahead is None:
            return process.sweep(source, self.values)
        process.monitor.backups += process.n_live
        return ahead

    def improve(self, loyalty: float | None) -> Check:
        return self.process.improve(self.values, self.choice, loyalty, q_bounds=self._q_bounds)

    def _follow_policy(self) -> bool:
        """Make `choice` greedy, and say whether it changed."""
        if self._spare is None or not self.process.is_borrowed:
            return self.improve(None).changed > 0
        before = self.choice.copy()  # The adapters take any best row, so the next sweep can tell.
        self._ahead = self.process.sweep(self.values, self._spare, choice=self.choice)
        return bool((self.choice != before).any())

    def stops(self, change: Change, changed: bool | None = None, done: bool = False) -> bool:
        """Close an iteration, and say whether it is the last.

        `changed` says whether the policy did, if the method keeps `choice` up itself. `done`
        means that the method's own rule would stop here.
        """
        monitor, self._change, self._proof = self.problem.monitor, change, None
        self.iterations += 1
        monitor.residuals.append(change.largest)
        monitor.report("iteration {:,}: largest change {:.1e}", self.iterations, change.largest)
        if changed is not None:
            self._loyalty = np.inf
        elif self._tracks:
            with monitor.uncounted():
                changed = self._follow_policy()
            changed |= self.iterations == 1
        if changed:
            self._settled, self._stop = self.iterations, None
        if self._record is not None:
            self._record(self.problem.lift_values(self.values.copy()))
        if self._callback is not None and self._called_off(self._callback):
            self._stop = Status.CALLBACK, self.iterations
            return True
        at_floor = self._floor.reached(change, self.values)
        if self._stop is None:
            if status := self._rule_met():
                self._stop = status, self.iterations
            elif done or at_floor or (not self.has_rule and self._proved()):
                self._stop = None, self.iterations
        if self._stop and (self.iterations - self._stop[1] >= self._confirm or at_floor):
            return True
        if self._cap is not None and self.iterations >= self._cap:
            self._stop = Status.MAX_ITERATIONS, self.iterations
            return True
        if checkpoint := self.process.checkpoint:
            checkpoint.offer("iterations", values=self.values, count=np.array([self.iterations]))
        return False

    def _called_off(self, callback: Callable[[Step], object]) -> bool:
        problem, monitor = self.problem, self.problem.monitor
        arrays = problem.lift_values(self.values.copy()), problem.lift_choice(self.choice.copy())
        sweeps = monitor.backups / max(problem.given.n_live, 1)
        answer = callback(
            Step(self.iterations, sweeps, self._change.largest, *arrays, monitor.seconds)
        )
        return answer is True or answer is np.True_

    def _rule_met(self) -> Status | None:
        change = self._change
        if self._theta is not None and change.largest < self._theta:
            return Status.THETA
        if self._span is not None and change.high - change.low < self._span:
            return Status.SPAN
        if self._stable is not None and self.iterations - self._settled >= self._stable:
            return Status.POLICY_STABLE
        return None

    def _proved(self) -> bool:
        """Whether the tolerance holds. A proof costs a pass, so it is tried only when it might."""
        problem, tolerance, change = self.problem, self.problem.tolerance, self._change
        largest = change.excess or change.largest
        if largest > min(
            self._worth_proving, tolerance.absolute + tolerance.relative * change.size
        ):
            return False
        needed = tolerance.residual_for(problem.exits, -change.size, -change.size)
        if largest * self.process.gamma > needed > 0:
            self._worth_proving = needed / self.process.gamma
            return False
        self._proof = proof, _ = self._prove(at_end=False)
        if not proof.within:
            gap = (tolerance.absolute + tolerance.relative * change.size) / proof.bound
            self._worth_proving = largest * min(max(gap, 0.01), 0.9)
        return proof.within

    def _prove(self, at_end: bool) -> tuple[Proof, Check]:
        """Bound the values by their residual, or else by their distance from the optimum."""
        problem, exits, tolerance = self.problem, self.problem.exits, self.problem.tolerance
        with problem.monitor.uncounted():
            check = self.improve(self._loyalty)
        proof = tolerance.judge_residual(exits, check)
        if exits.residual_proves:
            fair = self.has_rule or not at_end or not self.process.can_expand
            if fair or tolerance.is_fair(exits, proof, self.values):
                return proof, check
        elif proof.within:
            return proof, check
        reference = problem.reference
        radii = reference.proof.radii
        radii = radii.at(reference.values) if isinstance(radii, Radius) else radii
        radii = (np.abs(self.values - reference.values) + radii) * (1 + 1e-12) * self.process.live
        return tolerance.judge_radii(
            self.values, radii, not (check.near_floor and reference.proof.converged)
        ), check

    def _policy_bound(self, proof: Proof, check: Check) -> float:
        problem = self.problem
        if problem.policy is not None:
            return proof.bound
        if isinstance(proof.radii, Radius):
            return problem.exits.bound(check.policy_residual, check)
        reference, own = problem.reference, Exits(self.process.chain(self.choice))
        bound = np.inf
        if not np.array_equal(self.choice, reference.choice) and (
            self.process.gamma < 1 or own.all_arrive
        ):
            with problem.monitor.uncounted():
                earned = optimum(own, problem.tolerance.scaled(1 / 4))
            bound = np.abs(self.values - earned.values).max() + earned.proof.bound
        lured = proof.converged and bound > 4 * max(proof.bound, problem.tolerance.absolute)
        if lured or np.array_equal(self.choice, reference.choice):  # By a near tie.
            self.choice = reference.choice.copy()
            bound = np.abs(self.values - reference.values).max() + reference.policy_bound
        return bound * (1 + 1e-12)

    def result(self, status: Status | None = None) -> Result:
        problem, process = self.problem, self.process
        if checkpoint := process.checkpoint:
            checkpoint.save("iterations", values=self.values, count=np.array([self.iterations]))
        status = status or (self._stop[0] if self._stop else None)
        if status == Status.SPAN and process.gamma < 1 and not process.has_exits:
            change = self._change  # The optimum lies between the extreme changes' sums.
            if not (process.is_borrowed and self._loyalty is None and self._spare is not None):
                with problem.monitor.uncounted():
                    change = self.sweep(process, in_place=False)
            self.values += process.gamma / (1 - process.gamma) * (change.low + change.high) / 2
            self._proof = None
        held = self._proof and self._proof[0].within
        proof, check = self._proof if self._proof and held else self._prove(at_end=status is None)
        settled = self._settled if self._tracks or self._loyalty is not None else None
        problem.monitor.took(problem.method.replace("_", " "))
        if status is None and not (
            proof.within or self.has_rule or isinstance(proof.radii, Radius)
        ):
            problem.monitor.took("solve")  # The method cannot get there, and the reference has.
            solution = problem.reference
        else:
            policy_bound = self._policy_bound(proof, check)
            solution = Solution(self.values, self.choice, proof, policy_bound)
            if problem.policy is None:
                with problem.monitor.uncounted():
                    solution = head_for_exits(problem.exits, solution)
        if status is None:
            problem.exits.confine(solution.values, solution.proof.bound)
        return problem.result(solution, status, self.iterations, settled)
