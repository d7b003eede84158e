"""Models that fool or stall solvers, each with a known answer."""

import warnings
from functools import partial

import numpy as np
import pytest

import fastdp
from fastdp import Maze, evaluate_policy, policy_iteration, solve, tuning, value_iteration
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.process import Check
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.components import by_components
from fastdp.solvers.routes.linear import swept
from fastdp.solvers.structure.exits import Exits

EXACT = [solve, policy_iteration]
METHODS = [*EXACT, value_iteration, partial(policy_iteration, eval_sweeps=3)]


def model(states):
    """From each state's list of (reward, [(next state, chance), ...]); an empty one is terminal."""
    rows = [row for state in states for row in state]
    targets, probs = zip(*(entry for _, entries in rows for entry in entries), strict=True)
    return fastdp.MDP.from_csr(
        np.cumsum([0, *map(len, states)]),
        np.cumsum([0, *(len(entries) for _, entries in rows)]),
        targets,
        probs,
        [reward for reward, _ in rows],
        terminal=np.array([not state for state in states]),
    )


def assert_proved(result, truth):
    assert result.converged
    assert np.abs(result.values - truth).max() <= result.error_bound + 1e-15 * np.abs(truth).max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("length", [8, 25, 100])
def test_haddad_and_monmeges_chain_is_never_wrongly_converged(method, length):
    """Either end takes `length` lucky steps in a row, so values barely move from a wrong 0."""
    states = [[(0.0, [(1, 0.7), (length + 1, 0.3)])]]
    for start, prize in (0, 1.0), (length, 0.0):
        for step in range(1, length):
            states.append([(prize / 2 * (step == length - 1), [(start + step + 1, 0.5), (0, 0.5)])])
        states.append([])
    cap = {"max_iterations": 2000} if length > 8 and method not in EXACT else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastdp.ConvergenceWarning)
        result = method(model(states), 1, **cap)
    error = abs(result.values[0] - 0.7)
    assert error <= result.error_bound + 1e-15
    assert error <= 1e-6 or not result.converged
    assert result.converged or length > 8


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("chance", [1e-9, 1e-20])
def test_a_sticky_state(method, chance):
    for reward in -1, chance:
        sticky = model([[(reward, [(0, 1 - chance), (1, chance)])], []])
        assert_proved(method(sticky, 1), np.array([reward / chance, 0]))


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("heads", [0.5, 0.55])
def test_a_gambler_who_may_stake_nothing(method, heads):
    goal = 300
    stakes = [range(min(purse, goal - purse) + 1) for purse in range(goal)]
    states = [
        [(heads * (s + k == goal), [(s + k, heads), (s - k, 1 - heads)]) for k in stakes[s]]
        for s in range(1, goal)
    ]
    weights = np.cumsum(((1 - heads) / heads) ** np.arange(goal))  # Staking 1 is optimal.
    result = method(model([[], *states, []]), 1)
    assert_proved(result, np.array([0, *weights[:-1] / weights[-1], 0]))
    assert (result.policy[1:-1] > 0).all()
    assert result.sweeps < 5000


@pytest.mark.parametrize("method", EXACT)
def test_a_long_chain_that_pays(method):
    length = 20_000
    result = method(model([*([(1.0, [(s + 1, 1.0)])] for s in range(length)), []]), 1)
    assert_proved(result, np.arange(length, -1, -1))
    assert result.sweeps < 100


@pytest.mark.parametrize("method", METHODS)
def test_a_discount_next_to_one_is_proved_like_none(method):
    mdp, gamma = Maze.generate(41, 41).to_mdp(), 1 - 1e-12
    moves = -solve(mdp, 1).values
    result = method(mdp, gamma)
    assert result.status == "converged"
    assert_proved(result, np.expm1(moves * np.log1p(gamma - 1)) / (1 - gamma))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_shortsighted_policy_still_arrives(method, slip):
    maze = Maze.generate(61, 61)
    mdp = maze.to_mdp(slip=slip)
    policy = method(mdp, 0.5).policy
    assert np.isfinite(evaluate_policy(mdp, policy, 1).values).all()
    assert len(maze.route(policy)) == len(maze.route(solve(mdp, 1).policy))


