"""The judges are themselves checked: by hand, and against each other."""

import random
from fractions import Fraction
from math import inf, nan

import oracle
import pytest
from float_oracle import FloatOracle
from random_models import random_policy, seeds, small_model


def go(state, reward):
    return reward, [(state, 1)]


@pytest.mark.parametrize(
    ("model", "gamma", "values"),
    [
        ([{0: (1, [(0, 1), (1, 2)])}, {}], 0.5, [Fraction(6, 5), 0]),
        ([{0: go(0, -1), 1: go(1, -3)}, {}], 1, [-3, 0]),
        ([{0: go(0, 0), 1: go(1, 1)}, {0: go(2, -2)}, {}], 1, [0, -2, 0]),
        ([{0: (9, [(1, 1), (2, 99)])}, {0: go(1, -1)}, {}], 1, [-inf, -inf, 0]),
        ([{0: go(1, 1)}, {0: go(0, -2)}], 1, [-inf, -inf]),
    ],
)
def test_values_worked_by_hand(model, gamma, values):
    assert oracle.optimal_values(model, gamma) == values


@pytest.mark.parametrize("way_back", [-1, -0.5])
def test_loops_that_swing_or_grow_are_named(way_back):
    model = [{0: go(1, 0)}, {0: go(2, 1), 1: go(3, 5)}, {0: go(1, way_back)}, {}]
    with pytest.raises(oracle.Unbounded) as caught:
        oracle.optimal_values(model, 1)
    assert caught.value.states == {1, 2}


def test_distance_is_exact_and_sees_what_is_not_finite():
    assert 0 < oracle.distance([0.1, -inf], [Fraction(1, 10), -inf]) < 1e-17
    assert all(oracle.distance([v], [x]) == inf for v, x in [(nan, 0), (-inf, 0), (0.0, -inf)])


@pytest.mark.parametrize("seed", seeds(10))
def test_the_float_oracle_agrees_with_the_exact_one(seed):
    rng, compared = random.Random(seed), 0
    while compared < 6:
        model, gamma = small_model(rng, most=5), rng.choice([0.9, 1, 1])
        try:
            exact = oracle.optimal_values(model, gamma)
        except oracle.Unbounded:
            continue
        if any(model):
            floats, policy = FloatOracle(model, gamma), random_policy(rng, model)
            own = oracle.policy_values(model, policy, gamma)
            assert oracle.distance(floats.optimal_values(), exact) < 1e-9
            assert oracle.distance(floats.policy_values(policy), own) < 1e-9
            compared += 1
