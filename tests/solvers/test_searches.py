"""The searches outward from the exits, and the graphs that they go through."""

import random
from fractions import Fraction
from math import inf

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import seeds, to_mdp

import fastdp
from bench import grids
from fastdp import MDP, Maze, tuning
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.stopping import Tolerance
from fastdp.solvers.routes.quick import quick_check
from fastdp.solvers.structure.exits import Exits

COSTS = [
    lambda rng: 1.0,
    lambda rng: float(rng.randint(1, 9)),
    lambda rng: rng.uniform(1, 10),
    lambda rng: rng.choice([0.0, 1.0, 2.5]),
    lambda rng: rng.choice([1.0] * 20 + [1e-9, 300.0, 1e12]),
    lambda rng: 10 ** rng.uniform(-12, 12),
]


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    """Let small models go the ways of large ones."""
    small = {"TINY": 0, "SHARED_WORK": 0, "WINDOW": 10, "WINDOW_DEPTH": 3, "STRIPE": 8}
    for name, value in small.items():
        monkeypatch.setattr(tuning, name, value)


def steps_model(rng, side, slip=0.0):
    """A grid with walls, one-way moves or neither, or a random graph. Some states are exits."""
    count, cost = side * side, rng.choice(COSTS)
    offsets = [-side, 1, side, -1, -side - 1, side + 1, side - 1, 1 - side][: rng.choice([4, 8])]
    walls = set(rng.sample(range(count), int(count * rng.choice([0, 0.2, 0.4]))))
    exits = {s: rng.choice([0, 0, 7.5, -30]) for s in rng.sample(range(count), rng.randint(1, 3))}
    missing, scattered = rng.choice([0, 0, 0.02, 0.3]), rng.random() < 0.2

    def beside(state, offset):
        end = rng.randrange(count) if scattered else state + offset
        return end if 0 <= end < count and end not in walls and rng.random() >= missing else state

    def actions(state):
        ends = [beside(state, offset) for offset in offsets]
        rows = [[(end, 1 - slip), (ends[a - 1], slip)] for a, end in enumerate(ends)]
        return {a: (exits.get(row[0][0], 0) - cost(rng), row) for a, row in enumerate(rows)}

    return [{} if state in walls or state in exits else actions(state) for state in range(count)]


def longest_paths(model):
    """By Bellman and Ford, in float64. A state that can only stay for nothing is an exit."""
    rests = [
        all(r == 0 and row[0][0] == s for r, row in own.values()) for s, own in enumerate(model)
    ]
    values, before = [0.0 if rest else -inf for rest in rests], None
    while values != before:
        before = values.copy()
        for state, actions in enumerate(model):
            for reward, outcomes in actions.values():
                values[state] = max(values[state], reward + values[outcomes[0][0]])
    return np.array(values)


def exits_of(model, rng, gamma=1.0):
    return Exits(process_of(to_mdp(model, shared=rng.random() < 0.5), gamma))


def next_states(actions):
    return {end for _, outcomes in actions.values() for end, chance in outcomes if chance}


@pytest.mark.parametrize("seed", seeds(80))
def test_a_search_alone_finds_the_best_paths(seed):
    rng = random.Random(seed)
    model = steps_model(rng, rng.choice([3, 12, 30]))
    exits, exact = exits_of(model, rng), longest_paths(model)
    if exits.searchable:
        values, stranded = exits.paths
        assert_array_equal(stranded, np.flatnonzero((exact == -inf) & exits.process.live))
        assert_array_equal(values[exact > -inf], exact[exact > -inf])


@pytest.mark.parametrize("seed", seeds(40))
def test_deterministic_models_against_the_oracle(seed):
    rng = random.Random(seed)
    model = [dict(rng.sample(list(a.items()), 2)) if a else a for a in steps_model(rng, 3)[:9]]
    gamma = rng.choice([1, 1, 0.999, 0.5, 0])
    result = fastdp.solve(to_mdp(model, shared=rng.random() < 0.5), gamma)
    assert result.converged
    assert oracle.outside(*result.interval(), oracle.optimal_values(model, gamma)) == []
    earned = oracle.policy_values(model, result.policy, gamma)
    assert oracle.distance(result.values, earned) <= result.policy_bound


@pytest.mark.parametrize("seed", seeds(12))
def test_a_discounted_search_needs_no_refining_where_exits_are_worth_reaching(seed):
    rng = np.random.default_rng(seed)
    free = grids.field(30, 0.2, seed)
    cost, exits = rng.uniform(1, 3, free.sum()), np.full(free.sum(), np.nan)
    exits[rng.integers(len(exits), size=3)] = rng.uniform(1000, 1020, 3)
    built = grids.walk(free, 0, 0.995, cost=cost, exits=exits, moves=rng.choice([4, 8]))
    result = fastdp.solve(MDP.from_csr(*built[:-1]), 0.995)
    assert result.routes == ("search",) and result.status == "converged"


@pytest.mark.parametrize("costs", [(0, 1, 2, 3, 4), (1e-7, 0.3, 0.7, 100.1)])
def test_free_and_nearly_free_moves_need_only_a_search(costs):
    free = grids.field(40, 0.2, 0)
    cost = np.random.default_rng(0).choice(costs, free.sum())
    mdp = MDP.from_csr(*grids.walk(free, 0, 1.0, cost=cost)[:-1])
    result, other = fastdp.solve(mdp, 1), fastdp.policy_iteration(mdp, 1)
    assert result.routes == ("search",) and result.status == "converged"
    assert_allclose(result.values, other.values, 0, result.error_bound + other.error_bound)
    assert_allclose(fastdp.evaluate_policy(mdp, result.policy, 1).values, result.values, 0, 2e-6)


