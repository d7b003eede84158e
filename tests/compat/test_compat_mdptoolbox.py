"""The pymdptoolbox and hiive adapters, against the real packages and against plain algebra."""

import inspect
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from compat_models import assert_solved, optimum, random_model, slippery_grid
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastdp
from fastdp.compat import hiive, mdptoolbox
from fastdp.compat.mdptoolbox import error, example, mdp, util

DISCOUNTED = ["ValueIteration", "ValueIterationGS", "PolicyIteration", "PolicyIterationModified"]
CLASSES = [*DISCOUNTED, "RelativeValueIteration", "FiniteHorizon"]
PAIRS = {"mdptoolbox.mdp": mdptoolbox.mdp, "hiive.mdptoolbox.mdp": hiive.mdp}


@pytest.fixture(params=PAIRS)
def tools(request):
    return pytest.importorskip(request.param), PAIRS[request.param]


def ran(solver, **settings):
    vars(solver).update(settings)
    solver.run()
    return solver


def full_model(seed):
    """Large and full enough to be borrowed, yet slow to mix. Odd seeds have absorbing states."""
    P, R = random_model(seed, 110)
    return np.where(R.any(axis=1)[:, None], 0.99 * P + 0.01 / 110, P), R


def models():
    yield from (example.forest(), example.forest(40, 5, 3, 0.02), example.small())
    yield from map(random_model, range(24))
    yield from map(full_model, range(4))


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.99])
def test_value_iteration_takes_as_many_sweeps_and_is_right(tools, gamma):
    theirs, ours = tools
    for case, (P, R) in enumerate(models()):
        start = list(np.linspace(-3, 3, len(R))) if case % 4 == 0 else 0
        given = P, R, gamma, 10.0 ** -(2 + case % 5), 1000, start
        original, own = (
            ran(theirs.ValueIteration(*given), max_iter=0),
            ours.ValueIteration(*given[:4], initial_value=start),
        )
        assert ran(own).iter == original.iter
        assert_solved(P, R, gamma, own.V, own.policy, own.epsilon)


@pytest.mark.parametrize("eval_type", [0, "iterative"])
def test_policy_iteration_takes_the_same_path(tools, eval_type):
    for case, (P, R) in enumerate(models()):
        first = np.ones((len(R), 1)) if case % 2 else None
        original, own = (ran(t.PolicyIteration(P, R, 0.95, first, 1000, eval_type)) for t in tools)
        assert own.iter == original.iter
        assert_solved(P, R, 0.95, own.V, own.policy, 1e-4 if eval_type else 1e-10)


@pytest.mark.parametrize("name", DISCOUNTED)
@pytest.mark.parametrize("gamma", [0.3, 0.9, 0.999])
def test_values_and_policies_are_within_epsilon(name, gamma):
    for case, (P, R) in enumerate([*models(), slippery_grid(4), slippery_grid(14)]):
        own = ran(getattr(mdp, name)(list(map(sparse.csr_matrix, P)) if case % 3 else P, R, gamma))
        assert_solved(P, R, gamma, own.V, own.policy, getattr(own, "epsilon", 1e-8))


