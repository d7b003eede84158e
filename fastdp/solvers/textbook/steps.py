"""Single steps of dynamic programming, for other tools to build on."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastdp.kernels.induction import induct
from fastdp.model import MDP
from fastdp.model.policies import Policy
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.lookahead import look_ahead, next_values
from fastdp.solvers.core.policies import followed

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def bellman_backup(mdp: MDP, values: ArrayLike, gamma: float) -> np.ndarray:
    """Each state's best Q-value, as a new array. Terminal states count as 0."""
    return greedy_step(mdp, values, gamma)[0]


def greedy_policy(mdp: MDP, values: ArrayLike, gamma: float) -> np.ndarray:
    """Each state's best action: the lowest among exact ties, and -1 at a terminal state."""
    return greedy_step(mdp, values, gamma)[1]


def greedy_step(mdp: MDP, values: ArrayLike, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """`bellman_backup` and `greedy_policy` from one pass."""
    process = process_of(mdp, gamma)
    both, policy = np.empty((2, process.n_states)), np.empty((1, process.n_states), np.int32)
    both[1] = next_values(mdp, values, gamma)
    process.over_form(induct, process.gamma, mdp._actions, both, policy)
    return mdp._outward(both[0]).copy(), mdp._names.placed(policy[0, : mdp.n_states])


def q_values(mdp: MDP, values: ArrayLike, gamma: float) -> Any:
    """The worth of each action, in the form that `Result.q_values` gives."""
    gamma = process_of(mdp, gamma).gamma
    q = look_ahead(mdp, mdp._tables, mdp._inward(values), gamma)
    return 0.0 - q if mdp.minimize else q


# Quoted, since `inspect.signature` would look for the name, and SciPy is slow to import.
def transition_matrix(mdp: MDP, policy: Policy) -> "csr_array":  # noqa: UP037
    """The chain of a policy, given as to `evaluate_policy`.

    A terminal state loops to itself. A row lacks the chance that its move ends the episode.
    """
    from scipy import sparse

    process = process_of(mdp, 1.0, rewarded=False)
    chain = followed(mdp, process, policy).process.tables
    row_ptr = chain.row_ptr[chain.state_ptr]
    index = np.int32 if len(chain.probs) < 2**31 else np.int64
    entries = chain.probs.copy(), chain.targets.astype(index), row_ptr.astype(index)
    matrix = sparse.csr_array(entries, shape=(process.n_states,) * 2)
    matrix.sum_duplicates()
    if (stays := row_ptr[1:] == row_ptr[:-1]).any():
        matrix += sparse.diags_array(stays.astype(float), format="csr")
    matrix.resize(mdp.n_states, mdp.n_states)
    return matrix