@pytest.mark.parametrize("moves", [4, 8])
def test_scaled_costs_give_what_plain_ones_do_for_any_number_of_threads(moves):
    rng = np.random.default_rng(moves)
    free, costs = rng.random((120, 90)) > 0.3, rng.uniform(1, 10, (120, 90))
    free[55:65, 40:50] = True
    mdp = Maze.from_array(free, [(60, 45)], costs=costs).to_mdp(moves=moves)
    alone, together = (fastdp.solve(mdp, 1, threads=threads) for threads in (1, 3))
    assert alone.routes == ("search",)
    assert_array_equal(alone.values, together.values)
    assert_array_equal(alone.policy, together.policy)
    assert_allclose(alone.values, fastdp.value_iteration(mdp, 1, 1e-9).values, rtol=0, atol=2e-9)


def test_a_front_wider_than_the_first_queue():
    """Every state but one leads to that one, and so joins the queue at once."""
    count = 150_000
    costs, pointers = np.random.default_rng(0).uniform(1, 200, count), np.arange(count + 1)
    ends, costs[0] = np.r_[0, 0, np.ones(count - 2, int)], 0
    mdp = MDP.from_csr(pointers, pointers, ends, np.ones(count), -costs, pointers[:-1] == 0)
    assert_array_equal(fastdp.solve(mdp, 1).values[2:], -costs[2:] - costs[1])


@pytest.mark.parametrize("seed", seeds(60))
def test_the_survey_the_reverse_graphs_and_the_layers(seed):
    rng = random.Random(seed)
    model = steps_model(rng, rng.choice([3, 12, 20]), rng.choice([0, 0.2]))
    exits = exits_of(model, rng, rng.choice([1, 1, 0.9, 0]))
    live = set(np.flatnonzero(exits.process.live).tolist())
    onward = {state: next_states(model[state]) for state in live}
    assert exits.exiting.tolist() == sorted(state for state in live if onward[state] - live)
    rows = [row for state in live for row in model[state].values()]
    moves = [row[0] for row in rows if next_states({0: row}) <= live]
    assert (exits.worst_move, exits.best_move) == (
        min(moves, default=inf),
        max(moves, default=-inf),
    )

    wanted = {(state, end) for state in live for end in onward[state] & live - {state}}
    for graph in exits.predecessors, exits.reverse.exact:
        assert {(s, t) for t in live for s in sources(graph, t) if s in live and s != t} == wanted

    reached = set(exits.exiting.tolist())
    for state in exits.layers.order.tolist():
        assert state in reached or onward[state] & reached
        reached.add(state)
    assert sorted(exits.layers.order) == sorted(reached)
    assert exits.stranded_states.tolist() == sorted(live - reached)
    assert not any(onward[state] & reached for state in live - reached)


def sources(graph, state):
    owner, base = (state, 0) if graph.patterns is None else (int(graph.patterns[state]), state)
    span = owner * graph.width, (owner + 1) * graph.width
    first, last = span if graph.pointers is None else graph.pointers[owner : owner + 2]
    return [(base + end) % 2**32 for end in graph.targets[first:last].tolist()]


FREE = grids.field(60, 0.1, 0)
UNEVEN = {
    "terrain": lambda gamma: grids.terrain(FREE, 0.1, gamma),
    "goals": lambda gamma: grids.goals(FREE, 0.1, gamma, 10, 60.0),
    "pits": lambda gamma: grids.pits(FREE, 0.001, gamma, 0.002, -500.0, 0.0),
}


@pytest.mark.parametrize("gamma", [1.0, 0.995])
@pytest.mark.parametrize("name", UNEVEN)
def test_layers_follow_the_values(name, gamma):
    mdp = MDP.from_csr(*UNEVEN[name](gamma)[:-1])
    values = fastdp.solve(mdp, gamma).values[Exits(process_of(mdp, gamma)).layers.order]
    assert np.corrcoef(np.argsort(-values), np.arange(len(values)))[0, 1] > 0.98


@pytest.mark.parametrize("seed", seeds(60))
def test_the_quick_check_encloses_the_exact_residuals(seed):
    rng = random.Random(seed)
    model, gamma = steps_model(rng, 5, rng.choice([0, 0.25])), rng.choice([0.999, 0.5, 0])
    exits = exits_of(model, rng, gamma)
    values, choice = fastdp.solve(to_mdp(model), gamma).values, exits.process.new_choice()
    values *= [1 + rng.choice([0, 0, 2**-52, -(2**-51)]) for _ in values]
    check = quick_check(exits, Tolerance(1e300), values, choice)
    exact = list(map(Fraction, values))
    for state in np.flatnonzero(exits.process.live):
        gains = [
            Fraction(reward)
            - exact[state]
            + Fraction(gamma) * sum(Fraction(p) * exact[t] for t, p in row)
            for reward, row in model[state].values()
        ]
        assert check.chosen_low <= gains[choice[state]] <= max(gains) <= check.high
        assert check.bottom <= values[state] <= check.top
    for spoilt in np.nan, np.inf, -np.inf:
        values[exits.process.live.argmax()] = spoilt
        assert quick_check(exits, Tolerance(1e300), values, choice) is None