def test_heading_for_an_exit_costs_no_more_than_epsilon():
    for seed in range(1, 60, 2):
        P, R = random_model(seed, 60)
        R *= [1, 0.05, 0.01][seed // 2 % 3]
        own = ran(mdp.ValueIteration(P, R, 0.5))
        assert_solved(P, R, 0.5, own.V, own.policy, own.epsilon)


def test_modified_policy_iteration_counts_as_the_original_does(tools):
    for P, R in full_model(1), full_model(2), *map(random_model, range(0, 20, 2)):
        original, own = (ran(t.PolicyIterationModified(P, R, 0.95, 1e-4, 3)) for t in tools)
        assert own.iter == original.iter


def test_finite_horizon(tools):
    for P, R in models():
        original, own = (ran(t.FiniteHorizon(P, R, 0.9, 7, np.arange(len(R)))) for t in tools)
        assert_allclose(own.V, original.V, atol=1e-12)
        assert_array_equal(own.policy, original.policy, strict=True)


def test_relative_value_iteration():
    theirs = pytest.importorskip("mdptoolbox.mdp")  # hiive's own cannot run.
    for P, R in (
        example.forest(),
        example.small(),
        full_model(0),
        *map(random_model, range(0, 20, 2)),
    ):
        original = ran(theirs.RelativeValueIteration(P, R, 1e-8))
        for ours in PAIRS.values():
            own = ran(ours.RelativeValueIteration(P, R, 1e-8))
            assert (own.iter, own.policy) == (original.iter, original.policy)
            assert_allclose(own.V, original.V, atol=1e-11)
            assert own.average_reward == pytest.approx(original.average_reward, abs=1e-11)


def test_average_reward_of_periodic_and_uneven_chains():
    own = ran(mdp.RelativeValueIteration(np.eye(2)[None, ::-1], np.array([0, 1])))
    assert own.average_reward == pytest.approx(0.5, abs=0.01)
    assert pytest.approx((0, 0.5), abs=0.01) == own.V
    with pytest.raises(fastdp.ModelError, match="differs between states"):
        mdp.RelativeValueIteration(np.eye(2)[None], np.array([0, 1])).run()


@pytest.mark.parametrize("name", CLASSES)
def test_signatures_attributes_and_types(tools, name):
    theirs, ours = (getattr(tool, name) for tool in tools)
    wanted, own = (list(inspect.signature(c).parameters.values()) for c in (theirs, ours))
    assert [(p.name, p.default) for p in own[: len(wanted)]] == [
        (p.name, p.default) for p in wanted
    ]
    settings = {"RelativeValueIteration": (), "FiniteHorizon": (0.9, 3)}.get(name, (0.9,))
    original, solver = (c(*example.forest(), *settings) for c in (theirs, ours))
    solver = pickle.loads(pickle.dumps(solver))
    assert isinstance(solver, tools[1].MDP)
    assert_allclose(solver.R, original.R)
    assert_allclose(solver.P, original.P)
    returned = solver.run()
    with suppress(AttributeError):  # hiive's RelativeValueIteration lacks `gamma`.
        assert type(returned) is type(original.run())
        assert type(solver.V) is type(original.V)
        assert type(solver.policy[0]) is type(original.policy[0])
    assert [field for field in vars(original) if not hasattr(solver, field)] == []


@pytest.mark.parametrize("name", ["ValueIteration", "PolicyIteration"])
@pytest.mark.parametrize("frequency", [None, 2, 10_000])
def test_run_stats(name, frequency):
    theirs = pytest.importorskip("hiive.mdptoolbox.mdp")
    for P, R in example.forest(40), full_model(0), *map(random_model, range(6)):
        solvers = (
            getattr(t, name)(P, R, 0.99, run_stat_frequency=frequency) for t in (theirs, hiive.mdp)
        )
        original, own = ran(next(solvers), max_iter=0), next(solvers)
        assert own.run() is own.run_stats
        for wanted, record in zip(original.run_stats, own.run_stats, strict=True):
            assert list(record) == list(wanted)
            assert record == pytest.approx(wanted | {"Time": record["Time"]}, abs=1e-9)
            assert 0 < record["Time"] < own.time + 0.1
        assert_allclose(own.error_mean, original.error_mean, atol=1e-9)
        for (at, wanted), (own_at, policy) in zip(
            original.p_cumulative, own.p_cumulative, strict=True
        ):
            assert (at, list(wanted)) == (own_at, list(policy))


@pytest.mark.parametrize("tool", PAIRS.values())
@pytest.mark.parametrize("name", DISCOUNTED)
def test_faults_of_the_original_are_gone(tool, name):
    def solved(P, R, gamma):
        return ran(getattr(tool, name)(np.array(P), np.array(R), gamma))

    assert_allclose(
        solved([[[0.5, 0.5], [0.25, 0.75]]], [1, 2], 0.99).V, [165.780731, 167.109635], atol=0.01
    )
    assert_allclose(solved([[[1]]], [1], 0.999).V, [1000], atol=0.01)
    assert_allclose(solved([[[0.5, 0.5]] * 2], [1, 0], 0.9).V, [5.5, 4.5], atol=0.01)
    assert_allclose(
        solved([[[0.3333333333] * 3] * 3], [1, 0, 0], 0.5).V, [4 / 3, 1 / 3, 1 / 3], atol=0.01
    )
    stay_or_exit = solved([np.eye(2), [[0, 1], [0, 1]]], [[0, 1], [0, 0]], 1)
    assert (stay_or_exit.V, stay_or_exit.policy) == (pytest.approx((1, 0), abs=0.01), (1, 0))
    endless = solved(np.ones((2, 1, 1)), [[-2, -1]], 1)
    assert (endless.V, endless.policy) == ((-np.inf,), (1,))
    grid = solved(*slippery_grid(4), 0.99)
    assert (grid.V[0], grid.V[-1]) == (pytest.approx(-7.155612, abs=0.01), 0)
    assert grid.iter < 40
    assert_allclose(solved(*slippery_grid(5), 1).V, optimum(*slippery_grid(5), 1 - 1e-9), atol=0.01)
    with pytest.raises(fastdp.UnboundedError):
        solved(*example.forest(), 1)


def test_only_a_callers_cap_binds():
    P, R = np.eye(2)[None], np.array([0, 1])
    assert ran(mdp.ValueIteration(P, R, 0.999)).iter > 10_000
    for solver in (
        mdp.ValueIteration(P, R, 0.999, max_iter=3),
        mdp.ValueIterationGS(P, R, 0.999, max_iter=3.0),
        mdp.RelativeValueIteration(P, R, max_iter=3),
        mdp.ValueIteration(*full_model(0), 0.99, max_iter=3),
        mdp.PolicyIteration(*example.forest(40), 0.99, max_iter=3),
    ):
        with pytest.warns(fastdp.ConvergenceWarning):
            assert ran(solver).iter == 3


def test_sparse_stays_sparse():
    P = [sparse.identity(1_000_000, format="csr")]
    assert util.isStochastic(P[0]) and util.isNonNegative(P[0]) and util.isSquare(P[0])
    for name in "ValueIteration", "PolicyIteration":
        assert_allclose(ran(getattr(mdp, name)(P, np.ones(1_000_000), 0.9)).V, 10)


def test_every_form_of_the_model():
    np.random.seed(0)
    P, R = example.rand(6, 3)
    mean, boxed = (P * R).sum(axis=2).T, np.empty(3, object)
    boxed[:] = list(map(sparse.csr_matrix, P))
    for transitions in P, tuple(P), boxed, list(map(sparse.lil_matrix, P)):
        for rewards in (
            R,
            list(R),
            list(map(sparse.csr_matrix, R)),
            mean,
            sparse.csr_matrix(mean).todense(),
        ):
            own = ran(mdp.PolicyIteration(transitions, rewards, 0.9))
            assert_solved(P, mean, 0.9, own.V, own.policy, 1e-10)


@pytest.mark.parametrize("rewards", [(5,), (5, 2), (2, 5, 5)])
def test_unchecked_rows_may_leak(rewards):
    theirs = pytest.importorskip("hiive.mdptoolbox.mdp")
    rng = np.random.default_rng(0)
    P, R = rng.random((2, 5, 5)) / 5, rng.normal(size=rewards)
    P[:, 2] = 0
    original = ran(theirs.PolicyIteration(P, R, 0.9, skip_check=True))
    for name in DISCOUNTED:
        for given in P, list(map(sparse.csr_matrix, P)):
            own = ran(getattr(hiive.mdp, name)(given, R, 0.9, skip_check=True))
            assert_allclose(own.V, original.V, atol=0.01)


HALVES = np.full((2, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("P", "R", "kind", "words"),
    [
        (HALVES * [1, 2], [0, 0], "StochasticError", "action 0, state 0: .* sum to 1.5"),
        (HALVES * [[[1]], [[0]]], [0, 0], "StochasticError", "action 1, state 0: .* sum to 0"),
        (HALVES * [3, -1], [0, 0], "NonNegativeError", "state 0: .* next state 1"),
        (np.full((2, 2, 4), 0.25), [[0, 0]] * 2, "SquareError", "not square"),
        (HALVES[0], [0, 0], "InvalidError", "shape"),
        (HALVES, [[0] * 3] * 2, "InvalidError", "shape"),
        ([np.eye(2), np.eye(3)], [0, 0], "InvalidError", "P"),
    ],
)
def test_bad_models_raise_the_same_types(P, R, kind, words):
    theirs = pytest.importorskip("mdptoolbox")
    with pytest.raises(getattr(theirs.error, kind)):
        theirs.util.check(P, np.array(R).reshape(2, -1) * np.ones((2, 1 if np.ndim(R) == 2 else 2)))
    with pytest.raises(getattr(error, kind), match=words):
        mdp.ValueIteration(P, np.array(R), 0.9)


def test_full_arrays_are_checked_and_solved_alike():
    np.random.seed(0)
    P, R = example.rand(110, 2)
    for name in DISCOUNTED:
        own = ran(getattr(mdp, name)(list(P), R, 0.95))
        assert_solved(P, (P * R).sum(axis=2).T, 0.95, own.V, own.policy, 0.01)
    for damage, kind in ([1, 0], error.StochasticError), ([2, -2], error.NonNegativeError):
        broken = P.copy()
        broken[1, 7, :2] += damage
        with pytest.raises(kind, match="action 1, state 7"):
            mdp.ValueIteration(broken, R, 0.9)
    P, R = full_model(3)
    assert_allclose(ran(mdp.PolicyIteration(P, R, 1)).V, optimum(P, R, 1 - 1e-10), atol=1e-5)


@pytest.mark.parametrize("name", [*DISCOUNTED, "FiniteHorizon"])
def test_full_arrays_are_not_copied_and_edits_count(name):
    P, R = full_model(1)
    P *= 1 + 3e-6
    solver = getattr(mdp, name)(P, R, 0.9, *[200] * (name == "FiniteHorizon"))
    P[0, 1:-1] = P[0, 1:-1, ::-1].copy()
    for own in ran(pickle.loads(pickle.dumps(solver))), ran(solver):
        values, policy = (np.reshape(x, (len(R), -1))[:, 0] for x in (own.V, own.policy))
        assert_solved(P / (1 + 3e-6), R, 0.9, values, policy, 0.01)
        assert abs(values[[0, -1]]).max() < 1e-12
    assert np.shares_memory(solver._borrowed._form.probs, P)
    assert "_tables" not in vars(solver._borrowed)
    assert P.flags.writeable
    P[1, 7, :2] += [2, -2]
    with pytest.raises(error.NonNegativeError, match="action 1, state 7"):
        solver.run()


def test_bad_settings():
    P, R = example.forest()
    for call in (
        lambda: mdp.ValueIteration(P, R, 0),
        lambda: mdp.ValueIteration(P, R, 0.9, 0),
        lambda: mdp.ValueIteration(P, R, 0.9, max_iter=0),
        lambda: mdp.ValueIteration(P, R, 0.9, initial_value=[1]),
        lambda: mdp.PolicyIteration(P, R, 0.9, [0, 0.5, 0]),
        lambda: mdp.PolicyIteration(P, R, 0.9, [0, 2, 0]),
        lambda: mdp.FiniteHorizon(P, R, 0.9, 0),
        lambda: example.forest(1),
    ):
        with pytest.raises(AssertionError):
            call()
    with pytest.raises(ValueError, match="eval_type"):
        mdp.PolicyIteration(P, R, 0.9, eval_type=2)


@pytest.mark.parametrize("skip_check", [False, True])
def test_damaged_models_are_solved_or_refused_by_name(skip_check):
    rng, refused = np.random.default_rng(0), 0
    for seed in range(200):
        given = list(random_model(seed, 4))
        part = given[which := rng.integers(2)]
        part.flat[rng.integers(part.size)] = rng.choice([np.nan, np.inf, -np.inf, -1, 0, 2])
        forms = (
            part,
            part[1:],
            part.T,
            part[0],
            part[..., 1:],
            part[:0],
            part.tolist(),
            None,
            "x",
            1,
        )
        given[which] = forms[seed % len(forms)]
        try:
            own = ran(mdp.ValueIteration(*given, 0.9, skip_check=skip_check))
            assert np.isfinite(own.V).all()
        except error.Error:
            refused += 1
    assert 100 < refused < 200


@pytest.mark.parametrize("is_sparse", [False, True])
def test_examples_are_the_originals(is_sparse):
    theirs = pytest.importorskip("mdptoolbox.example")
    masks = (
        None,
        np.triu(np.ones((4, 4)), 1),
        np.array([np.eye(4), np.ones((4, 4)), np.eye(4)[::-1]]),
    )
    calls = [lambda tool: tool.small(), lambda tool: tool.forest(5, 3, 7, 0.3, is_sparse)]
    calls += [
        lambda tool, m=m: tool.rand(4, 3, is_sparse, m if m is None else m.copy()) for m in masks
    ]
    for seed, call in enumerate(calls):
        np.random.seed(seed)
        wanted = call(theirs)
        np.random.seed(seed)
        for own, original in zip(call(example), wanted, strict=True):
            assert (type(own), type(own[0])) == (type(original), type(original[0]))
            for a, b in zip(own, original, strict=True):
                assert abs(a - b).max() < 1e-15


@pytest.mark.parametrize("name", CLASSES)
def test_prints_only_when_verbose(name, capsys):
    settings = {"RelativeValueIteration": (), "FiniteHorizon": (1, 3)}.get(name, (0.9,))
    quiet, loud = (getattr(mdp, name)(*example.forest(), *settings) for _ in range(2))
    quiet.run()
    assert capsys.readouterr().out == ""
    loud.setVerbose()
    assert_allclose(ran(loud).V, quiet.V)
    assert len(capsys.readouterr().out.splitlines()) >= getattr(loud, "iter", 3)


def test_imports_work_as_the_originals_do_and_load_no_other_tool():
    program = """
import sys, fastdp.compat.hiive.mdptoolbox.example, fastdp.compat.mdptoolbox.example
from fastdp.compat.bettermdptools.algorithms.planner import Planner
from fastdp.compat.hiive.mdptoolbox.mdp import ValueIteration
from fastdp.compat.hiive.example import forest
from fastdp.compat.hiive.mdptoolbox import mdp, util, error
from fastdp.compat import hiive, mdptoolbox
import fastdp.compat.bettermdptools.algorithms.planner as planner
assert hiive.mdptoolbox.mdp.ValueIteration is ValueIteration and planner.Planner is Planner
assert mdptoolbox.example.forest is forest
assert not {"mdptoolbox", "hiive", "quantecon", "bettermdptools"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
