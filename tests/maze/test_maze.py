import contextlib
import pickle

import numpy as np
import pytest
from maze_helpers import (
    EXAMPLES,
    assert_same_maze,
    assert_same_model,
    hops,
    listed,
    naive_model,
    random_maze,
)

import fastdp
from fastdp import Maze, ModelError
from fastdp.maze import FLOOR, PIT, compiler
from fastdp.maze.formats import npz

OPEN = np.ones((3, 3), bool)


def arrows(maze, result):
    return maze.arrows(result.policy).replace(" ", "").split("\n")


@pytest.mark.parametrize("fences", [False, True])
def test_models_equal_the_naive_ones(fences):
    for seed in range(80):
        maze = random_maze(seed, fences)
        assert_same_model(listed(maze.to_mdp()), naive_model(maze))


def test_a_reward_for_each_of_many_exits_overflows_no_key():
    rng = np.random.default_rng(0)
    goals = {tuple(cell): rng.normal() for cell in np.argwhere(rng.random((30, 30)) < 0.5)}
    maze = Maze.from_array(np.ones((30, 30)), goals, costs=rng.random((30, 30)), slip=0.2, moves=8)
    assert_same_model(listed(maze.to_mdp()), naive_model(maze))


def test_a_large_maze_has_few_patterns():
    maze = Maze.generate(601, 601, loops=0.3)
    assert maze.to_mdp(slip=0.2)._tables.patterns.max() == 15


def test_a_band_read_alone_compiles_as_within_the_whole(tmp_path):
    maze = Maze.generate(21, 15, generator="field", pits=0.1, terrain=0.3).replace(
        slip=0.2, moves=8
    )
    maze.save(path := tmp_path / "m.npz")
    assert npz.shape(path) == (21, 15)
    band = npz.read(path, slice(6, 13))
    part = compiler.model_of(band, band.settled_rules(21 * 15), np.arange(7) % 6 > 0)
    expected = {
        (state - 90, action): (reward, {to - 90: p for to, p in outcomes.items()})
        for (state, action), (reward, outcomes) in naive_model(maze).items()
        if 7 <= state // 15 < 12
    }
    assert_same_model(listed(part), expected)


def test_cut_off_cells_are_found_and_hold_minus_infinity():
    for seed in range(40):
        maze = random_maze(seed, seed % 2)
        expected = maze.free.copy()
        expected[tuple(np.transpose(list(hops(maze, maze.goals + maze.pits))))] = False
        np.testing.assert_array_equal(maze.cut_off(), expected)
        if not (maze.costs == 0).any():
            values = fastdp.solve(maze.to_mdp(step_reward=-1), 1).values
            np.testing.assert_array_equal(maze.to_grid(values) == -np.inf, expected)


def test_the_four_by_four_grid():
    maze = Maze.load(EXAMPLES / "grid4x4.txt")
    mdp, distance = maze.to_mdp(), 6 - np.add.outer(range(4), range(4))
    expected = np.where(distance > 0, -(1 - 0.9 ** (distance - 1.0)) / 0.1, 0)
    for method in (fastdp.solve, fastdp.value_iteration, fastdp.policy_iteration):
        np.testing.assert_allclose(maze.to_grid(method(mdp, 0.9).values), expected, atol=1e-6)
    run = fastdp.value_iteration(mdp, 0.9, theta=1e-6, initial_values=np.zeros(16))
    assert (run.iterations, run.residuals[-1]) == (6, 0)
    assert fastdp.policy_iteration(mdp, 0.9, initial_policy=np.zeros(16, int)).iterations <= 7


@pytest.mark.parametrize("method", ["solve", "value_iteration", "policy_iteration"])
def test_the_four_by_three_world(method):
    maze, method = Maze.load(EXAMPLES / "world4x3.txt"), getattr(fastdp, method)
    result = method(maze.to_mdp(), 1)
    expected = [
        [0.811558, 0.867808, 0.917808, 0],
        [0.761558, np.nan, 0.660274, 0],
        [0.705308, 0.655308, 0.611416, 0.387925],
    ]
    np.testing.assert_allclose(maze.to_grid(result.values), expected, atol=2e-6)
    assert arrows(maze, result) == ["→→→G", "↑#↑P", "↑←←←"]
    assert maze.route(result.policy).tolist() == [[2, 0], [1, 0], [0, 0], [0, 1], [0, 2], [0, 3]]
    result = method(maze.to_mdp(), 0.9)
    assert arrows(maze, result)[2] == "↑→↑←"
    assert result.values[maze.state((2, 0))] == pytest.approx(0.350827, abs=2e-6)


@pytest.mark.parametrize(("in_place", "sweeps", "settled"), [(False, 46, 12), (True, 31, 8)])
def test_sweep_counts_of_the_four_by_three_world(in_place, sweeps, settled):
    mdp = Maze.load(EXAMPLES / "world4x3.txt").to_mdp()
    controls = {"theta": 1e-12, "initial_values": np.zeros(12), "track_policy": True}
    result = fastdp.value_iteration(mdp, 1, in_place=in_place, **controls)
    assert (result.iterations, result.policy_settled) == (sweeps, settled)


def test_a_pit_is_no_short_cut_by_default():
    maze = Maze.generate(41, 41, pits=0.2, terrain=0.5)
    route = maze.route(fastdp.solve(maze.to_mdp(), 1).policy)
    assert tuple(route[-1]) == maze.goals[0]


