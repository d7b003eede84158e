"""What every method shares: checking its arguments, preparing the model, proving the answer."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastdp.errors import ConvergenceWarning
from fastdp.files import PathLike
from fastdp.kernels.policies import name_choices
from fastdp.model import MDP
from fastdp.model.action_table import ActionTable
from fastdp.solvers.core.bounds import Proof, Radius, Solution
from fastdp.solvers.core.checkpoint import Checkpoint
from fastdp.solvers.core.process import Process
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.result import Question, Result, Status
from fastdp.solvers.routes.haste import hasten
from fastdp.solvers.routes.optimum import optimum
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.reductions import Namer, Reduction, reduce

Reducer = Callable[[Exits, Namer], list[Reduction]]


def status_of(proof: Proof) -> Status:
    """The status of a run that ended by itself."""
    return Status.CONVERGED if proof.within else Status.FLOOR if proof.at_floor else Status.STALLED


def warn_short(method: str, why: Status, bound: float, depth: int = 4) -> None:
    message = f"{method} stopped ({why}) with its error proved only within {bound:.3g}"
    warnings.warn(message, ConvergenceWarning, stacklevel=depth)


class Problem:
    """One run of one method. The method works on `process`, which at γ = 1 may be reduced."""

    def __init__(
        self,
        method: str,
        mdp: MDP,
        given: Process,
        tolerance: Tolerance,
        checkpoint: PathLike | None = None,
        *,
        policy: np.ndarray | ActionTable | None = None,
        question: Question | None = None,
        reducer: Reducer = reduce,
    ) -> None:
        """`given` is the process of `mdp`, or the chain of `policy`."""
        self.method, self.policy, self._question = method, policy, question
        self.mdp, self.given, self.tolerance = mdp, given, tolerance
        if checkpoint is not None:
            acting = policy.entries if isinstance(policy, ActionTable) else policy
            given.checkpoint = Checkpoint(checkpoint, mdp, given.gamma, method, acting)
        self.monitor, exits = given.monitor, Exits(given)
        self.reductions = reducer(exits, mdp._names.state)
        self.exits = self.reductions[-1].inner if self.reductions else exits
        self.process = self.exits.process

    def solved(self, exit_values: np.ndarray | None = None) -> Result:
        """The result, by the fastest route. `exit_values` are for a question of chances."""
        solution = optimum(self.exits, self.tolerance, exit_values)
        if exit_values is None:
            self.exits.confine(solution.values, solution.proof.bound)
        else:
            least = -1.0 if self._question and self._question.minimize else 0.0
            solution.values.clip(least, least + 1, out=solution.values)
        if checkpoint := self.process.checkpoint:
            checkpoint.save("values", values=solution.values)
        return self.result(solution, None, len(self.monitor.residuals))

    @cached_property
    def reference(self) -> Solution:
        """The optimum, to measure a named method against where its residual proves little."""
        with self.monitor.uncounted():
            exits = Exits(replace(self.process, checkpoint=None))
            return optimum(exits, self.tolerance.scaled(1 / 4))

    def lower_values(self, values: np.ndarray) -> np.ndarray:
        for reduction in self.reductions:
            values = reduction.lower_values(values)
        return np.where(self.process.live, values, 0.0)

    def lower_choice(self, choice: np.ndarray) -> np.ndarray:
        for reduction in self.reductions:
            choice = reduction.lower_choice(choice)
        return np.where(self.process.live, choice, np.int32(0))

    def lift_values(self, values: np.ndarray) -> np.ndarray:
        """The caller's values. Like the other lifts, it overwrites its argument."""
        for reduction in reversed(self.reductions):
            values = reduction.lift_values(values)
        own = values[: self.mdp.n_states]
        minimize = self.mdp.minimize if self._question is None else self._question.minimize
        return np.subtract(0.0, own, out=own) if minimize else own

    def lift_choice(self, choice: np.ndarray) -> Any:
        if self.policy is not None:
            return self.policy.copy()
        for reduction in reversed(self.reductions):
            choice = reduction.lift_choice(choice, hasten)
        self.given.over_form(name_choices, self.mdp._actions, choice, choice, work=len(choice))
        return self.mdp._names.placed(choice[: self.mdp.n_states])

    def _lift_radii(self, proof: Proof, values: np.ndarray) -> np.ndarray | Radius:
        radii, live = proof.radii, self.process.live
        if isinstance(radii, Radius):
            if proof.within or self.policy is None or np.array_equal(live, self.mdp._live):
                return radii
            radii = np.where(live, radii.at(values), 0.0)  # Where a policy rests, 0 is exact.
        for reduction in reversed(self.reductions):
            radii = reduction.lift_radii(radii)
        return radii[: self.mdp.n_states]

    def result(
        self,
        solution: Solution,
        status: Status | None,
        iterations: int,
        policy_settled: int | None = None,
    ) -> Result:
        """Finish a run, which `status` stopped; None means that it could do no better."""
        (values, choice, proof, policy_bound), monitor = solution, self.monitor
        if status == Status.MAX_ITERATIONS or (status is None and not proof.converged):
            warn_short(self.method, status or status_of(proof), proof.bound, depth=5)
        radii = self._lift_radii(proof, values)
        return Result(
            self.lift_values(values),
            self.lift_choice(choice),
            error_bound=float(proof.bound),
            policy_bound=float(policy_bound),
            converged=bool(proof.converged),
            status=status or status_of(proof),
            iterations=iterations,
            sweeps=monitor.backups / max(self.given.n_live, 1),
            residuals=np.array(monitor.residuals),
            method=self.method,
            gamma=self.given.gamma,
            mdp=self.mdp,
            policy_settled=policy_settled,
            routes=tuple(monitor.routes),
            backups=int(monitor.backups),
            _radii=radii,
            _question=self._question,
            seconds=monitor.seconds,
        )
