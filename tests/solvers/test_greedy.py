"""The greedy pass encloses the exact residual, whichever rows it skips; and chains are patched."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import seeds
from scipy import sparse

import fastdp
from bench import models
from fastdp import MDP
from fastdp.solvers.core.action_elimination import ActionElimination
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.chains import ChainCopy


def uneven_model(rng, count=9):
    """States have 1 to 20 rows of 1 to 4 entries, and rewards often tie. State 0 is terminal."""
    state_ptr = np.r_[0, 0, rng.integers(1, 21, count - 1).cumsum()]
    lengths = rng.integers(1, 5, state_ptr[-1])
    row_ptr, weights = np.r_[0, lengths.cumsum()], rng.integers(1, 4, lengths.sum())
    probs = weights / np.add.reduceat(weights, row_ptr[:-1]).repeat(lengths)
    rewards = rng.choice([-1e15, -1, -0.3, 0.1, 0.1, 2], len(lengths))
    return MDP.from_csr(
        state_ptr, row_ptr, rng.integers(count, size=len(probs)), probs, rewards, [0]
    )


def exact_advantages(tables, gamma, values, state):
    for row in range(*tables.state_ptr[state : state + 2]):
        span = slice(*tables.row_ptr[row : row + 2])
        probs, ahead = list(map(Fraction, tables.probs[span])), values[tables.targets[span]]
        mean = sum(p * Fraction(v) for p, v in zip(probs, ahead, strict=True)) / sum(probs)
        yield Fraction(tables.rewards[row]) + Fraction(gamma) * mean - Fraction(values[state])


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("seed", seeds(20))
def test_each_pass_of_a_series_encloses_the_residual(seed, skips):
    rng = np.random.default_rng(seed)
    gamma, scale = rng.choice([0, 0.9, 1]), rng.choice([1e-3, 1, 1e9])
    process = process_of(uneven_model(rng), gamma)
    tables, choice, values = process.tables, process.new_choice(), np.zeros(9)
    bounds = ActionElimination(tables.rewards, gamma, 9, 1) if skips else None
    for _ in range(8):
        loyalty, before, gains = rng.choice([None, 0.0, 0.5, np.inf]), choice.copy(), np.zeros(9)
        check = process.improve(values, choice, loyalty, gains, bounds)
        blur = 1e-13 * (1 + abs(values).max())
        for state in range(1, 9):
            exact = list(exact_advantages(tables, gamma, values, state))
            best, chosen = max(exact), exact[choice[state]]
            assert check.low <= best <= check.high
            assert check.chosen_low <= chosen
            assert gains[state] == pytest.approx(float(chosen), 1e-13, blur)
            assert best - chosen <= (loyalty or 0) + blur + 1e-13 * abs(best)
            if loyalty is None:
                assert chosen not in exact[: choice[state]] or values.any()
            elif best - exact[before[state]] <= loyalty:
                assert choice[state] == before[state]
        assert check.changed == (choice != before).sum()
        values[1:] += rng.choice([0, scale]) + scale * rng.choice([0, 1e-3, 1]) * rng.normal(size=8)


@pytest.mark.parametrize("seed", seeds(5))
def test_a_patched_chain_moves_as_a_new_one(seed):
    rng = np.random.default_rng(seed)
    process = process_of(uneven_model(rng), 0.9)
    copy, choice = ChainCopy(process.tables, process.live, 1), process.new_choice()
    for _ in range(5):
        state = rng.integers(1, 9, 3)
        choice[state] = rng.integers(np.diff(process.tables.state_ptr)[state])
        chains = process.chain(choice, copy).tables, process.chain(choice).tables
        moves = (sparse.csr_array((c.probs, c.targets, c.row_ptr), (9, 9)) for c in chains)
        assert_allclose(*(matrix.toarray() for matrix in moves), rtol=1e-15)
        assert_array_equal(*(chain.rewards for chain in chains))


@pytest.mark.parametrize("gamma", [0, 0.95, 0.999999])
def test_a_random_model_takes_few_backups_on_any_number_of_threads(gamma):
    w = models.garnet(8000, 6, 5, gamma, 1)
    mdp = MDP.from_csr(*w[:-1])
    one, two = (fastdp.solve(mdp, gamma, threads=threads) for threads in (1, 2))
    assert_array_equal(one.values, two.values)
    q = (w.rewards + gamma * (w.matrix() @ one.values)).reshape(-1, 6)
    assert_allclose(q.max(axis=1), one.values, rtol=1e-14, atol=1e-6 * (1 - gamma))
    assert one.error_bound <= 1e-6
    assert one.sweeps < 90
