"""A pit with no stated reward is never a short cut."""

from dataclasses import replace

import numpy as np
import pytest
from maze_helpers import assert_same_model, listed, naive_model, random_maze

import fastdp
from fastdp import Maze
from fastdp.maze import FLOOR, PIT, pits


def corridor(length, **rules):
    return Maze.from_array(
        np.ones((1, length), bool), [(0, length - 1)], start=(0, 1), pits=[(0, 0)], **rules
    )


def gauntlet(length, **rules):
    """A corridor with pits all along both sides."""
    sides = np.ones((3, length), bool)
    sides[1] = False
    return Maze.from_array(sides | True, [(1, length - 1)], start=(1, 0), pits=sides, **rules)


def walk_costs(maze):
    """The expected cost to a goal where a fall stays put, by plain value iteration."""
    falls = np.flatnonzero(maze.kinds == PIT)
    rows = naive_model(maze.replace(pit_reward=0))
    costs = np.zeros(maze.tiles.size)
    for _ in range(400):
        best = {}
        for (state, _), (reward, outcomes) in rows.items():
            after = sum(p * costs[state if to in falls else to] for to, p in outcomes.items())
            best[state] = min(best.get(state, np.inf), after - reward)
        costs[list(best)] = list(best.values())
    return costs


@pytest.mark.parametrize("slip", [0, 0.2, 0.6, 0.9])
def test_a_corridor_is_walked_to_its_goal(slip):
    maze = corridor(33, slip=slip)
    result = fastdp.solve(maze.to_mdp(), 1)
    assert result.values[1] == pytest.approx(-31 / (1 - slip))
    assert maze.route(result.policy)[-1].tolist() == [0, 32]


@pytest.mark.parametrize("gamma", [1, 0.999, 0.9])
@pytest.mark.parametrize(
    "rules",
    [
        {"slip": 0.2},
        {"slip": 0.45, "step_reward": -0.04, "goal_reward": -50},
        {"slip": 0.3, "moves": 8, "diagonal_cost": 40},
        {"slip": 0.3, "costs": np.arange(600).reshape(3, 200) % 7},
    ],
)
def test_a_walk_that_is_all_but_sure_to_fall_still_heads_for_the_goal(rules, gamma):
    maze = gauntlet(200, **rules)
    result = fastdp.solve(maze.to_mdp(), gamma)
    assert result.converged and np.isfinite(result.values).all()
    route = maze.route(result.policy)
    if route is None:  # With eight moves it can wait in safety, and a discount makes that cheap.
        assert gamma < 1 and "moves" in rules
    else:
        assert route[-1].tolist() == [1, 199]


@pytest.mark.parametrize("size", [41, 121])
def test_no_route_of_an_icy_maze_ends_in_a_pit(size):
    maze = Maze.generate(size, size, pits=0.2, terrain=0.3).replace(slip=0.2)
    policy = fastdp.solve(maze.to_mdp(), 1).policy
    for cell in np.argwhere(maze.kinds == FLOOR)[::37]:
        route = maze.route(policy, tuple(cell))
        assert route is None or maze.kinds[tuple(route[-1])] != PIT


def test_walking_on_always_beats_falling():
    for seed in range(120):
        maze = random_maze(seed, seed % 2)
        rules = replace(maze.rules, pit_reward=None, step_reward=-0.5)
        maze = replace(maze, rules=rules)
        assert_same_model(listed(maze.to_mdp()), naive_model(maze))
        extra = pits.surcharges(maze, rules)
        falling = maze.settled_rules().pit_reward - (0 if extra is None else extra)
        fenced_off = replace(maze, tiles=maze.tiles * (maze.kinds != PIT), start=None)
        hopeful = ((maze.kinds == FLOOR) & ~fenced_off.cut_off()).ravel()
        for gamma in (1, 0.9):
            assert (fastdp.solve(maze.to_mdp(), gamma).values > falling)[hopeful].all()


def test_the_surcharge_is_twice_the_walk_that_was_left():
    maze = gauntlet(12, slip=0.5, step_reward=-3, costs=np.arange(36).reshape(3, 12) % 4 + 1)
    np.testing.assert_allclose(pits.surcharges(maze, maze.rules), 2 * walk_costs(maze), atol=1e-4)


def test_where_the_fine_suffices_nothing_is_added():
    maze = gauntlet(4, slip=0.1)
    assert_same_model(listed(maze.to_mdp()), listed(maze.to_mdp(pit_reward=-24)))


def test_a_large_field_needs_no_surcharge_though_some_cells_can_only_fall():
    field = Maze.generate(121, 121, generator="field", pits=0.02)
    free = field.free.copy()
    free[1, :3], free[0, :2] = False, True
    holes = [(0, 0), *(cell for cell in field.pits if free[cell])]
    maze = Maze.from_array(free, field.goals, pits=holes, slip=0.2)
    mdp = maze.to_mdp()
    assert mdp._fingerprint == maze.to_mdp(pit_reward=-2 * 121**2)._fingerprint
    assert mdp._tables.patterns.max() < 100


def test_a_walk_on_the_borderline_is_judged_exactly():
    maze = Maze.from_text(["P.G"], slip=0.2)  # Its fine is 6, so a walk may cost up to 5.
    for cost, needed in (4.9, False), (5.1, True):
        error = 0.2 * (-1) ** needed  # A rough solve lies on the wrong side.

        def values_of(mdp, tol, rtol, cost=cost, error=error):
            return np.array([0, -cost - error * (rtol > 0), 0])

        assert (pits.surcharges(maze, maze.rules, values_of=values_of) is not None) == needed


def test_a_pit_is_no_way_round_a_worse_one():
    maze = Maze.from_array(np.ones((1, 3), bool), [(0, 2)], pits=[(0, 0)])
    legend = np.append(maze.legend, np.array((PIT, -1000), maze.legend.dtype))
    assert replace(maze, legend=legend).settled_rules().pit_reward < -1000


def test_a_dear_diagonal_between_pits_is_still_taken():
    maze = Maze.from_text(["SP", "PG"], moves=8, diagonal_cost=40)
    assert fastdp.solve(maze.to_mdp(), 1).values[0] == -40


@pytest.mark.parametrize("suffix", [".txt", ".npz"])
@pytest.mark.parametrize("size", [41, 103])
def test_a_fall_costs_the_same_once_saved(tmp_path, suffix, size):
    maze = Maze.generate(size, size, pits=0.2, terrain=0.3).replace(slip=0.2)
    maze.save(tmp_path / f"m{suffix}")
    assert Maze.load(tmp_path / f"m{suffix}").to_mdp()._fingerprint == maze.to_mdp()._fingerprint
