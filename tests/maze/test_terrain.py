"""A different cost in every cell: few patterns, and everything else as for any maze."""

import io
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from maze_helpers import assert_same_maze, assert_same_model, listed, naive_model, rough_maze

import fastdp
from fastdp import Maze, ModelError, lab
from fastdp.maze import FLOOR
from fastdp.maze.formats import npz

SAVED = Path(__file__).parents[1] / "saved"


def open_field(costs, **options):
    return Maze.from_array(np.ones(np.shape(costs), bool), [(0, 0)], costs=costs, **options)


def graded():
    """More costs than a byte has tiles."""
    return open_field(1 + np.arange(400).reshape(20, 20) / 7, start=(19, 19), slip=0.2)


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"slip": 0.2},
        {"slip": 0.7, "moves": 8, "goal_reward": 5, "step_reward": -0.04},
        {"moves": 8, "pit_reward": 0},
        {"slip": 0.2, "step_reward": 0, "goal_reward": 1},
        {"step_reward": 2, "pit_reward": -1},
    ],
)
def test_models_equal_the_naive_ones(rules):
    maze = rough_maze(len(rules), **rules)
    assert maze.terrain is not None
    assert_same_model(listed(maze.to_mdp()), naive_model(maze))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("distinct", [2, 9, 251, 252, 253, 254, 40_000])
def test_any_array_of_costs_is_read_back(distinct, dtype):
    rng = np.random.default_rng(distinct)
    free, costs = rng.random((150, 130)) < 0.8, rng.integers(distinct, size=(130, 150)).T
    costs = costs.astype(dtype)
    maze = Maze.from_array(free, costs=costs)
    np.testing.assert_array_equal(maze.costs, np.where(free, costs, np.nan))
    assert maze.dearest == costs[free].max()
    assert costs.flags.writeable


def test_costs_replace_those_of_a_grid_of_numbers():
    for costs in np.full((20, 20), 3), graded().costs:
        maze = Maze.from_array(np.arange(400).reshape(20, 20) % 7 + 2, [(0, 0)], costs=costs)
        np.testing.assert_array_equal(maze.costs[1:], costs[1:])


def test_the_model_is_small():
    tables = open_field(np.random.default_rng(0).random((200, 200))).to_mdp(0.2, 8)._tables
    assert sum(array.nbytes for array in tables) < 11 * 200**2


@pytest.mark.parametrize("bad", [-1e-300, np.nan, -np.inf, np.inf])
def test_a_bad_cost_is_named_unless_its_cell_is_no_floor(bad):
    for costs in np.ones((20, 20)), graded().costs.copy():
        costs[0, 0] = costs[18, 3] = bad
        with pytest.raises(ModelError, match=r"cell \(18, 3\): a cost must be finite"):
            open_field(costs)
        free = np.arange(400).reshape(20, 20) != 363
        assert Maze.from_array(free, [(0, 0)], costs=costs).dearest < 60


def test_a_cost_that_overflows_a_reward_is_refused():
    with pytest.raises(ModelError, match="overflow"):
        open_field(graded().costs * 1e300).to_mdp(step_reward=-1e10)


def test_former_exits_become_floor_that_costs_1():
    maze = rough_maze(0)
    cell = tuple(np.argwhere(maze.kinds == FLOOR)[50].tolist())
    moved = maze.replace(goals={cell: 4}, pits=[])
    expected = np.where(maze.free & (maze.kinds != FLOOR), 1, maze.costs)
    expected[cell] = np.nan
    np.testing.assert_array_equal(moved.costs, expected)
    assert_same_model(listed(moved.to_mdp()), naive_model(moved))
    assert moved.replace(goals=maze.goals).costs[cell] == 1
    assert maze.replace(goals=[cell]).terrain is maze.terrain


def test_saving_and_pickling_keep_every_cost(tmp_path):
    maze = rough_maze(1, slip=0.2)
    maze.save(tmp_path / "m.npz")
    for found in Maze.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(maze)):
        assert_same_maze(found, maze)
        assert found.to_mdp()._fingerprint == maze.to_mdp()._fingerprint
    for name in "m.png", "m.map":
        with pytest.raises(ModelError, match="cannot"):
            maze.save(tmp_path / name)


