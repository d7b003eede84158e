"""The QuantEcon adapter, against QuantEcon's own tests and its own class."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from compat_models import assert_solved, optimum, random_model, slippery_grid
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastdp

theirs = pytest.importorskip("quantecon.markov")
ours = pytest.importorskip("fastdp.compat.quantecon")
own_tests = pytest.importorskip("quantecon.markov.tests.test_ddp")

FORMS = ["product", "dense pairs", "sparse pairs"]
METHODS = ["vi", "pi", "mpi"]
pytestmark = pytest.mark.filterwarnings("ignore:infinite horizon solution methods are disabled")


def build(tool, P, R, beta, form):
    Q = P.swapaxes(0, 1).copy()
    if form == "product":
        return tool.DiscreteDP(R.copy(), Q, beta)
    states, actions = (index[::-1] for index in np.nonzero(-np.inf < R))
    rows = Q[states, actions]
    rows = sparse.csr_matrix(rows) if form == "sparse pairs" else rows
    return tool.DiscreteDP(R[states, actions], rows, beta, states, actions)


def models():
    """Some lack actions, and of the large ones two are thin and two are full."""
    for seed in range(16):
        P, R = random_model(seed, 300 if seed in (12, 13) else 101 if seed > 13 else None)
        if seed > 13:
            P[:, 1:-1] = P[:, 1:-1] / 2 + 0.5 / 101
        if seed % 4 < 2 or seed == 15:
            R[1::3, 0] = -np.inf
        yield P, R


def quantecon_tests():
    for name, item in vars(own_tests).items():
        if name.startswith("test_"):
            yield pytest.param(None, item, id=name)
        elif name.startswith("Test"):
            tests = {key: test for key, test in vars(item).items() if key.startswith("test_")}
            yield from (pytest.param(item, test, id=f"{name}.{key}") for key, test in tests.items())


@pytest.mark.parametrize(("suite", "test"), list(quantecon_tests()))
def test_quantecons_own_tests(suite, test, monkeypatch):
    monkeypatch.setattr(own_tests, "DiscreteDP", ours.DiscreteDP)
    monkeypatch.setattr(own_tests, "backward_induction", ours.backward_induction)
    if suite is None:
        test()
    else:
        (instance := suite()).setup_method()
        test(instance)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beta", [0, 0.6, 0.99])
def test_results_agree_and_are_right(form, method, beta):
    for case, (P, R) in enumerate(models()):
        start = np.arange(len(R)) % 5 + 1 if case % 3 == 0 else None
        original = build(theirs, P, R, beta, form).solve(method, start, max_iter=10**6)
        own = build(ours, P, R, beta, form).solve(method, start)
        assert_solved(P, R, beta, own.v, own.sigma, *([1e-9] if method == "pi" else [5e-4, 1e-3]))
        assert {k: type(x) for k, x in own.items() if k != "max_iter"} == {
            k: type(x) for k, x in original.items() if k != "max_iter"
        }
        assert (type(own), own.sigma.dtype) == (type(original), original.sigma.dtype)
        assert_array_equal(sparse.csr_array(own.mc.P).toarray(), P[own.sigma, np.arange(len(R))])
        if method != "mpi" or case % 2 == 0:
            assert own.num_iter == original.num_iter
        if method == "vi":
            assert_allclose(own.v, original.v, atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("beta", [0, 0.9, 1])
def test_backward_induction(form, beta):
    for P, R in models():
        wanted, own = (
            tool.backward_induction(build(tool, P, R, beta, form), 40, np.arange(len(R)))
            for tool in (theirs, ours)
        )
        assert_allclose(own[0], wanted[0], atol=1e-11)
        assert_array_equal(own[1], wanted[1], strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_edits_take_effect(form, method):
    (P, R), (other, _) = random_model(2, 9), random_model(2, 9)
    other = other[:, :, ::-1]
    ddp, fresh = build(ours, P, R, 0.9, form), build(ours, other, R, 0.9, form)
    ddp.solve(method)
    ddp.R *= -2
    assert_solved(P, -2 * R, 0.9, *map(ddp.solve(method).get, ["v", "sigma"]), 1e-3)
    ddp.Q, ddp.beta = fresh.Q, 0.5
    assert_solved(other, -2 * R, 0.5, *map(ddp.solve(method).get, ["v", "sigma"]), 1e-3)
    if form == "sparse pairs":
        ddp.Q.indices[:] = 8 - ddp.Q.indices
    else:
        ddp.Q[:] = ddp.Q[..., ::-1].copy()
    assert_solved(P, -2 * R, 0.5, *map(ddp.solve(method).get, ["v", "sigma"]), 1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_only_a_callers_cap_binds(form):
    ddp = pickle.loads(pickle.dumps(build(ours, np.ones((1, 1, 1)), np.ones((1, 1)), 0.999, form)))
    assert ddp.max_iter == 250
    assert ddp.solve("vi").v == pytest.approx(1000, abs=5e-4)
    for method in METHODS:
        original, own = (build(t, *slippery_grid(9), 0.99, form) for t in (theirs, ours))
        own.max_iter = 2
        with pytest.warns(fastdp.ConvergenceWarning):
            assert own.solve(method).num_iter == original.solve(method, max_iter=2).num_iter == 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("side", [4, 7, 10, 16])
def test_ties_do_not_cycle(form, side):
    own = build(ours, *slippery_grid(side), 0.99, form).solve()
    assert own.num_iter < 30
    assert_solved(*slippery_grid(side), 0.99, own.v, own.sigma, 1e-9)


@pytest.mark.parametrize("method", ["pi", "mpi"])
def test_a_long_corridor_is_walked_in_few_iterations(method):
    P = np.array([np.eye(600), np.eye(600, k=1)])
    P[1, -1, -1] = 1
    R = np.where(np.arange(600)[:, None] < 599, -np.ones(2), 0)
    own = build(ours, P, R, 0.9, "sparse pairs").solve(method)
    assert own.sigma[:-1].all() and own.num_iter < 20


def test_rounded_rows_of_a_full_array_are_solved_as_quantecon_solves_them():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(101), (2, 101)) * (1 - 5e-6), rng.random((101, 2))
    original, own = (build(tool, P, R, 0.999, "product").solve("pi") for tool in (theirs, ours))
    assert_allclose(own.v, original.v, rtol=1e-9)


def test_rows_that_are_not_distributions_behave_as_in_quantecon():
    P, R = random_model(0)
    P[0, 1], P[1, 2], R[1, 0], R[2, 1] = 0, P[1, 2] / 2, 5, -1e9
    wanted, own = (
        t.backward_induction(build(t, P, R, 0.9, "sparse pairs"), 40) for t in (theirs, ours)
    )
    assert_allclose(own[0], wanted[0])
    with pytest.raises(ValueError, match="sum to 1"):
        build(ours, P, R, 0.9, "sparse pairs").solve()


@pytest.mark.parametrize("method", METHODS)
def test_a_start_may_be_infinite(method):
    P, R = random_model(2, 5)
    own = build(ours, P, R, 0.9, "sparse pairs").solve(method, np.array([-np.inf, 0, 0, 0, 0]))
    assert_solved(P, R, 0.9, own.v, own.sigma, 1e-3)


def test_only_a_callers_cap_ends_linear_programming():
    P, R = random_model(2)
    ddp = build(ours, P, R, 0.99, "product")
    assert ddp.solve("lp").max_iter == 250 * len(R)
    with pytest.warns(fastdp.ConvergenceWarning):
        ddp.solve("lp", -optimum(P, R, 0.99), max_iter=len(R) + 1)


def test_conversions_give_our_class():
    ddp = ours.random_discrete_dp(5, 3, 0.999, random_state=0)
    pairs = ddp.to_sa_pair_form()
    for model in ddp, pairs, ddp.to_sa_pair_form(False), pairs.to_product_form():
        assert type(model) is ours.DiscreteDP
        assert model.solve("vi").num_iter > 250
    assert inspect.signature(ours.DiscreteDP) == inspect.signature(theirs.DiscreteDP)


def test_imports_work_as_the_originals_do():
    program = """
from fastdp.compat.quantecon.markov.ddp import DiscreteDP
from fastdp.compat.quantecon.markov import backward_induction, sa_indices
import fastdp.compat.quantecon as qe, quantecon
assert qe.markov.DiscreteDP is qe.DiscreteDP is DiscreteDP is not quantecon.markov.DiscreteDP
assert qe.markov.tauchen is quantecon.tauchen and qe.LQ is quantecon.LQ
"""
    subprocess.run([sys.executable, "-c", program], check=True)
