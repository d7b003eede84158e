"""The dense form gives the answers and the sound bounds that plain tables do."""

from fractions import Fraction

import numpy as np
import pytest
from compat_models import optimum, worth
from numpy.testing import assert_allclose, assert_array_equal
from random_models import seeds

import fastdp
from fastdp import MDP, tuning
from fastdp.compat.mdptoolbox.util import borrowed
from fastdp.kernels.dense import Dense
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.routes.lapack import LU
from solvers import test_properties as properties


def arrays(seed, count=161, actions=3, holes=0.0):
    """Near states are far likelier, so that it mixes slowly."""
    rng, place = np.random.default_rng(seed), np.arange(count)
    P = rng.random((actions, count, count)) / (1 + (place[:, None] - place) ** 4)
    P[(rng.random(P.shape) < holes) & (rng.random((actions, count, 1)) < 0.5)] = 0
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=(count, actions))


@pytest.mark.parametrize("seed", seeds(40))
def test_any_model_in_dense_form_agrees_with_the_oracle(seed, monkeypatch):
    monkeypatch.setattr(tuning, "LONG_ROW", 0)
    monkeypatch.setattr(tuning, "FEWEST_DENSE", 0)
    properties.test_optimal_values_of_small_models(seed)
    properties.test_policy_values_of_small_models(seed, seed % 2)
    if seed % 4 == 0:
        properties.test_small_models_copied_up_to_the_large_routes(seed)


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("actions", [1, 2, 5])
def test_every_method_on_owned_and_borrowed_rows(actions, holes):
    P, R = arrays(actions, actions=actions, holes=holes)
    best, ahead = optimum(P, R, 0.95), R.T + 0.95 * P @ R[:, 0]
    for mdp in MDP.from_arrays(P, R), borrowed(P * (1 - 4e-6), R):
        assert isinstance(mdp._form, Dense)
        for method in fastdp.solve, fastdp.policy_iteration, fastdp.value_iteration:
            result = method(mdp, 0.95)
            assert abs(result.values - best).max() - 1e-11 <= result.error_bound <= 1e-6
            assert_allclose(worth(P, R, 0.95, result.policy), best, rtol=0, atol=2e-6)
        plan = fastdp.finite_horizon(mdp, 1, 0.95, terminal_values=R[:, 0])
        assert_allclose(plan.values[0], ahead.max(axis=0), rtol=0, atol=1e-13)
        assert_array_equal(plan.policy[0], ahead.argmax(axis=0))
        chain = fastdp.transition_matrix(mdp, plan.policy[0])
        assert_allclose(chain.toarray(), P[plan.policy[0], np.arange(len(R))], rtol=1e-13)
        assert chain.data.all()


def test_a_whole_row_out_of_order_is_read_by_its_targets():
    P, R = arrays(0)
    given = MDP.from_arrays(P, R).to_csr()
    given.next_states[:161], given.probs[:161] = np.arange(161)[::-1], P[0, 0, ::-1]
    found = fastdp.q_values(mdp := MDP.from_csr(*given), R[:, 0], 0.9)
    assert mdp._form.full.tolist() == [False] + [True] * (R.size - 1)
    assert_allclose(fastdp.bellman_backup(mdp, R[:, 0], 0.9), found.max(axis=1), atol=1e-13)


def test_equal_rows_tie_exactly():
    P, R = arrays(0, actions=1)
    mdp = MDP.from_arrays(P.repeat(7, axis=0), R.repeat(7, axis=1))
    assert not fastdp.finite_horizon(mdp, 5).policy.any()


def test_the_residual_is_enclosed():
    P, R = arrays(1, 101, 2)
    P *= 1 + 1e-6
    process, exact = process_of(borrowed(P, 1e6 * R), 0.999), np.vectorize(Fraction)
    values = 1e6 * optimum(P / (1 + 1e-6), R, 0.999)
    check = process.improve(values, process.new_choice())
    means = exact(P) @ exact(values) / exact(P).sum(axis=2)
    residuals = (exact(1e6 * R.T) + Fraction(0.999) * means).max(axis=0) - exact(values)
    assert check.low <= residuals.min() <= residuals.max() <= check.high


@pytest.mark.parametrize(("gamma", "kind"), [(0.999, np.float32), (1 - 1e-9, np.float64)])
def test_factors_are_as_precise_as_the_chain_needs(gamma, kind):
    P, R = arrays(2, actions=1)
    chain, factors, b = process_of(MDP.from_arrays(P, R), gamma), LU(), R[:, 0] / abs(R).max()
    assert_allclose(factors.solve(chain, b, 1e-9), worth(P, b[:, None], gamma, [0] * 161), 1e-5)
    assert factors._matrix.dtype == kind


def test_total_costs_with_a_rare_exit():
    P, R = arrays(3)
    P[:, 0], R = np.eye(161)[0], -abs(R)
    R[0] = 0
    result = fastdp.solve(MDP.from_arrays(P, R), 1)
    best = worth(P[:, 1:, 1:], R[1:], 1, result.policy[1:])
    assert (R.T + P @ np.append(0, best) - np.append(0, best)).max() < 1e-9
    assert_allclose(result.values[1:], best, rtol=0, atol=2e-6)


def test_threads_change_no_bit():
    mdp = MDP.from_arrays(*arrays(4, 700, 2))
    one, two = (fastdp.solve(mdp, 0.99, threads=threads) for threads in (1, 2))
    assert_array_equal(one.values, two.values)
