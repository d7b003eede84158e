"""The one place that chooses how a model is solved."""

import numpy as np

from fastdp import tuning
from fastdp.solvers.core.bounds import Solution
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.absorbing import optimise_toward_absorbing
from fastdp.solvers.routes.centring import level_hides_digits, optimise_centred
from fastdp.solvers.routes.components import by_components
from fastdp.solvers.routes.optimise import Optimum, finish, start
from fastdp.solvers.routes.radii import proved_along_walks
from fastdp.solvers.routes.search import proved_by_length
from fastdp.solvers.routes.ties import head_for_exits
from fastdp.solvers.routes.wavefront import Wavefront
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.proper import break_ties_toward_exits


def optimum(exits: Exits, tolerance: Tolerance, exit_values: np.ndarray | None = None) -> Solution:
    """The optimum of a process in which, at γ = 1, every state can exit and every loop loses.

    The exits are worth 0, unless `exit_values` holds their worths, with 0 for the other states.
    """
    process = exits.process
    if exit_values is not None:
        return by_components(exits, tolerance, exit_values)
    if not (exits.modest_components or exits.searchable) and _sprawls(exits):
        exits.average_costs()
    if exits.modest_components or not (exits.residual_proves or exits.searchable):
        solution = by_components(exits, tolerance, process.resumed_values())
        return head_for_exits(exits, solution)

    # One component dominates, or one search will do, and a pass over the answer can prove it.
    if found := optimise_toward_absorbing(exits, tolerance):
        return _judged(exits, tolerance, *found)
    if level_hides_digits(process, tolerance):
        return optimise_centred(exits, tolerance)
    outcome = _whole(exits, tolerance)
    return outcome if isinstance(outcome, Solution) else _judged(exits, tolerance, *outcome)


def _whole(exits: Exits, tolerance: Tolerance) -> Solution | Optimum:
    """A proposal, refined unless some proof shows that it will do."""
    front = Wavefront.of(exits)
    first = start(exits, tolerance, front)
    if proved := proved_by_length(exits, tolerance, *first[:3]):
        return proved
    if not exits.residual_proves:
        return by_components(exits, tolerance, first.values)
    if front and (proved := proved_along_walks(front, tolerance, *first[:3])):
        return proved
    found = finish(exits, first, tolerance)
    is_refined = found[2] is not first.check
    return (is_refined and front and proved_along_walks(front, tolerance, *found)) or found


def _judged(
    exits: Exits, tolerance: Tolerance, values: np.ndarray, choice: np.ndarray, check: Check
) -> Solution:
    """What `check` proves, or a sharper solution if that is too little."""
    process = exits.process
    proof = tolerance.judge_residual(exits, check)
    if not process.can_expand or tolerance.is_fair(exits, proof, values):
        residual = check.policy_residual
        if proof.converged:
            residual = break_ties_toward_exits(exits, values, choice, check)
        return Solution(values, choice, proof, exits.bound(residual, check))

    # That pass charges every state with the worst residual. Solve for each one's own error.
    again = values if proof.at_floor else np.zeros(process.n_states)
    return head_for_exits(exits, by_components(exits, tolerance, again, sweep=False))


def _sprawls(exits: Exits) -> bool:
    """Whether the model is a large grid, or wired at random. Sweeps of bounds are slow on those."""
    return exits.process.n_live > tuning.SPRAWLING and any(exits.shape)
