"""Each kind of structure takes the route that suits it, in a bounded number of backups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastdp
from bench import grids, models
from fastdp import MDP, Maze
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.routes.direct import Elimination
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.end_components import end_components
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.pruning import RowGraph
from fastdp.solvers.structure.reductions import reduce


def free_moves(size, obstacles, slip):
    return grids.pits(grids.field(size, obstacles, 0), slip, 1.0, 0.1, 0.0, 1.0, cost=0.0)


def few_free_moves(size, share):
    free = grids.field(size, 0, 0)
    return grids.walk(free, 0.2, 1.0, cost=np.random.default_rng(0).random(free.sum()) > share)


# A model, the first route that it takes, and the most backups a state.
STRUCTURES = {
    "acyclic": (lambda: models.acyclic(20_000, 100, 0), "components", 1),
    "inventory": (lambda: models.inventory(100, 40), "components", 1),
    "chain": (lambda: models.chain(300, 50, 1.0, 0), "components", 80),
    "discounted chain": (lambda: models.chain(300, 50, 0.999, 0), "components", 80),
    "maze": (lambda: grids.walk(grids.maze(101, 0.05, 0), 0, 1.0), "search", 2),
    "slippery maze": (lambda: grids.walk(grids.maze(101, 0.05, 0), 0.2, 1.0), "wavefront", 30),
    "random": (lambda: models.garnet(5000, 4, 5, 0.99, 0), "policy iteration", 80),
    "random with one exit": (lambda: models.random_exit(20_000, 0), "policy iteration", 300),
    "queue": (lambda: models.queue(100, 0.999), "policy iteration", 400),
    "laps": (lambda: grids.laps(80, 1 - 1e-6), "policy iteration", 200),
    "reward field": (lambda: grids.reward_field(100, 0.999, 0), "policy iteration", 500),
    "river": (lambda: models.river(10_000, 0.9999), "policy iteration", 900),
    "gambler": (lambda: models.gambler(10_000, 10, 18 / 38), "components", 300),
    "a few free moves": (lambda: few_free_moves(120, 0.02), "wavefront", 120),
    "patient and random": (lambda: models.garnet(9000, 4, 5, 1 - 1e-6, 0), "policy iteration", 90),
    "lake": (lambda: grids.lake(100, 0.1, 0), "components", 600),
    "free moves": (lambda: free_moves(201, 0.1, 0.2), "components", 100),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_backups_are_bounded(name):
    build, route, most = STRUCTURES[name]
    *arrays, gamma = build()
    mdp = MDP.from_csr(*arrays)
    result = fastdp.solve(mdp, gamma)
    assert result.converged and result.routes[0] == route
    assert result.backups <= most * mdp.n_states
    backed_up = fastdp.bellman_backup(mdp, result.values, gamma)
    assert_allclose(backed_up, result.values, rtol=0, atol=2 * result.error_bound + 1e-12)


def test_the_average_of_a_queue_costs_about_what_its_discounted_total_does():
    mdp = MDP.from_csr(*models.queue(100, 0.999)[:-1])
    assert fastdp.average_reward(mdp).backups < 2.5 * fastdp.solve(mdp, 0.999).backups


def nested_end_components(count, size):
    """Rings in a row. Each can also step to both its neighbours at once, and the last may end.

    Only once the last ring is split off is the one before it seen to be closed, and so on.
    """
    rings, end = np.arange(count * size).reshape(count, size), count * size
    sides = np.append(rings[0, 0], rings[:-1, 0]), np.append(rings[1:, 0], end)
    targets = np.zeros((end + 1, 2, 2), int)
    targets[:-1] = np.roll(rings, 1, axis=1).reshape(-1, 1, 1)
    targets[rings[:, 0], 1] = np.stack(sides, axis=1)
    rewards = (targets == end) @ np.array([0.1, 0.9])
    return MDP.from_csr(
        *models.regular(targets, [0.1, 0.9], rewards, 1.0, np.arange(end + 1) == end)[:-1]
    )


@pytest.mark.parametrize(("count", "size"), [(5000, 1), (5000, 2), (1000, 30), (50, 1000)])
def test_nested_end_components_take_a_few_searches(count, size, monkeypatch):
    mdp, searches, search = nested_end_components(count, size), [], graphs.components_within
    monkeypatch.setattr(graphs, "components_within", lambda *a: searches.append(1) or search(*a))
    assert_allclose(fastdp.solve(mdp, 1).values[:-1], 1, atol=1e-6)
    assert len(searches) < 12


def test_a_chain_of_traps_takes_a_few_searches(monkeypatch):
    """Each state may wait, or gamble on the goal against the next. The last gamble is on a trap."""
    count, searches, search = 5000, [], graphs.search_back
    table = {s: {0: [(1, s, -1)], 1: [(0.5, "goal", -1), (0.5, s + 1, -1)]} for s in range(count)}
    table |= {count: {0: [(1, count, -1)]}, "goal": {}}
    mdp = MDP.from_function(table.get, [0])
    monkeypatch.setattr(graphs, "search_back", lambda *a: searches.append(1) or search(*a))
    assert np.isinf(fastdp.reach_reward(mdp, "goal").values).sum() == count + 1
    assert len(searches) < 6


def test_many_stiff_components_are_solved_together():
    """Pairs that swap a trillion times before passing on to the next pair."""
    count, chance = 3000, 2.0**-40
    states = np.arange(2 * count + 1)
    targets = np.stack([states ^ 1, (states | 1) + 1], axis=1).clip(max=2 * count)[:, None]
    rewards = chance * (1 + states[:, None] % 2)
    built = models.regular(targets, [1 - chance, chance], rewards, 1.0, states == 2 * count)
    result = fastdp.solve(MDP.from_csr(*built[:-1]), 1)
    assert result.status == "converged" and result.sweeps < 200
    assert_allclose(result.values[:-1], 1.5 * (count - states[:-1] // 2), rtol=0, atol=2e-6)


def test_the_thread_count_does_not_change_components_solved_side_by_side():
    rooms = [models.chain(1, 400, 1.0, seed) for seed in range(8)]
    offsets = np.arange(8) * 401
    rows = np.cumsum([0, *(len(room.rewards) for room in rooms)])
    entries = np.cumsum([0, *(len(room.probs) for room in rooms)])
    mdp = MDP.from_csr(
        np.concatenate([[0], *(r.state_ptr[1:] + k for r, k in zip(rooms, rows, strict=False))]),
        np.concatenate([[0], *(r.row_ptr[1:] + k for r, k in zip(rooms, entries, strict=False))]),
        np.concatenate([r.next_states + k for r, k in zip(rooms, offsets, strict=True)]),
        *(np.concatenate(parts) for parts in zip(*(room[3:6] for room in rooms), strict=True)),
    )
    alone, together = (fastdp.solve(mdp, 1, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(alone.interval(), together.interval())
    assert alone.routes == ("components",) and alone.backups == together.backups
    last = fastdp.solve(MDP.from_csr(*rooms[-1][:-1]), 1)
    assert_allclose(alone.values[-401:], last.values, rtol=0, atol=2e-6)


GRAPHS = {
    "grid": lambda: MDP.from_csr(*models.queue(40, 0.9)[:-1]),
    "shuffled": lambda: MDP.from_csr(*models.shuffled(models.queue(40, 0.9), 0)[:-1]),
    "random": lambda: MDP.from_csr(*models.garnet(600, 2, 3, 0.9, 0)[:-1]),
    "full": lambda: MDP.from_csr(*models.dense(70, 2, 0.9, 0)[:-1]),
    "tree in patterns": lambda: Maze.generate(41, 41, 0).to_mdp(slip=0.2),
    "hub": lambda: MDP.from_csr(*grids.walk(grids.field(45, 0.1, 0), 0.2, 0.9, restarts=0.2)[:-1]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_elimination_agrees_with_a_dense_solve(name):
    mdp, rng = GRAPHS[name](), np.random.default_rng(0)
    process = process_of(mdp, 0.999)
    plan, b = Elimination.of(process), rng.normal(size=mdp.n_states) * process.live
    for choice in Exits(process).proper_choice(), rng.integers(2, size=len(b), dtype=np.int32):
        moves = fastdp.transition_matrix(mdp, choice).toarray() * process.live[:, None]
        exact = np.linalg.solve(np.eye(len(b)) - 0.999 * moves, b)
        assert_allclose(plan.inverse(process.chain(choice))(b), exact, rtol=0, atol=1e-8)


def test_a_merged_component_sheds_its_futile_rows_and_still_arrives():
    free = grids.field(110, 0.0, 0)
    mdp = MDP.from_csr(*grids.pits(free, 0.2, 1.0, 0.02, 0.0, 0.0, cost=0.0)[:-1])
    (quotient,) = reduce(Exits(process_of(mdp, 1.0)), str)
    assert np.diff(quotient.inner.process.tables.state_ptr).max() < 500
    result = fastdp.solve(mdp, 1)
    assert not result.values.any()
    assert Exits(process_of(mdp, 1.0).chain(result.policy.clip(0))).all_arrive


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
def test_end_components_need_no_components_to_start_from(share):
    exits = Exits(process_of(MDP.from_csr(*few_free_moves(40, share)[:-1]), 1.0))
    graph = RowGraph(exits.process)
    found = [end_components(graph, parts, free=True) for parts in (exits.components, None)]
    assert ((found[0] > 0) == (found[1] > 0)).all()
    assert len(set(zip(*found, strict=True))) == len(set(found[0])) == len(set(found[1]))
