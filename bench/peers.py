"""How each peer is called.

Each function builds the peer's own model and returns the call to be timed, so a peer is never
charged for conversion.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bench.models import Workload, pack

Solve = Callable[[], np.ndarray]


def quantecon(method: str, w: Workload, tol: float) -> Solve:
    from quantecon.markov import DiscreteDP

    n, matrix, states = len(w.terminal), w.matrix(), w.owners()
    small_or_full = n * len(states) <= max(2 * matrix.nnz, 10_000)
    if small_or_full and np.ptp(np.diff(w.state_ptr)) == 0:  # Its dense form is then the faster.
        model = DiscreteDP(w.rewards.reshape(n, -1), matrix.toarray().reshape(n, -1, n), w.gamma)
    else:
        actions = np.arange(len(states)) - w.state_ptr[states]
        model = DiscreteDP(w.rewards, matrix, w.gamma, states, actions)
    return lambda: model.solve(method, epsilon=tol, max_iter=10**7).v


def mdpsolver(w: Workload, tol: float) -> Solve:
    from mdpsolver import model as Model

    def split(items: list, pointers: np.ndarray) -> list:
        return [items[a:b] for a, b in pairwise(pointers.tolist())]

    model = Model()
    model.mdp(
        discount=w.gamma,
        rewards=split(w.rewards.tolist(), w.state_ptr),
        tranMatProbs=split(split(w.probs.tolist(), w.row_ptr), w.state_ptr),
        tranMatColumns=split(split(w.next_states.tolist(), w.row_ptr), w.state_ptr),
    )

    def solve() -> np.ndarray:
        model.solve(algorithm="mpi", tolerance=tol, makeFinalCheck=False)
        return np.array(model.getValueVector())

    return solve


def undiscounted(w: Workload) -> Workload:
    """The same values at γ = 1: each move ends, with chance 1 - γ, in one more state."""
    stop = np.r_[np.full(len(w.rewards), 1 - w.gamma), 1.0]
    onward = sparse.vstack([w.gamma * w.matrix(), sparse.csr_matrix((1, len(w.terminal)))])
    state_ptr, terminal = np.r_[w.state_ptr, len(stop)], np.r_[w.terminal, True]
    matrix = sparse.hstack([onward, sparse.csr_matrix(stop[:, None])])
    return pack(matrix, np.r_[w.rewards, 0.0], state_ptr, 1.0, terminal)


class Question(NamedTuple):
    """What Storm is asked. The values are `offset + sign * answer`."""

    formula: str
    ends: np.ndarray
    rewards: np.ndarray
    sign: float
    offset: np.ndarray | float


def storm_question(w: Workload) -> Question:
    if w.gamma < 1:
        shift = max(0.0, w.rewards.max())  # Storm is fastest on costs that are not negative.
        formula = f"Rmin=? [Cdiscount={w.gamma}]"
        return Question(formula, w.terminal, shift - w.rewards, -1.0, shift / (1 - w.gamma))
    matrix, acts, gains = w.matrix(), ~w.terminal[w.owners()], w.rewards > 0
    goals = w.terminal & ((acts & ~gains) @ matrix == 0)
    if np.allclose(w.rewards, acts * (matrix @ goals), rtol=1e-12, atol=0):
        return Question('Pmax=? [F "end"]', goals, w.rewards, 1.0, -1.0 * goals)
    # A walk arrives once, so lowering every arrival's reward lowers all values alike.
    arrives = acts * (matrix @ w.terminal)
    shift = np.max(w.rewards[gains] / arrives[gains], initial=0) if arrives[gains].all() else 0.0
    costs = shift * arrives - w.rewards
    return Question('Rmin=? [F "end"]', w.terminal, costs, -1.0, shift * ~w.terminal)


def storm(method: str, w: Workload, tol: float) -> Solve:
    import stormpy
    from stormpy import models

    own = len(w.terminal)
    if w.gamma < 1 and method != "VALUE_ITERATION":  # Its discounted query knows no other method.
        w = undiscounted(w)
    n, rows = len(w.terminal), np.repeat(np.arange(len(w.rewards)), np.diff(w.row_ptr))
    builder = stormpy.datastructures.SparseMatrixBuilder(
        len(w.rewards), n, len(rows), has_custom_row_grouping=True, row_groups=n
    )
    builder.add_next_values(*(a.tolist() for a in (rows, w.next_states, w.probs, w.state_ptr[:-1])))
    formula, ends, rewards, sign, offset = storm_question(w)
    labels = models.StateLabeling(n)
    for label, states in (("init", [0]), ("end", np.flatnonzero(ends).tolist())):
        labels.add_label(label)
        for state in states:
            labels.add_label_to_state(label, state)
    paid = models.SparseRewardModel(optional_state_action_reward_vector=rewards.tolist())
    model = models.SparseMdp(
        models.SparseModelComponents(
            transition_matrix=builder.build(), state_labeling=labels, reward_models={"r": paid}
        )
    )
    environment = stormpy.Environment()
    settings = environment.solver().min_max()
    settings.method = getattr(stormpy.environments.MinMaxMethod, method)
    settings.precision = stormpy.Rational(tol)
    settings.relative_termination_criterion = False
    (query,) = stormpy.parse_properties(formula)
    check = partial(stormpy.model_checking, model, query, environment=environment)
    return lambda: (offset + sign * np.array(check().get_value_vector()))[:own]


def dijkstra(w: Workload, tol: float) -> Solve:
    n = len(w.terminal)
    graph = sparse.csr_array((-w.rewards, w.next_states, w.state_ptr), shape=(n, n)).T.tocsr()
    return lambda: -csgraph.dijkstra(graph, indices=np.flatnonzero(w.terminal), min_only=True)


PEERS: dict[str, Callable[[Workload, float], Solve]] = {
    "scipy-dijkstra": dijkstra,
    "quantecon-mpi": partial(quantecon, "mpi"),
    "storm-topological": partial(storm, "TOPOLOGICAL"),
    "storm-pi": partial(storm, "POLICY_ITERATION"),
    "storm-vi": partial(storm, "VALUE_ITERATION"),
    "quantecon-pi": partial(quantecon, "pi"),
    "mdpsolver-mpi": mdpsolver,
}


def applies(peer: str, w: Workload) -> bool:
    if peer == "scipy-dijkstra":
        return w.gamma == 1 and len(w.probs) == len(w.rewards) and w.rewards.max() <= 0
    return w.gamma < 1 or peer.startswith("storm")
