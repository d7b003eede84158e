"""A goal that pays for ever is solved like one that ends the episode."""

import numpy as np
import pytest

import fastdp


def corridor(length, slip):
    """Action 0 goes left and action 1 right. The last state stays, paying 0.5 or 1."""
    states = np.arange(length)
    ahead = np.stack([np.maximum(states - 1, 0), states + 1], axis=1)
    ahead[-1] = length - 1
    targets = np.stack([ahead, np.c_[states, states]], axis=2).ravel()
    rewards = np.zeros(2 * length)
    rewards[-2:] = 0.5, 1
    pointers = np.arange(0, 2 * length + 1, 2), np.arange(0, 4 * length + 1, 2)
    return fastdp.MDP.from_csr(*pointers, targets, np.tile([1 - slip, slip], 2 * length), rewards)


@pytest.mark.parametrize("slip", [0.0, 0.2])
@pytest.mark.parametrize("gamma", [0.5, 0.999])
def test_every_state_heads_for_the_goal(slip, gamma):
    result = fastdp.solve(corridor(5000, slip), gamma)
    step = gamma * (1 - slip) / (1 - gamma * slip)
    exact = step ** np.arange(5000.0)[::-1] / (1 - gamma)
    assert result.error_bound <= 1e-6
    assert np.abs(result.values - exact).max() <= result.error_bound + 1e-9
    assert (result.policy == 1).all()
    assert result.sweeps < 50


@pytest.mark.parametrize("method", [fastdp.value_iteration, fastdp.policy_iteration])
@pytest.mark.parametrize("slip", [0.0, 0.2])
def test_the_named_methods_head_for_it_too(method, slip):
    result = method(corridor(5000, slip), 0.5)
    assert result.converged
    assert (result.policy == 1).all()


@pytest.mark.parametrize("slip", [0.0, 0.2])
def test_walled_in_cells_leave_a_maze_in_its_patterns(slip, monkeypatch):
    free, costs = np.ones((40, 40), bool), np.ones((40, 40))
    free[4:7, 4:10], free[5, [5, 7, 8]], costs[5, [5, 7, 8]] = False, True, (3, 1, 2)
    maze = fastdp.Maze.from_array(free, [(20, 20)], costs=costs)
    monkeypatch.delattr("fastdp.solvers.routes.absorbing.PlainRows")
    result = fastdp.solve(maze.to_mdp(slip=slip), 0.99)
    assert result.converged and "policy iteration" not in result.routes
    np.testing.assert_allclose(maze.to_grid(result.values)[5, [5, 7]], [-300, -100])
