"""A maze's model and distances, cell by cell, and mazes to try them on."""

import math
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from fastdp import Maze
from fastdp.maze import FLOOR, GOAL, PIT, WALL
from fastdp.maze.pits import surcharges

EXAMPLES = Path(__file__).parent.parent / "mazes"
STEPS = [(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)]
COMPASS = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]


def public(name):
    if "FASTDP_DATA" not in os.environ:
        pytest.skip("set FASTDP_DATA to the folder of public maze files")
    return Path(os.environ["FASTDP_DATA"]) / name


def passes(maze, cell, step):
    (r, c), (down, right) = cell, step
    if down and right:
        ways = [(cell, (down, 0)), ((r + down, c), (0, right))]
        ways += [(cell, (0, right)), ((r, c + right), (down, 0))]
        return all(passes(maze, *way) for way in ways)
    there = r + down, c + right
    if not (0 <= there[0] < maze.shape[0] and 0 <= there[1] < maze.shape[1]):
        return False
    fenced = maze.fences is not None and maze.fences[min(cell, there)] & (1 if down else 2)
    return maze.tiles[there] != WALL and not fenced


def naive_model(maze):
    """{(state, action): (reward, {next state: probability})}"""
    rules, costs, model = maze.settled_rules(), maze.costs, {}
    extra = surcharges(maze, maze.rules)  # test_pits.py checks these.
    for cell in map(tuple, np.argwhere(maze.kinds == FLOOR).tolist()):
        for action, step in enumerate(STEPS[: rules.moves]):
            reward = rules.step_reward * costs[cell]
            reward *= rules.diagonal_cost if all(step) else 1
            turn, outcomes = 8 // rules.moves, defaultdict(float)
            for veer, chance in (
                (0, 1 - rules.slip),
                (turn, rules.slip / 2),
                (-turn, rules.slip / 2),
            ):
                taken = COMPASS[(COMPASS.index(step) + veer) % 8]
                there = tuple(np.add(cell, taken)) if passes(maze, cell, taken) else cell
                kind, amount = maze.legend[maze.tiles[there]].tolist()
                if kind != FLOOR:
                    usual = rules.goal_reward if kind == GOAL else rules.pit_reward
                    reward += chance * (usual if math.isnan(amount) else amount)
                if extra is not None and maze.tiles[there] == PIT:
                    reward -= chance * extra[maze.state(cell)]
                if chance:
                    outcomes[maze.state(there)] += chance
            model[maze.state(cell), action] = reward, dict(outcomes)
    return model


def listed(mdp):
    """A model in the form that `naive_model` gives."""
    csr, model = mdp.to_csr(), {}
    for state in range(mdp.n_states):
        for row in range(csr.state_ptr[state], csr.state_ptr[state + 1]):
            entries = slice(csr.row_ptr[row], csr.row_ptr[row + 1])
            outcomes = dict(zip(csr.next_states[entries].tolist(), csr.probs[entries], strict=True))
            assert len(outcomes) == entries.stop - entries.start
            model[state, int(csr.actions[row])] = csr.rewards[row], outcomes
    return model


def assert_same_model(found, expected):
    assert found.keys() == expected.keys()
    for key, (reward, outcomes) in expected.items():
        assert math.isclose(found[key][0], reward, abs_tol=1e-9), key
        assert found[key][1].keys() == outcomes.keys(), key
        assert all(math.isclose(found[key][1][to], p) for to, p in outcomes.items()), key


def amounts(maze):
    return np.where(maze.kinds == FLOOR, maze.costs, maze.legend["amount"][maze.tiles])


def assert_same_maze(found, expected):
    assert (found.shape, found.start, found.rules) == (
        expected.shape,
        expected.start,
        expected.rules,
    )
    np.testing.assert_array_equal(found.kinds, expected.kinds)
    np.testing.assert_array_equal(amounts(found), amounts(expected))
    np.testing.assert_array_equal(found.fences, expected.fences)


def hops(maze, sources):
    """The straight moves from `sources` to each cell that they reach."""
    found, queue = dict.fromkeys(sources, 0), list(sources)
    for cell in queue:
        for down, right in STEPS[:4]:
            there = cell[0] + down, cell[1] + right
            if there not in found and passes(maze, cell, (down, right)):
                found[there] = found[cell] + 1
                queue.append(there)
    return found


def rough_maze(seed, **rules):
    """A field with pits and goals, and too many different costs for a tile each."""
    rng = np.random.default_rng(seed)
    plain = Maze.generate(25, 22, seed, generator="field", pits=0.03, goals=3)
    costs = np.where(plain.free, rng.uniform(0.5, 9, plain.shape), np.nan)
    return Maze.from_array(
        plain.free, plain.goals, start=plain.start, pits=plain.pits, costs=costs, **rules
    )


def random_maze(seed, fences=False):
    """A small maze without a border, and with a random choice of every feature."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 9, 2))
    free = rng.random(shape) < rng.choice([0.5, 0.8, 1])
    free.flat[rng.integers(free.size)] = True
    cells = list(map(tuple, rng.permutation(np.argwhere(free)).tolist()))
    goals, pits = np.split(np.array(cells[: rng.integers(1, 12)]), [rng.integers(1, 6)])
    goals, pits = (
        {tuple(cell): rng.normal() for cell in exits} if rng.random() < 0.5 else exits
        for exits in (goals, pits)
    )
    maze = Maze.from_array(
        free,
        goals,
        pits=pits,
        start=cells[rng.integers(len(cells))],
        costs=[None, rng.integers(0, 12, shape), rng.random(shape)][rng.integers(3)],
        slip=rng.choice([0, 0.2, 2 / 3, 1]),
        moves=rng.choice([4, 8]),
        step_reward=rng.choice([-1, -0.04, 0]),
        goal_reward=rng.choice([0, 1]),
        pit_reward=[None, 0, -1][rng.integers(3)],
        diagonal_cost=rng.choice([1, math.sqrt(2)]),
    )
    if not fences:
        return maze
    return Maze(**vars(maze) | {"fences": rng.choice(np.uint8([0, 0, 0, 1, 2, 3]), shape)})
