"""Policy iteration, exact or truncated."""

from typing import Unpack

import numpy as np

from fastdp import tuning
from fastdp.model import MDP
from fastdp.model.policies import Policy
from fastdp.solvers.core.arguments import process_of, real_number, tolerance_of, whole_number
from fastdp.solvers.core.policies import choice_of
from fastdp.solvers.core.process import Change, Process
from fastdp.solvers.problem import Problem
from fastdp.solvers.result import Result
from fastdp.solvers.routes.linear import Evaluator
from fastdp.solvers.routes.refine import Record, evaluate
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.proper import proper_chain
from fastdp.solvers.textbook.controls import Controls, Floor, Run


def policy_iteration(
    mdp: MDP,
    gamma: float,
    eval_sweeps: int | None = None,
    *,
    tol: float = 1e-6,
    rtol: float = 0.0,
    eval_theta: float | None = None,
    by_sweeps: bool = False,
    in_place: bool = True,
    initial_policy: Policy | None = None,
    **controls: Unpack[Controls],
) -> Result:
    """Evaluate a policy and make it greedy, in turn, until within `tol` + `rtol` · |value|.

    Evaluation is exact, by the fastest means or `by_sweeps`, unless it is truncated: to
    `eval_sweeps` sweeps, or until the largest change is below `eval_theta`. A state keeps its
    action on a tie. At γ = 1, states from which a policy never arrives are first pointed at the
    exits, as the default first policy is everywhere. An iteration is one evaluation and one
    improvement. `Controls` lists the other options.
    """
    whole_number("eval_sweeps", eval_sweeps, 1)
    threshold = 0.0 if eval_theta is None else real_number("eval_theta", eval_theta)
    given = process_of(mdp, gamma, controls.get("threads"), controls.get("progress"))
    tolerance, checkpoint = tolerance_of(tol, rtol), controls.get("checkpoint")
    problem = Problem("policy_iteration", mdp, given, tolerance, checkpoint)
    run, process = Run(problem, controls), problem.process
    if initial_policy is None or run.iterations:  # A resumed run goes on from its values.
        run.choice = first_choice(problem.exits, run.values)
    else:
        run.choice = problem.lower_choice(choice_of(mdp, given, initial_policy, "initial_policy"))

    exact = eval_sweeps is None and eval_theta is None
    evaluator, evaluated, record, idle = Evaluator(process), None, Record(process), 0
    while True:
        if eval_sweeps is not None:  # So many sweeps are finite even if the policy never arrives.
            chain = process.chain(run.choice)
        elif evaluated is None:
            chain = _first_chain(problem.exits, run.choice)
        else:
            chain = proper_chain(problem.exits, run.choice, evaluated)
        repeated = evaluated is not None and np.array_equal(run.choice, evaluated)
        evaluated = run.choice.copy()
        # A policy that holds while the bound does not must be evaluated to the floor.
        accuracy = 0.0 if repeated else tolerance.absolute / 4
        if exact and not by_sweeps:
            slack = evaluate(chain, run.values, accuracy, evaluator)
        elif exact:
            slack = _sweep(run, chain, in_place, None, 0.0, Exits(chain), accuracy)
        else:
            _sweep(run, chain, in_place, eval_sweeps, threshold)
            slack = 0.0
        check = run.improve(slack)
        change = (
            Change(check.low, check.high, check.size, check.excess) if process.n_live else Change()
        )
        if process.has_exits:
            change = change._replace(low=min(change.low, 0.0), high=max(change.high, 0.0))
        if exact:  # Where float64 cannot evaluate a policy, rounding alone keeps changing it.
            idle += not record.broken_by(run.values)
        at_floor = check.residual <= check.floor and not (check.excess or check.changed)
        done = (exact and repeated) or at_floor or idle > tuning.IDLE_POLICIES
        if run.stops(change, check.changed > 0, done):
            return run.result()


def first_choice(exits: Exits, values: np.ndarray) -> np.ndarray:
    """Greedy for `values`, with ties toward the exits. Zeros say nothing where every move costs.

    From a policy that stays put, news of an exit would spread by one state an iteration.
    """
    process = exits.process
    choice = exits.proper_choice() if process.has_exits else process.new_choice()
    if values.any() or not (process.has_exits and exits.step_cost > 0):
        process.improve(values, choice, 0.0, q_bounds=process.action_elimination())
    return choice


def _first_chain(exits: Exits, choice: np.ndarray) -> Process:
    """The starting policy's chain. One that would take all but for ever to arrive is replaced."""
    chain = proper_chain(exits, choice, None)
    if chain.gamma == 1 and chain.n_live:
        backups, moves = chain.monitor.backups, np.zeros(chain.n_states)
        timed = chain.paying(-1.0 * chain.live)
        residual = evaluate(
            timed, moves, tuning.LONGEST_EPISODE * tuning.RELATIVE_FLOOR, Evaluator()
        )
        chain.monitor.backups = backups
        if not (residual < 0.5 and -moves.max() >= 0 and -moves.min() < tuning.LONGEST_EPISODE):
            choice[:] = exits.proper_choice()
            return exits.process.chain(choice)
    return chain


def _sweep(
    run: Run,
    chain: Process,
    in_place: bool,
    most: int | None,
    theta: float,
    exits: Exits | None = None,
    tol: float = 0.0,
) -> float:
    """Sweep `most` times, or until the largest change is below `theta` or, given the chain's
    `exits`, proves `tol`. Returns that change."""
    floor, count = Floor(chain), 0
    while True:
        change, count = run.sweep(chain, in_place), count + 1
        chain.monitor.report("iteration {:,}: evaluation sweep {:,}", run.iterations + 1, count)
        if exits is not None:
            theta = exits.residual_for(tol, -change.size)
        if (
            count == most
            or change.largest < theta
            or (most is None and floor.reached(change, run.values))
        ):
            return change.excess
