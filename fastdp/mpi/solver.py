"""The solver that ranks run together."""

import warnings

import numpy as np

from fastdp.errors import ConvergenceWarning, ModelError
from fastdp.kernels.policies import name_choices
from fastdp.mpi.block import Block
from fastdp.mpi.evaluator import BlockEvaluator
from fastdp.mpi.process import BlockExits, BlockProcess
from fastdp.mpi.result import BlockResult
from fastdp.mpi.wavefront import wavefront
from fastdp.solvers.core.arguments import process_of, real_number
from fastdp.solvers.core.monitor import Progress
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.problem import status_of
from fastdp.solvers.routes.optimise import checked, finish
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.proper import break_ties_toward_exits

_ALTERNATIVE = "give a discount below 1, or solve it in one process"


def solve(
    block: Block,
    gamma: float,
    tol: float = 1e-6,
    *,
    threads: int = 1,
    progress: Progress | None = None,
) -> BlockResult:
    """`fastdp.solve`, on the ranks of the communicator that `block` was built on.

    At γ = 1, every move that cannot exit must cost something, and none may lead from a state that
    can exit to one that cannot. `threads` is for each rank. Only rank 0 calls `progress`.
    """
    if not isinstance(block, Block):
        raise TypeError(f"expected a fastdp.mpi.Block, not {type(block).__name__}")
    mdp, halo = block._mdp, block._halo
    with halo.team.together() as team:
        rounds, bytes_sent = team.rounds, team.bytes_sent
        own = process_of(mdp, gamma, threads, progress if team.rank == 0 else None)
        team.same(gamma=own.gamma, tol=real_number("tol", tol))
        process, monitor = BlockProcess.of(own, halo), own.monitor
        exits = BlockExits(process)
        if own.gamma == 1 and exits.best_move >= 0:
            raise ModelError(f"at gamma 1, MPI needs every move to cost something; {_ALTERNATIVE}")

        values, dead = _propose(exits, tol)
        tolerance = Tolerance(tol)
        first = checked(exits, tolerance, values)
        values, choice, check = finish(exits, first, tolerance, BlockEvaluator())
        proof = tolerance.judge_residual(exits, check)
        bound, converged, status = proof.bound, proof.converged, status_of(proof)
        residual = check.policy_residual
        if converged:
            residual = break_ties_toward_exits(exits, values, choice, check)
        elif team.rank == 0:
            message = f"solve stopped ({status}) with its error proved only within {bound:.3g}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        values[dead] = -np.inf
        own.over_states(name_choices, mdp._actions, choice, choice)
        return BlockResult(
            mdp._outward(values),
            choice,
            error_bound=float(bound),
            policy_bound=float(exits.bound(residual, check)),
            converged=bool(converged),
            status=status,
            sweeps=monitor.backups / max(process.n_live, 1),
            ranks=team.size,
            rounds=team.rounds - rounds,
            bytes_sent=team.largest(team.bytes_sent - bytes_sent),
            seconds=team.largest(monitor.seconds),
            gamma=own.gamma,
            block=block,
        )


def _propose(exits: BlockExits, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Values to start from, and this rank's states that are worth −inf, which `exits` forgets."""
    process, values = exits.process, wavefront(exits, tol)
    dead = np.zeros(0, np.int64)
    if process.gamma == 1:
        stranded = exits.stranded() if values is None else np.isnan(values) & process.live
        dead = stranded.nonzero()[0]
        if process.largest(len(dead)):
            exits.process = _without(exits, stranded)
    if values is None:
        return np.zeros(process.n_states), dead
    # Guess that states which cannot exit make the best move for ever.
    staying = exits.best_move / (1 - process.gamma) if process.gamma < 1 else 0.0
    np.copyto(values, staying if np.isfinite(staying) else 0.0, where=~np.isfinite(values))
    return values, dead


def _without(exits: BlockExits, dead: np.ndarray) -> BlockProcess:
    process = exits.process
    live = process.live & ~dead
    live.flags.writeable = False
    seeds = process.halo.refresh(dead.copy()).nonzero()[0]
    if len(graphs.search_back(exits.reverse.exact, seeds, live.copy()).order) > len(seeds):
        raise ModelError(
            "at gamma 1, MPI does not support moves into states that can never end; " + _ALTERNATIVE
        )
    return BlockProcess.of(process.alone(live), process.halo)
