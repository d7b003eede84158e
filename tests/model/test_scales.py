"""A model with scales behaves, in every operation, as the plain one with those rewards."""

import copy
import pickle
import random
from functools import partial

import numpy as np
import pytest
from random_models import (
    bulk,
    copies,
    medium_model,
    random_policy,
    scaled,
    seeds,
    small_model,
    to_mdp,
    undecidable,
)

import fastdp
from fastdp import MDP, ModelError, lab

# Runs that stop short are compared too, within their bounds.
pytestmark = pytest.mark.filterwarnings("ignore::fastdp.ConvergenceWarning")


def both_forms(rng, model, scales=None):
    if scales is None:
        palette = rng.choice([[0, 1, 2], [0.25, 8], [1e-3], [1e6], None, None])
        scales = [rng.choice(palette) if palette else rng.uniform(0.1, 9) for _ in model]
    minimize = rng.random() < 0.3
    return to_mdp(model, True, minimize, scales), to_mdp(scaled(model, scales), False, minimize)


def small_forms(seed):
    rng = random.Random(seed)
    while True:
        model = small_model(rng)
        scales = [rng.choice([0, 0.25, 3, rng.uniform(0.1, 90)]) for _ in model]
        if any(model) and not undecidable(scaled(model, scales)):
            return rng, model, both_forms(rng, model, scales)


def outcome(call, mdp):
    try:
        return call(mdp)
    except fastdp.UnboundedError:
        return None


def assert_same_result(call, forms):
    """The two intervals overlap at every state, and are as narrow as each other."""
    found, wanted = (outcome(call, mdp) for mdp in forms)
    assert (found is None) == (wanted is None), call
    if found is not None:
        (low, high), (least, most) = found.interval(), wanted.interval()
        assert (low <= most).all() and (least <= high).all(), call
        assert found.converged == wanted.converged, call
    return found


def assert_same_rows(found, wanted):
    np.testing.assert_equal(tuple(found.to_csr()), tuple(wanted.to_csr()))
    assert found.minimize == wanted.minimize


def assert_solvers_agree(rng, model, forms, gamma):
    if result := assert_same_result(partial(fastdp.solve, gamma=gamma), forms):
        earned = fastdp.evaluate_policy(forms[1], result.policy, gamma)
        gap = result.policy_bound + earned.error_bound
        np.testing.assert_allclose(earned.values, result.values, rtol=0, atol=gap)
    policy, target = random_policy(rng, model), [len(model) - 1]
    for call in (
        partial(fastdp.policy_iteration, gamma=gamma),
        partial(fastdp.evaluate_policy, policy=policy, gamma=gamma),
        partial(fastdp.reach_probability, target=target),
        partial(fastdp.reach_reward, target=target),
    ):
        assert_same_result(call, forms)


@pytest.mark.parametrize("seed", seeds(60))
def test_solvers_on_small_models(seed):
    rng, model, forms = small_forms(seed)
    gamma = rng.choice([1, 1, 1, 0, 0.9, 1 - 1e-9])
    assert_solvers_agree(rng, model, forms, gamma)
    assert_same_result(fastdp.average_reward, forms)
    chances = np.isfinite(fastdp.q_values(forms[1], np.zeros(len(model)), 0)) + 0.0
    chances /= chances.sum(axis=1, keepdims=True).clip(1)
    swept = {"gamma": rng.choice([1, 0.9]), "max_iterations": 2000}
    for call in (
        partial(fastdp.evaluate_policy, policy=chances, gamma=gamma),
        partial(fastdp.evaluate_policy, policy=chances, by_sweeps=True, **swept),
        partial(fastdp.value_iteration, **swept),
        partial(fastdp.value_iteration, in_place=False, **swept),
        partial(fastdp.policy_iteration, eval_sweeps=3, **swept),
    ):
        assert_same_result(call, forms)


@pytest.mark.parametrize("seed", seeds(24))
def test_solvers_on_medium_models(seed):
    rng = random.Random(seed)
    gamma = rng.choice([1, 1, 0.95, 0.99999])
    if seed % 3:
        model = (bulk if gamma == 1 else medium_model)(rng, rng.choice([12, 40, 80]))
    else:
        model, gamma = copies(small_model(rng), 500), min(gamma, 0.999)
    assert_solvers_agree(rng, model, both_forms(rng, model), gamma)