def test_a_route_that_never_ends_is_none():
    maze = Maze.from_array(OPEN, [(2, 2)], start=(0, 0))
    for policy in ([0] * 9, [3, 2, 0, 0, 0, 0, 0, 0, 0], [3, -1, 0, 0, 0, 0, 0, 0, 0]):
        assert maze.route(policy) is None
    assert maze.route([7] * 9).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert maze.route([0] * 9, start=(2, 2)).tolist() == [[2, 2]]


def test_going_between_cells_and_states():
    maze = Maze.from_array([[0, 1, 0], [0, 0, 0]], (0, 2))
    assert maze.cell(maze.state((1, 2))) == (1, 2)
    assert maze.cell(maze.state([(1, 0), (0, 2)])).tolist() == [[1, 0], [0, 2]]
    assert maze.to_grid(np.arange(6, dtype=np.uint8)).tolist() == [[0, -1, 2], [3, 4, 5]]
    assert np.isnan(maze.to_grid(np.ones((6, 4)))[0, 1]).all()
    assert maze.from_grid(maze.to_grid(np.ones(6))).tolist() == [1, 0, 1, 1, 1, 1]
    assert maze.arrows([1, -1, -1, 3, 3, 0], np.arange(6) == 3) == "↓  #  G\n→* →  ↑"


def test_a_maze_shares_nothing_with_its_caller_and_pickles():
    free = OPEN.copy()
    maze = Maze.from_array(free, [(0, 0)], pits={(1, 1): -5})
    free[:] = False
    moved = maze.replace(goals=[(1, 1)], slip=0.5)
    assert (maze.goals, maze.kinds[1, 1], maze.n_free) == ([(0, 0)], PIT, 9)
    assert (moved.goals, moved.pits, moved.kinds[0, 0]) == ([(1, 1)], [], FLOOR)
    assert_same_maze(copy := pickle.loads(pickle.dumps(maze)), maze)
    assert isinstance(copy, Maze) and not copy.tiles.flags.writeable


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Maze.from_array(OPEN).to_mdp(), "no goal.*--goal"),
        (lambda: Maze.from_array(OPEN, [(3, 0)]), r"goal \(3, 0\) is outside"),
        (lambda: Maze.from_array(OPEN, [(-1, 0)]), "outside"),
        (lambda: Maze.from_array(np.eye(2) > 0, [(0, 1)]), r"goal \(0, 1\) is a wall"),
        (lambda: Maze.from_array(OPEN, [(0.5, 1)]), "pair of integers"),
        (lambda: Maze.from_array(OPEN, [(0, 0)], pits=[(0, 0)]), "also a goal"),
        (lambda: Maze.from_array([[0, 0.5]]), r"cell \(0, 1\) holds 0.5"),
        (lambda: Maze.from_array([[0, 1], [1]]), "differ in length"),
        (lambda: Maze.from_array(OPEN, costs=-1.0 * OPEN), "not negative"),
        (lambda: Maze.from_array(OPEN, (0, 0)).to_mdp(slip=1.5), "slip must be from 0 to 1"),
        (lambda: Maze.from_array(OPEN, (0, 0)).to_mdp(moves=6), "4 or 8"),
        (lambda: Maze.from_array(OPEN, (0, 0)).to_mdp(step=1), "unknown setting.*step_reward"),
        (lambda: Maze.from_array(OPEN).to_grid([1, 2]), "9 states"),
        (lambda: Maze.from_array(OPEN).route([0] * 9), "no start"),
        (lambda: Maze.from_array(OPEN).arrows([8] * 9), "actions are 0 to 7"),
        (lambda: Maze.from_array(np.broadcast_to(True, (10**5, 10**5))), "must have 1 to"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, message):
    with pytest.raises(ModelError, match=message):
        make()


def test_odd_arguments_give_a_model_or_an_error(rounds=1500):
    odd = [None, 0, -1, 2, 0.5, np.nan, np.inf, 10**30, "a", [], [[]], (1, 1), [(0, 1)], {}, 1j]
    odd += [
        OPEN,
        OPEN * 2.5,
        np.eye(3),
        OPEN[:0],
        {(1, 1): 2},
        {(1, 1): "a"},
        {3: 1},
        [(0,), (1, 1)],
    ]
    odd += [np.array(1), {(1, 1): [1, 2], (0, 0): 1}, [(0, 0), (1, 1)], {((0, 0), (1, 1)): 1}]
    names = [
        "free",
        "goals",
        "start",
        "pits",
        "costs",
        "slip",
        "moves",
        "step_reward",
        "pit_reward",
    ]
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        given = {"free": OPEN, "goals": [(2, 2)]}
        given |= {str(name): odd[rng.integers(len(odd))] for name in rng.choice(names, 2)}
        with contextlib.suppress(ModelError):
            maze = Maze.from_array(**given)
            assert maze.to_mdp().n_states == maze.cut_off().size


@pytest.mark.parametrize("name", ["free", "kinds", "costs", "tiles", "fences"])
@pytest.mark.parametrize("seed", range(4))
def test_writing_to_a_mazes_grids_raises(name, seed):
    with pytest.raises(ValueError, match="read-only"):
        getattr(random_maze(seed, fences=True), name)[0, 0] = 0