def test_text_holds_a_few_hundred_costs(tmp_path):
    maze = open_field(np.arange(400).reshape(20, 20) % 300 / 7)
    maze.save(tmp_path / "m.txt")
    assert_same_maze(found := Maze.load(tmp_path / "m.txt"), maze)
    assert_same_model(listed(found.to_mdp()), listed(maze.to_mdp()))
    with pytest.raises(ModelError, match=r"save as \.npz"):
        open_field(np.arange(900).reshape(30, 30)).save(tmp_path / "m.txt")


def test_a_file_has_the_earliest_version_that_holds_it(tmp_path):
    for maze, version in (open_field(np.eye(20) + 0.5), 1), (graded(), 2):
        maze.save(tmp_path / "m.npz")
        with np.load(tmp_path / "m.npz") as opened:
            assert opened["fastdp_maze"] == version


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_and_gets_few_patterns(version):
    assert_same_maze(maze := Maze.load(SAVED / f"graded-maze-v{version}.npz"), graded())
    assert maze.to_mdp()._fingerprint == graded().to_mdp()._fingerprint


@pytest.mark.parametrize(
    "terrain", [np.ones((20, 19)), np.ones((20, 20), "f4"), np.eye(20), np.full((20, 20), np.nan)]
)
def test_damaged_costs_are_refused(terrain, tmp_path):
    with zipfile.ZipFile(SAVED / "graded-maze-v2.npz") as old:
        kept = {name: old.read(name) for name in old.namelist() if name != "terrain.npy"}
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as new:
        for name, data in kept.items():
            new.writestr(name, data)
        with new.open("terrain.npy", "w") as member:
            np.save(member, terrain)
    with pytest.raises(ModelError, match="its costs do not match"):
        Maze.load(tmp_path / "m.npz")


@pytest.mark.parametrize("grid", ["terrain", "fences"])
def test_a_grid_that_damage_has_hidden_is_missed(grid, tmp_path):
    path = tmp_path / "m.npz"
    if grid == "terrain":
        shutil.copy(SAVED / "graded-maze-v2.npz", path)
    else:
        Maze.from_text("+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+").save(path)
    data = bytearray(path.read_bytes())
    data[data.rindex(grid.encode())] ^= 1  # Its name in the zip's directory.
    path.write_bytes(data)
    with pytest.raises(ModelError, match=f"lacks its {grid}"):
        Maze.load(path)


def test_the_last_band_finds_damage_to_any_cost(tmp_path):
    maze, path = open_field(1 + np.arange(4000).reshape(200, 20) / 7), tmp_path / "m.npz"
    maze.save(path)
    np.testing.assert_array_equal(npz.read(path, slice(150, 200)).costs, maze.costs[150:])
    data = bytearray(path.read_bytes())
    data[data.index(maze.costs[100, 3].tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(ModelError, match=r"CRC.*terrain"):
        npz.read(path, slice(150, 200))


def test_episodes_pay_each_cell_and_the_exit():
    maze = rough_maze(2, goal_reward=7)
    result = fastdp.solve(maze.to_mdp(), 1)
    returns = lab.rollouts(maze, result, episodes=3).returns
    np.testing.assert_allclose(returns, result.values[maze.state(maze.start)])


def test_dear_ground_is_drawn_darker():
    images = pytest.importorskip("PIL.Image")
    picture = images.open(io.BytesIO(graded()._repr_png_())).convert("L")
    shades = [picture.getpixel((picture.width // 2, picture.height * k // 8)) for k in (1, 4, 7)]
    assert shades[0] > shades[1] > shades[2]


def test_a_checkpoint_of_the_first_release_still_fits_its_maze(tmp_path):
    path = shutil.copy(SAVED / "maze-checkpoint-v1.npz", tmp_path)
    maze = Maze.generate(9, 11, generator="field", pits=0.1, terrain=0.5)
    mdp = maze.to_mdp(0.2, 8, goal_reward=1, pit_reward=-1)
    resumed = fastdp.value_iteration(mdp, 0.9, checkpoint=path)
    assert len(resumed.residuals) == fastdp.value_iteration(mdp, 0.9).iterations - 2
