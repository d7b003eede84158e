"""Saved models come back exactly, and no file gets a bad model through."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fastdp import MDP, ModelError, archive, solve
from fastdp.model import storage

SAVED = Path(__file__).parents[1] / "saved"
NAMES = ["é", (1, ("a", None)), frozenset({2, (3,)}), b"\xff", 2.5, 7, 10**30]


def named():
    def outcomes(state):
        onward = NAMES[(NAMES.index(state) + 1) % 5]
        return {"go": [(0.3, onward, 1), (0.7, state, 2)], ("quit", 1): [(1, None, 9, True)]}

    return MDP.from_function(lambda s: {} if s in NAMES[5:] else outcomes(s), NAMES, minimize=True)


def shared():
    queue = [0, 1, 3, 3], [0, 1, 3, 4], [1, -1, 1, 0], [1, 0.4, 0.6, 1], [-1, -2, -3]
    return MDP.from_patterns([0, 1, 1, 2], *queue, terminal=[2], actions=[5, 0, 5])


def scaled():
    queue = [0, 1, 3, 3], [0, 1, 3, 4], [1, -1, 1, 0], [1, 0.4, 0.6, 1], [1, 2, 3], [2]
    return MDP.from_patterns([0, 1, 1, 2], *queue, scales=[0.1, 0, 7, 1], minimize=True)


def plain():
    P = np.random.default_rng(0).dirichlet(np.ones(30), (3, 30))
    return MDP.from_arrays(P, np.arange(30), terminal=[4], terminal_rewards=False)


def finished():
    return MDP.from_arrays([[[1]]], [0], terminal=[0])


def assert_same(found, wanted):
    for a, b in zip(found.to_csr(), wanted.to_csr(), strict=True):
        np.testing.assert_array_equal(a, b)
    for name in "n_states", "minimize", "state_names", "action_names", "_fingerprint":
        assert getattr(found, name) == getattr(wanted, name)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("build", [named, shared, scaled, plain, finished])
def test_round_trip(build, mapped, tmp_path, monkeypatch):
    if mapped:
        monkeypatch.setattr(archive, "MAPPED_FROM", 1)
    build().save(path := tmp_path / "model")
    loaded = MDP.load(path)
    assert archive.kind_of(path) == "model"
    assert not loaded._tables.probs.flags.owndata  # Aligned in the file, so not copied.
    with np.load(path) as opened:
        np.testing.assert_array_equal(opened["probs"], loaded._tables.probs)
    if os.name == "posix":
        loaded.save(path)
        assert_same(MDP.load(path), build())
        finished().save(path)
    assert_same(loaded, build())


@pytest.mark.parametrize("build", [named, shared])
def test_version_1_still_opens(build):
    assert_same(MDP.load(SAVED / f"{build.__name__}-model-v1.npz"), build())


def test_version_2_still_opens():
    assert_same(MDP.load(SAVED / "scaled-model-v2.npz"), scaled())


@pytest.mark.parametrize(("build", "version"), [(named, 1), (shared, 1), (scaled, 2)])
def test_a_file_has_the_earliest_version_that_holds_it(build, version, tmp_path):
    for thing in build(), solve(build(), 0.5):
        thing.save(path := tmp_path / "saved")
        with np.load(path) as opened:
            assert json.loads(opened["fastdp.json"])["version"] == version


@pytest.mark.parametrize(
    "changes",
    [
        {"scales": np.array([1, np.nan, 1, 1])},
        {"scales": np.array([1, -1.0, 1, 1])},
        {"scales": np.array([1, 1e308, 1, 1])},
        {"scales": np.ones(3)},
        {"scales": np.ones(4, np.float32)},
        {"patterns": None},
    ],
)
def test_damaged_scales_are_refused(changes, tmp_path):
    note, vectors = storage.packed(scaled()._stored)
    kept = {name: vector for name, vector in (vectors | changes).items() if vector is not None}
    archive.write(path := tmp_path / "model", "model", note, kept)
    with pytest.raises(ModelError, match=r"state 1: .*scale|its scales are not one"):
        MDP.load(path)


def test_fingerprints_tell_models_apart():
    models = [named(), shared(), plain(), finished()]
    models += [MDP.from_arrays([[[1]]], [r], minimize=r < 0) for r in (1, -1, 1 + 1e-15)]
    assert len({mdp._fingerprint for mdp in models}) == len(models)


def test_names_that_cannot_be_saved_are_refused(tmp_path):
    with pytest.raises(ModelError, match="cannot save the name <class 'int'>"):
        MDP.from_function(lambda s: {}, [int]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_other_files_are_named(tmp_path, monkeypatch):
    def refused(message):
        with pytest.raises(ModelError, match=f"cannot load a model from .*m.npz: .*{message}"):
            MDP.load(path)

    (path := tmp_path / "m.npz").write_text("state,action")
    refused("another format")
    np.savez(path, probs=np.array([print], object))
    refused("another format")
    assert archive.kind_of(path) is None
    archive.write(path, "result", {}, {})
    refused("holds a result")
    archive.write(path, "model", {}, {})
    refused("lacks 'state_ptr'")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "_pieces", lambda vector: [])
        archive.write(path, "model", {}, {"probs": np.broadcast_to(1.0, 10**15)})
    refused("claims 1,000,000,000,000,000 items")
    with monkeypatch.context() as patch:
        patch.setitem(archive._SINCE, "probs", archive.VERSION + 1)
        plain().save(path)
    refused("upgrade fastdp")
    with pytest.raises(FileNotFoundError):
        MDP.load(tmp_path / "absent")


def test_a_block_of_states_is_checked_alone():
    _, vectors = storage.packed(plain()._stored)
    vectors["targets"] = np.r_[vectors["targets"][:-1], np.uint32(30)]
    tables, actions = storage.unchecked_tables(vectors)
    storage.check_states(tables.frozen(), actions, 0, 29)
    with pytest.raises(ModelError, match="state 29 is damaged"):
        storage.check_states(tables, actions, 20, 30)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    shared().save(path := tmp_path / "model")
    large, before = plain(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, before[1]))
    try:
        with pytest.raises(OSError, match="model") as caught:
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert caught.value.errno == errno.EFBIG
    assert list(tmp_path.iterdir()) == [path]
    assert_same(MDP.load(path), shared())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_leaves_the_old_file(tmp_path):
    shared().save(path := tmp_path / "model")
    code = (
        "import os, sys, fastdp.archive; "
        "fastdp.archive._pieces = lambda array: os.kill(os.getpid(), 9); "
        "fastdp.MDP.from_arrays([[[1]]], [1]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert_same(MDP.load(path), shared())
