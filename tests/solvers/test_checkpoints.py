"""Saving a run, killing it, and resuming."""

import random
import shutil
import signal
from functools import cache, partial

import numpy as np
import pytest
from programs import ROOT, finish, posix_only, start
from random_models import medium_model, seeds, to_mdp

import fastdp
from bench import models
from fastdp import MDP, Maze, ModelError, archive
from fastdp.solvers.core import checkpoint


@cache
def maze(side, seed=1):
    return Maze.generate(side, side, seed, loops=0.05).to_mdp(slip=0.2)


@cache
def queue():
    return MDP.from_csr(*models.queue(40, 0.99)[:-1])


def evaluation(mdp, gamma, **options):
    return fastdp.evaluate_policy(mdp, np.zeros(mdp.n_states, int), gamma, **options)


# Each job, the stage at which it is killed, and after how many saves.
JOBS = {
    "wavefront": (lambda **on: fastdp.solve(maze(1001), 1, **on), "window", 1),
    "refining": (lambda **on: fastdp.solve(queue(), 0.99, **on), "values", 3),
    "in place": (lambda **on: fastdp.value_iteration(maze(41), 1, **on), "iterations", 30),
    "synchronous": (
        lambda **on: fastdp.value_iteration(maze(41), 0.99, in_place=False, **on),
        "iterations",
        30,
    ),
    "exact": (lambda **on: fastdp.policy_iteration(queue(), 0.99, **on), "iterations", 2),
    "truncated": (lambda **on: fastdp.policy_iteration(maze(41), 1, 5, **on), "iterations", 10),
    "evaluation": (lambda **on: evaluation(queue(), 0.9, by_sweeps=True, **on), "iterations", 20),
}


def on_every_offer(then):
    """A `Checkpoint.offer` that always saves, and calls `then(stage)`."""

    def offer(self, stage, **vectors):
        self.save(stage, **vectors)
        then(stage)

    return offer


def die_while_saving(name, path):
    """Run in a child: after the job's share of saves, be killed halfway through the next."""
    job, _, saves = JOBS[name]
    left = iter(range(saves - 1))

    def count(_):
        if next(left, None) is None:
            archive._pieces = lambda _: signal.raise_signal(signal.SIGKILL)

    checkpoint.Checkpoint.offer = on_every_offer(count)
    job(checkpoint=path)


def assert_agree(result, wanted):
    assert result.converged == wanted.converged
    slack = result.error_bound + wanted.error_bound
    np.testing.assert_allclose(result.values, wanted.values, rtol=0, atol=slack)
    assert result.error_bound <= max(1e-6, 10 * wanted.error_bound)


@posix_only
@pytest.mark.parametrize("name", JOBS)
def test_a_killed_run_resumes_to_the_same_answer(name, tmp_path):
    (job, stage, _), path = JOBS[name], tmp_path / "run"
    wanted = job()
    source = f"import solvers.test_checkpoints as t; t.die_while_saving({name!r}, {str(path)!r})"
    finish(start("-c", source), -signal.SIGKILL)
    assert archive.read(path, "checkpoint")[0]["stage"] == stage

    resumed = job(checkpoint=path)
    assert wanted.converged
    assert_agree(resumed, wanted)
    if stage == "window":
        np.testing.assert_array_equal(resumed.values, wanted.values)
    else:
        assert resumed.sweeps < wanted.sweeps
    assert list(tmp_path.iterdir()) == [path]  # The half-written file is gone too.

    again = job(checkpoint=path)
    assert_agree(again, wanted)
    assert again.sweeps < wanted.sweeps / 2


@pytest.mark.parametrize("seed", seeds(40))
def test_every_save_of_a_hard_model_resumes(seed, tmp_path, monkeypatch):
    rng, path, copies = random.Random(seed), tmp_path / "run", []
    mdp = to_mdp(medium_model(rng, rng.choice([12, 20])), rng.random() < 0.3, rng.random() < 0.3)
    method = rng.choice([fastdp.solve, fastdp.solve, fastdp.policy_iteration])
    job = partial(method, mdp, rng.choice([1, 1, 1, 0.99]))
    try:
        wanted = job()
    except fastdp.UnboundedError:
        with pytest.raises(fastdp.UnboundedError):
            job(checkpoint=path)
        return
    with monkeypatch.context() as patch:
        keep = on_every_offer(lambda _: copies.append(path.read_bytes()))
        patch.setattr(checkpoint.Checkpoint, "offer", keep)
        np.testing.assert_array_equal(job(checkpoint=path).values, wanted.values)
    for saved in [path.read_bytes(), *rng.sample(copies, min(len(copies), 3))]:
        path.write_bytes(saved)
        assert_agree(job(checkpoint=path), wanted)


def test_a_long_run_saves_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SHORTEST_INTERVAL", 0.0)
    path, seen = tmp_path / "run", []
    fastdp.value_iteration(
        queue(), 0.5, checkpoint=path, record=lambda _: seen.append(path.exists())
    )
    assert seen[:2] == [False, True]


@pytest.mark.filterwarnings("ignore::fastdp.ConvergenceWarning")
@pytest.mark.parametrize("limit", ["sweeps", "max_iterations"])
def test_a_resumed_run_stops_at_the_count_asked_for(limit, tmp_path):
    for count in (5, 5, 9, 3):
        job = partial(evaluation, queue(), 0.99, **{limit: count})
        resumed = job(checkpoint=tmp_path / "run")
        assert resumed.iterations == count
        np.testing.assert_array_equal(resumed.values, job().values)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path, mdp = tmp_path / "run", maze(11)
    fastdp.evaluate_policy(mdp, np.zeros(mdp.n_states, int), 0.9, checkpoint=path)
    saved = path.read_bytes()
    others = {
        "model": partial(evaluation, maze(11, seed=2), 0.9),
        "gamma": partial(evaluation, mdp, 0.8),
        "method": partial(fastdp.solve, mdp, 0.9),
        "policy": partial(fastdp.evaluate_policy, mdp, np.ones(mdp.n_states, int), 0.9),
    }
    for difference, job in others.items():
        with pytest.raises(ModelError, match=f"from another {difference}"):
            job(checkpoint=path)
    assert path.read_bytes() == saved


def test_other_files_are_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    fastdp.solve(queue(), 0.9, checkpoint=path)
    whole = path.read_bytes()
    queue().save(tmp_path / "model.npz")
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    for data in (b"notes", whole[:-40], flipped, (tmp_path / "model.npz").read_bytes()):
        path.write_bytes(data)
        with pytest.raises(ModelError, match="cannot load a checkpoint"):
            fastdp.solve(queue(), 0.9, checkpoint=path)
        assert path.read_bytes() == data
    with pytest.raises(FileNotFoundError, match="folder"):
        fastdp.solve(queue(), 0.9, checkpoint=tmp_path / "nowhere" / "run")


def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    path = shutil.copy(ROOT / "tests" / "saved" / "checkpoint-v1.npz", tmp_path)
    mdp = MDP.load(ROOT / "tests" / "saved" / "named-model-v1.npz")
    wanted = fastdp.value_iteration(mdp, 0.9)
    resumed = fastdp.value_iteration(mdp, 0.9, checkpoint=path)
    np.testing.assert_array_equal(resumed.values, wanted.values)
    assert len(resumed.residuals) == wanted.iterations - 2
