"""The rows that the caller's policy takes, and the Markov chain that it leaves."""

from typing import NamedTuple

import numpy as np

from fastdp.errors import ModelError
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.policies import find_choices
from fastdp.model import MDP
from fastdp.model.action_table import ActionTable
from fastdp.model.means import mean_rewards
from fastdp.model.patterns import expanded
from fastdp.model.policies import Policy, read_policy
from fastdp.model.rows import live_states
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure.rows import assemble


class Blur(NamedTuple):
    """How far rounding has taken each row of a chain from the exact mixture of the model's."""

    rewards: np.ndarray
    chances: np.ndarray  # As a share of each.


class Chain(NamedTuple):
    process: Process
    policy: np.ndarray | ActionTable  # A checked copy, as a result holds it.
    blur: Blur | None = None  # For a stochastic policy.


def choice_of(mdp: MDP, process: Process, policy: Policy, name: str = "policy") -> np.ndarray:
    """The rows that a deterministic policy takes."""
    if isinstance(given := read_policy(mdp, policy, name), ActionTable):
        raise ModelError(f"{name} must give one action for each state, not probabilities")
    return _choice(mdp, process, given, name)


def _choice(mdp: MDP, process: Process, given: np.ndarray, name: str) -> np.ndarray:
    actions = np.zeros(process.n_states, np.int64)
    actions[: mdp.n_states] = given
    choice = process.new_choice()
    process.over_form(find_choices, mdp._actions, actions, choice, work=len(mdp._actions))
    if (missing := choice < 0).any():
        state, action = int(missing.argmax()), actions[missing.argmax()]
        shown = mdp._names.action(action) if 0 <= action < mdp.n_actions else action
        raise ModelError(f"{name}: state {mdp._names.state(state)} has no available action {shown}")
    return choice


def chain_of(mdp: MDP, process: Process, policy: Policy) -> Chain:
    """The Markov chain of a policy of either kind. Only the states that it leaves live act."""
    chain = followed(mdp, process, policy)
    live = live_states(chain.process.tables, process.threads)
    own = Process(chain.process.form, live, process.gamma, process.threads, process.monitor)
    return chain._replace(process=own)


def followed(mdp: MDP, process: Process, policy: Policy) -> Chain:
    """As `chain_of`, but the states that act are those of `process`."""
    if isinstance(given := read_policy(mdp, policy), ActionTable):
        return _mixed(mdp, process, given)
    chain = process.chain(_choice(mdp, process, given, "policy"))
    return Chain(chain, mdp._names.placed(np.where(mdp.terminal, -1, given).astype(np.int32)))


def _mixed(mdp: MDP, process: Process, policy: ActionTable) -> Chain:
    from scipy import sparse

    tables, pairs, count = expanded(process.tables)[0], policy.pairs, process.n_states
    chances = policy.entries / np.bincount(pairs.states, policy.entries)[pairs.states]
    n_rows, state_ptr = len(chances), tables.state_ptr.astype(np.int64)
    mix = sparse.csr_array((chances, np.arange(n_rows), state_ptr), shape=(count, n_rows))
    moves = mix @ sparse.csr_array(
        (tables.probs, tables.targets, tables.row_ptr), shape=(n_rows, count)
    )
    moves.eliminate_zeros()
    rewards = mean_rewards(state_ptr, policy.entries, tables.rewards)
    parts = moves.indptr, moves.indices, moves.data, rewards
    chain = assemble(process, process.live, np.arange(count, dtype=np.uint32), *parts)

    rows = np.diff(state_ptr) - np.bincount(pairs.states[chances == 0], minlength=count)
    plain = mix @ tables.rewards  # It differs from `rewards` by any that was taken as 0.
    rounding = (rows > 1) * (rows + 2) * EPSILON * (mix @ np.abs(tables.rewards))
    # Products and sums of short binary fractions, such as a quarter, are exact.
    exact = (
        _is_short(chances) and np.array_equal(chances, policy.entries) and _is_short(tables.probs)
    )
    entries = np.diff(tables.row_ptr[tables.state_ptr])
    blur = Blur(np.abs(rewards - plain) + rounding, (not exact) * (3.0 * entries + 2) * EPSILON)
    return Chain(chain, pairs.spread(chances, 0.0, mdp._is_wide), blur)


def _is_short(chances: np.ndarray) -> bool:
    """Whether each is a multiple of 2⁻²⁶. The first few usually show that they are not."""
    shifted = (part * 2.0**26 for part in (chances[:1000], chances))
    return all((part == np.rint(part)).all() for part in shifted)