@pytest.mark.parametrize("options", [{}, {"eval_sweeps": 3}, {"by_sweeps": True}])
@pytest.mark.parametrize("slip", [0, 0.2])
def test_policy_iteration_from_a_policy_that_never_arrives(options, slip):
    mdp = Maze.generate(31, 31, loops=0.05).to_mdp(slip=slip)
    result = policy_iteration(mdp, 1, initial_policy=np.zeros(mdp.n_states, int), **options)
    assert result.converged
    np.testing.assert_allclose(result.values, solve(mdp, 1).values, rtol=0, atol=2e-6)


def test_policy_iteration_starts_toward_the_exits():
    mdp = Maze.generate(81, 81).to_mdp(slip=0.2)
    result = policy_iteration(mdp, 0.999, by_sweeps=True)
    assert result.iterations <= 3
    np.testing.assert_allclose(result.values, solve(mdp, 0.999).values, rtol=0, atol=2e-6)


def test_a_random_walk_too_long_for_its_residual_to_prove():
    length = 400_000
    states = np.arange(length + 1)
    mdp = fastdp.MDP.from_csr(
        2 * np.arange(length + 2),
        np.arange(2 * length + 3),
        (states[:, None] + [-1, 1]).clip(0, length).ravel(),
        np.ones(2 * length + 2),
        np.full(2 * length + 2, -0.1),
        terminal=states % length == 0,
    )
    result = evaluate_policy(mdp, np.full((length + 1, 2), 0.5), 1)
    assert_proved(result, -0.1 * (states * (length - states)))
    assert result.error_bound < 1e-8 * -result.values.min()


def test_gains_do_not_creep_along_corridors_past_pits():
    mdp = Maze.generate(151, 151, pits=0.02).to_mdp(slip=0.2)
    result = solve(mdp, 1)
    assert result.converged and result.iterations < 50
    backed_up = fastdp.bellman_backup(mdp, result.values, 1)
    np.testing.assert_allclose(backed_up, result.values, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_huge_and_tiny_rewards(method):
    for size in 1e-300, 1e300:
        result = method(model([[(size, [(0, 1.0)])]]), 0.5, tol=1e-9 * size)
        assert_proved(result, np.array([2 * size]))
    with pytest.raises(fastdp.ModelError, match="overflow"):
        method(model([[(1e308, [(0, 1.0)])]]), 0.9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e-250, 1e250])
def test_the_residual_aimed_for_neither_overflows_nor_underflows(size):
    exits = Exits(process_of(model([[(-size, [(1, 1.0)])], [(-size, [(2, 1.0)])], []]), 1))
    assert exits.residual_for(1e-6 * size, -2 * size) / size == pytest.approx(5e-7, rel=1e-5)


def test_a_subnormal_residual_is_not_chased_for_ever():
    exits = Exits(process_of(model([[(-1e-318, [(0, 0.5), (1, 0.5)])], []]), 1 - 2**-53))
    check = Check(2e-315, -2e-318, -2e-318, 8e-319, -1e-300, 0.0, 1e-323, np.inf, 1)
    assert not Tolerance().lags(exits, check)


def test_sweeps_give_up_on_a_chain_that_goes_round_for_ever():
    loop = model([[(-1.0, [(1, 1.0)])], [(-1.0, [(0, 1.0)])], []])
    process = process_of(loop, 1)
    assert swept(process.chain(process.new_choice()), 0.05) is None


def test_states_before_a_component_that_skips_its_sweeps_are_solved(monkeypatch):
    monkeypatch.setattr(tuning, "SPRAWLING", 2)
    ring = [[(-1.0, [((state + 1) % 3, 0.5), (3, 0.5)])] for state in range(3)]
    exits = Exits(process_of(model([*ring, [(-5.0, [(4, 1.0)])], []]), 1))
    solution = by_components(exits, Tolerance(1e-9), sweep=False)
    np.testing.assert_allclose(solution.values, [-7, -7, -7, -5, 0], rtol=0, atol=1e-9)
