"""Wall time of each way in, of files, and of the solvers beside `solve`: `pytest bench`."""

from functools import partial

import numpy as np
import pytest

import fastdp
from bench.models import garnet
from fastdp import MDP

ACTIONS = 4
pytestmark = pytest.mark.parametrize("states", [10, 20_000])


def table_of(mdp):
    csr = mdp.to_csr()
    rewards = np.repeat(csr.rewards, np.diff(csr.row_ptr))
    parts = csr.probs.tolist(), csr.next_states.tolist(), rewards.tolist(), [False] * len(rewards)
    outcomes = list(zip(*parts, strict=True))
    rows = [outcomes[start:stop] for start, stop in zip(csr.row_ptr, csr.row_ptr[1:], strict=False)]
    return [dict(enumerate(rows[first : first + ACTIONS])) for first in csr.state_ptr[:-1]]


def written(table, path):
    with open(path, "w") as file:
        print("state,action,next_state,probability,reward", file=file)
        for state, choices in enumerate(table):
            for action, outcomes in choices.items():
                for prob, target, reward, _ in outcomes:
                    print(state, action, target, prob, reward, sep=",", file=file)
    return path


@pytest.mark.parametrize("way", ["csr", "arrays", "pairs", "gymnasium", "function", "csv", "load"])
def test_way_in(benchmark, states, way, tmp_path):
    w = garnet(states, ACTIONS, 5, 1.0, 0)
    mdp, Q = MDP.from_csr(*w[:6]), w.matrix()
    mdp.save(tmp_path / "model")
    table = table_of(mdp) if way in ("gymnasium", "function", "csv") else []
    matrices = [Q[action::ACTIONS] for action in range(ACTIONS)]
    build = {
        "csr": partial(MDP.from_csr, *w[:6]),
        "arrays": partial(MDP.from_arrays, matrices, w.rewards.reshape(states, ACTIONS)),
        "pairs": partial(MDP.from_pairs, *np.divmod(range(Q.shape[0]), ACTIONS), Q, w.rewards),
        "gymnasium": partial(MDP.from_gymnasium, table),
        "function": partial(MDP.from_function, table.__getitem__, range(states)),
        "csv": partial(MDP.from_csv, written(table, tmp_path / "model.csv")),
        "load": partial(MDP.load, tmp_path / "model"),
    }[way]
    benchmark.group = f"building {states:,} states"
    assert benchmark.pedantic(build, rounds=3, warmup_rounds=1).n_states == states


@pytest.mark.parametrize("job", ["backup", "horizon-100", "average"])
def test_job(benchmark, states, job):
    mdp = MDP.from_csr(*garnet(states, ACTIONS, 5, 1.0, 0)[:6])
    run = {
        "backup": partial(fastdp.bellman_backup, mdp, np.zeros(states), 0.9),
        "horizon-100": partial(fastdp.finite_horizon, mdp, 100),
        "average": partial(fastdp.average_reward, mdp),
    }[job]
    benchmark.group = f"other criteria, {states:,} states"
    found = benchmark.pedantic(run, rounds=3, warmup_rounds=1)
    assert found.min() > 0 if job == "backup" else found.error_bound <= 1e-6