@pytest.mark.parametrize("absorbing", [False, True])
@pytest.mark.parametrize("gamma", [0.9, 1 - 1e-7])
def test_a_model_without_exits(gamma, absorbing):
    rng, count = random.Random(0), 900
    model = [
        {a: (1.0 + a, [((s + step) % count, 0.7), (s, 0.3)]) for a, step in enumerate([1, -30])}
        for s in range(count)
    ]
    if absorbing:
        model[-1] = {0: (500.0, [(count - 1, 1.0)])}
    forms = both_forms(rng, model, [rng.uniform(0.5, 9) for _ in model])
    assert_solvers_agree(rng, model, forms, gamma)
    assert_same_result(fastdp.average_reward, forms)


@pytest.mark.parametrize("seed", seeds(20))
def test_steps_and_episodes_are_exactly_the_same(seed):
    rng, model, (mdp, plain) = small_forms(seed)
    values, policy = [rng.uniform(-5, 5) for _ in model], random_policy(rng, model)
    start = next(s for s, actions in enumerate(model) if actions)
    for call in (
        lambda m: fastdp.q_values(m, values, 0.9),
        lambda m: fastdp.bellman_backup(m, values, 0.9),
        lambda m: fastdp.greedy_policy(m, values, 0.9),
        lambda m: fastdp.transition_matrix(m, policy).toarray(),
        lambda m: fastdp.finite_horizon(m, 5, terminal_values=values * ~m.terminal).values,
        lambda m: fastdp.evaluate_policy(m, policy, 0.9, sweeps=3).values,
        lambda m: lab.rollouts(m, policy, 0.9, start=start, episodes=20, max_steps=30).returns,
    ):
        np.testing.assert_array_equal(call(mdp), call(plain))


@pytest.mark.parametrize("seed", seeds(10))
def test_copies_files_and_annotations_keep_the_rewards(seed, tmp_path):
    _, model, forms = small_forms(seed)
    times = np.array([float(bool(actions)) for actions in model])

    def reloaded(name, mdp):
        mdp.save(tmp_path / name)
        return MDP.load(tmp_path / name)

    def through_a_result(mdp):
        fastdp.solve(mdp, 0.5).save(tmp_path / "result")
        return fastdp.Result.load(tmp_path / "result").mdp

    for change in (
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        partial(reloaded, "m.npz"),
        partial(reloaded, "m.umb"),
        through_a_result,
        lambda m: m.with_reward(None, minimize=not m.minimize),
        lambda m: m.annotated(labels={"first": [0]}, discount=0.5),
        lambda m: m.annotated(rewards={"time": times}),
        lambda m: m.annotated(rewards={"time": times}).with_reward("time"),
    ):
        assert_same_rows(*map(change, forms))


def loop(scales, reward=-1.0):
    """Three states that each loop to themselves."""
    return MDP.from_patterns([0, 0, 0], [0, 1], [0, 1], [0], [1], [reward], scales=scales)


def test_a_loop_whose_reward_is_scaled_to_nothing_is_a_goal():
    values = fastdp.solve(loop([2, 0, 1e-200], -1e-200), 1).values
    assert values.tolist() == [-np.inf, 0, 0]


def test_scales_are_copied():
    mdp = loop(scales := np.array([1.0, 2, 3]))
    scales[0] = 9
    assert mdp.to_csr().rewards.tolist() == [-1, -2, -3]


def test_a_checkpoint_tells_scales_apart(tmp_path):
    fastdp.solve(loop([1, 2, 3]), 0.5, checkpoint=tmp_path / "run")
    fastdp.solve(loop([1, 2, 3]), 0.5, checkpoint=tmp_path / "run")
    with pytest.raises(ModelError, match="another model"):
        fastdp.solve(loop([1, 2, 4]), 0.5, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ([1, -2, 1], "state 1: a scale must be finite and not negative, not -2"),
        ([1, 1, np.nan], "state 2: a scale must be finite"),
        ([np.inf, 1, 1], "state 0: a scale must be finite"),
        ([1, 1e308, 1], "state 1: its scale of 1e.308 makes a reward overflow"),
        ([1, 1], "scales"),
        ([[1, 1, 1]], "scales"),
        ("abc", "scales"),
    ],
)
def test_bad_scales_are_refused(scales, message):
    with pytest.raises(ModelError, match=message):
        loop(scales, 10.0)
