"""UMB files of other tools are read as the specification says, and our own come back whole."""

import gzip
import json
import random
import re
import tarfile
from fractions import Fraction

import numpy as np
import pytest
from umb_files import DOUBLE, annotation, bare, bits, crossing, doubles, pack, rationals, words

import fastdp
from fastdp import MDP, ModelError, memory
from fastdp.model import storage

from .test_model_annotations import two_ways
from .test_model_files import finished, named, plain, shared

COMPRESSIONS = "", "gz", "xz"
TIME = "annotations/rewards/time/states/values.bin"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.umb"


def rows(mdp):
    """For each state and action name, its reward and its chance of each next state."""
    csr, found = mdp.to_csr(), {}
    for state in range(mdp.n_states):
        for row in range(*csr.state_ptr[state : state + 2]):
            entries = slice(*csr.row_ptr[row : row + 2])
            chances = np.bincount(csr.next_states[entries], csr.probs[entries]).round(10)
            onward = {int(target): chances[target] for target in np.flatnonzero(chances)}
            found[state, mdp.action_names[csr.actions[row]]] = csr.rewards[row], onward
    return found


def members(mdp):
    return {name: np.flatnonzero(mask).tolist() for name, mask in mdp.labels.items()}


def refused(path, cause):
    with pytest.raises(ModelError, match=f"cannot load a model from .*m.umb: .*{re.escape(cause)}"):
        MDP.load(path)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_part_is_read_whatever_the_file_is_called(compression, tmp_path):
    mdp = MDP.load(pack(tmp_path / "m.npz", *crossing(), compression), reward="effort")
    assert rows(mdp) == {
        (0, "swim"): (113, {3: 0.5, 4: 0.5}),
        (0, "walk"): (121, {1: 1}),
        (1, "walk"): (232, {3: 0.75, 2: 0.25}),
        (1, "walk#2"): (240, {0: 1}),
        (2, "#1"): (351, {3: 0.2, 4: 0.8}),
        (3, "#1"): (0, {3: 1}),
    }
    assert members(mdp) == {"Bank": [3], "ledge": [2], "over": [3, 4]}
    assert (mdp.initial_states.tolist(), mdp.reward_names) == ([0], ("time", "effort"))
    assert (mdp.terminal.tolist(), mdp.minimize) == ([False] * 4 + [True], False)


def test_a_reward_is_the_default_only_if_it_is_alone(path):
    index, files = crossing()
    mdp = MDP.load(pack(path, index, files), minimize=True)
    with pytest.raises(ModelError, match=r"several rewards \('time', 'effort'\).*with_reward"):
        mdp._require_rewards()
    assert fastdp.solve(mdp.with_reward("effort"), 1).values[0] == pytest.approx(113)
    for name, total in ("r1", 3 + 2), ("time", 0):
        del index["annotations"]["rewards"][name]
        (mdp := MDP.load(pack(path, index, files)))._require_rewards()
        assert mdp.to_csr().rewards.sum() == total


def test_the_index_may_come_last_and_other_files_are_passed_over(path):
    index, files = crossing()
    wanted = rows(MDP.load(pack(path, index, files)))
    index["annotations"]["colours"] = {"hue": annotation({"type": "string"}, "states")}
    files |= {
        "valuations/states/valuations.bin": bytes(5),
        "index.json": json.dumps(index).encode(),
    }
    assert rows(MDP.load(pack(path, None, {f"./{k}": v for k, v in files.items()}, "xz"))) == wanted


def test_omitted_files_have_their_defaults(path):
    index = bare(3, 3, 3, players=0)
    index["annotations"] = {
        "aps": {"never": annotation({"type": "bool", "size": 1}, "states")},
        "rewards": {"free": annotation({"type": "double"}, "states", "branches")},
    }
    mdp = MDP.load(pack(path, index, {"branch-to-target.bin": words(1, 2, 2)}))
    assert rows(mdp) == {(0, 0): (0, {1: 1}), (1, 0): (0, {2: 1}), (2, 0): (0, {2: 1})}
    assert (members(mdp), mdp.initial_states.size) == ({"never": []}, 0)
    assert rows(MDP.load(pack(path, index, {}))) == {(s, 0): (0, {0: 1}) for s in range(3)}


def test_a_chain_whose_deadlock_is_a_choice_without_branches(path):
    index = bare(2, 2, 3, players=0)
    index["annotations"] = {"rewards": {"r": annotation(DOUBLE, "branches")}}
    files = {
        "choice-to-branches.bin": words(0, 3, 3),
        "branch-to-target.bin": words(0, 1, 0),
        "branch-to-probability.bin": doubles(0.5, 0.25, 0.25),
        "annotations/rewards/r/branches/values.bin": doubles(-1, -2, -4),
    }
    mdp = MDP.load(pack(path, index, files))
    assert mdp.terminal.tolist() == [False, True]
    assert fastdp.solve(mdp, 1).values == pytest.approx([-8, 0], abs=1e-6)


def test_labels_past_one_word_of_bits(path):
    index = bare(70, 70, 70)
    index["transition-system"]["#initial-states"] = 3
    mdp = MDP.load(pack(path, index, {"state-is-initial.bin": bits(9, 63) + bits(5)}))
    assert mdp.initial_states.tolist() == [9, 63, 69]


@pytest.mark.parametrize(
    ("given", "strings", "wanted"),
    [
        ((7, 2, 4), None, [7, 2, 4]),
        ((1, 0, 1), None, [0, 1, 2]),
        (None, None, [0, 1, 2]),
        (None, ["go"], ["go", "go#2", "go#3"]),
        (None, [""], [0, 1, 2]),
        ((1, 0, 1), ["é", ""], ["#1", "é", "#2"]),
        ((0, 1, 2), ["go", "go", "go#2"], ["go", "go#2", "go#2_2"]),
    ],
)
def test_every_choice_keeps_an_action_of_its_own(given, strings, wanted, path):
    index = bare(3, 3, 3)
    index["transition-system"]["#choice-actions"] = len(strings) if strings else 8
    files = {"state-to-choices.bin": words(0, 3, 3, 3), "branch-to-target.bin": words(0, 1, 2)}
    if given:
        files["actions/choices/values.bin"] = words(*given, code="I")
    if strings:
        sizes = [0, *(len(text.encode()) for text in strings)]
        files["actions/choices/string-mapping.bin"] = words(*np.cumsum(sizes))
        files["actions/choices/strings.bin"] = "".join(strings).encode()
    found = rows(MDP.load(pack(path, index, files)))
    assert found == {(0, action): (0, {target: 1}) for target, action in enumerate(wanted)}


@pytest.mark.parametrize("size", [128, 256, 2560])
def test_rationals(size, path):
    long = Fraction(-(2 ** (size // 2 - 2)) - 1, 2 ** (size // 2) - 1)
    index, files = crossing()
    kind = {"type": "rational", "size": size}
    index["transition-system"]["branch-probability-type"] = kind
    index["annotations"]["rewards"]["time"]["type"] = kind
    chances = "1/3", "2/3", 1, "3/4", "1/4", 1, "1/5", "4/5", 1
    files["branch-to-probability.bin"] = rationals(*chances, size=size)
    files[TIME] = rationals("-7/3", long, 2**63 - 1, 0, 0, size=size)
    found = rows(MDP.load(pack(path, index, files), reward="time"))
    assert found[0, "swim"] == (-7 / 3, pytest.approx({3: 1 / 3, 4: 2 / 3}))
    assert (found[1, "walk"][0], found[2, "#1"][0]) == (float(long), 2.0**63)
    refused(pack(path, index, files | {TIME: bytes(5 * size // 8)}), "has the denominator 0")
    if size > 2048:
        files[TIME] = rationals(0, Fraction(1, 2**1200), 0, 0, 0, size=size)
        refused(pack(path, index, files), f"value 1 of {TIME} is beyond the range")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": "stochastic", "#players": 0}, "continuous-time Markov chain (CTMC)"),
        ({"time": "stochastic"}, "continuous-time MDP (CTMDP)"),
        ({"time": "urgent-stochastic"}, "Markov automaton"),
        ({"#players": 2}, "stochastic game of 2 players"),
        ({"#observations": 3}, "(POMDP)"),
        ({"branch-probability-type": {"type": "double-interval"}}, "interval MDP"),
        ({"branch-probability-type": {"type": "rational-interval"}, "#players": 0}, "(IDTMC)"),
        ({"branch-probability-type": None}, "labelled transition system"),
        ({"branch-probability-type": {"type": "double", "size": 32}}, "cannot have 32 bits"),
        ({"#players": 0}, "a chain, but state 0 has a choice"),
        ({"#states": None}, "lacks '#states'"),
        ({"#states": 0}, "claims 0 states"),
        ({"#states": 10**9}, "claims 1,000,000,000 states"),
        ({"#branches": 2**64 - 1}, "claims 18,446,744,073,709,551,615 branches"),
        ({"#choices": "6"}, "'#choices' must be a whole number"),
        ({"#choices": 7}, "'choice-to-branches.bin': it has 56 bytes, but index.json calls for 64"),
        ({"#initial-states": 2}, "claims 2 initial states, but marks 1"),
        ({"#choice-actions": 2}, "choice 0 has action 2, of only 2"),
    ],
)
def test_other_kinds_of_model_and_false_counts_are_named(change, cause, path):
    index, files = crossing()
    index["transition-system"] |= change
    refused(pack(path, index, files), cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"type": {"type": "double-interval"}}, "type of reward 'time' is double-interval"),
        ({"applies-to": ["observations"]}, "reward 'time' applies to ['observations']"),
        ({"probability-type": DOUBLE}, "reward 'time' holds distributions"),
        ({"alias": "effort"}, "'effort' is empty or comes twice"),
    ],
)
def test_other_kinds_of_reward_are_named(change, cause, path):
    index, files = crossing()
    index["annotations"]["rewards"]["time"] |= change
    refused(pack(path, index, files), cause)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("index.json", b"{", "index.json is not JSON"),
        ("index.json", b'{"format-version": 2}', "UMB version 2"),
        ("state-to-choices.bin", None, "5 states and 6 choices, but lacks state-to-choices.bin"),
        ("state-to-choices.bin", words(0, 4, 2, 5, 6, 6), "decreases after position 1"),
        ("choice-to-branches.bin", words(0, 2, 3, 5, 6, 8, 10), "end at the number of branches, 9"),
        ("choice-to-branches.bin", words(0, 2, 2**63, 5, 6, 8, 9), "decreases after position 1"),
        ("choice-to-branches.bin", words(0, 2, 2, 5, 6, 8, 9), "state 0, choice 1: the probab"),
        ("branch-to-target.bin", words(2**32, *[0] * 8), "'swim': next state 4294967296 is out"),
        ("branch-to-probability.bin", doubles(*[1] * 9), "'swim': the probabilities sum to 2"),
        ("branch-to-probability.bin", doubles(0, 0, *[1] * 7), "choice 0: the probabilities sum"),
        ("actions/choices/strings.bin", None, "lacks 'actions/choices/strings.bin'"),
        ("actions/choices/strings.bin", b"walk\xffwim", "is not UTF-8"),
        ("actions/choices/string-mapping.bin", words(0, 8), "string-mapping.bin has shape (2,)"),
        (TIME, doubles(0, 0, -np.inf, 0, 0), "reward 'time' is -inf at state 2"),
        ("./state-is-initial.bin", bits(1), "'state-is-initial.bin': the file comes twice"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_bad_file_is_named_with_the_place(name, data, cause, path):
    index, files = crossing()
    files = {key: value for key, value in (files | {name: data}).items() if value is not None}
    refused(pack(path, index, files), cause)


def test_other_archives_are_not_models(path):
    refused(pack(path, None, {"notes.txt": b"hello"}), "no index.json")
    path.write_bytes(gzip.compress(b"state,action"))
    refused(path, "damaged or cut short at its start")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_cut_is_never_taken_for_omitted_files(compression, path):
    whole = pack(path, *crossing(), compression).read_bytes()
    end = len(whole) if compression else len(whole.rstrip(b"\0")) + 512
    for size in {*range(0, end, 16 if compression else 256), end - 1}:
        path.write_bytes(whole[:size])
        refused(path, "cut short")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_damage_is_refused_or_leaves_a_sound_model(compression, path):
    whole, rng = pack(path, *crossing(), compression).read_bytes(), random.Random(0)
    wanted, refusals = rows(MDP.load(path, reward="effort")), 0
    filled = [at for at in range(len(whole)) if any(whole[max(0, at - 7) : at + 1])]
    for _ in range(400):
        damaged = bytearray(whole)
        for at in rng.sample(filled, rng.randint(1, 2)):
            damaged[at] = rng.choice([0, 1, 255, damaged[at] ^ 1 << rng.randrange(8)])
        path.write_bytes(damaged)
        try:
            mdp = MDP.load(path, reward="effort")
        except ModelError:
            refusals += 1
            continue
        storage.unpacked(*storage.packed(mdp._stored))  # This checks every promise of a model.
        assert not compression or rows(mdp) == wanted  # A plain tar has no checksum of its data.
    assert refusals > 200


@pytest.mark.parametrize("source", ["theirs", "ours"])
def test_no_value_in_the_index_gets_a_bad_model_through(source, path):
    def places(parent):
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            if isinstance(parent[key], dict | list):
                yield from places(parent[key])

    index, files = crossing()
    if source == "ours":
        named().annotated(labels={"first": ["é"]}, initial_states=[7]).save(path)
        with tarfile.open(path) as tar:
            files = {member.name: tar.extractfile(member).read() for member in tar}
        index = json.loads(files.pop("index.json"))
    for parent, key in places(index):
        right = parent[key]
        for parent[key] in None, -1, 0, 3, 2**31, 2**64, 1.5, True, "x", [], [1], {}:
            try:
                mdp = MDP.load(pack(path, index, files))
            except ModelError:
                continue
            storage.unpacked(*storage.packed(mdp._stored))
        parent[key] = right


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("branch-to-target.bin", tarfile.REGTYPE, "but index.json calls for 72"),
        ("actions/choices/strings.bin", tarfile.REGTYPE, "more than its model needs"),
        ("valuations/states/valuations.bin", tarfile.REGTYPE, "more than its model needs"),
        ("index.json", tarfile.REGTYPE, "more than its model needs"),
        ("long-name", tarfile.GNUTYPE_LONGNAME, "more than its model needs"),
        ("header", tarfile.XHDTYPE, "more than its model needs"),
    ],
)
def test_a_bomb_is_refused_by_its_header(name, kind, cause, path):
    text = b"" if name == "index.json" else json.dumps(crossing()[0]).encode().ljust(2048)
    index, bomb = tarfile.TarInfo("index.json" if text else "empty"), tarfile.TarInfo(name)
    index.size, bomb.size, bomb.type = len(text), 4 << 30, kind
    path.write_bytes(gzip.compress(index.tobuf() + text + bomb.tobuf() + bytes(32 << 20)))
    refused(path, cause)


def test_endless_zeros_after_the_archive_are_refused(path):
    whole = pack(path, *crossing(), "gz").read_bytes()
    path.write_bytes(whole + gzip.compress(bytes(1 << 20)) * 64)
    refused(path, "at its end: it unpacks to over")


def test_a_model_that_cannot_fit_is_refused_before_it_is_unpacked(path, monkeypatch):
    noise = {"noise": random.Random(0).randbytes(20_000)}
    pack(path, bare(10**6, 10**6, 10**6), noise, "gz")
    monkeypatch.setattr(memory, "available", lambda: 100 << 20)
    with pytest.raises(MemoryError, match="reading the model needs about"):
        MDP.load(path)


def awkward():
    """Names that clash with each other, and with those that the writer adds."""
    outcomes = {
        1: [(0.5, "a", 1), (0.25, "b", 2), (0.25, "a", 3)],
        "1": [(1, "b", 0)],
        "": [(1, "b", 4)],
    }
    mdp = MDP.from_function(lambda state: outcomes if state == "a" else {}, ["a"])
    labels = {name: ["a"] for name in ("init", "terminal", "Ü", "ü", "x" * 200)}
    return mdp.annotated(labels=labels, initial_states=["b"], rewards={"reward": [5, 0]})


def gaps():
    P = [[0, 1], [1, 0], [0.5, 0.5]]
    return MDP.from_pairs([0, 0, 1], [3, 10**9, 0], P, [1, 2, 3], minimize=True)


def chosen():
    return two_ways().with_reward("fuel", minimize=True)


OURS = [named, shared, plain, finished, two_ways, chosen, awkward, gaps]


@pytest.mark.parametrize("build", OURS)
def test_our_own_models_come_back_whole(build, path):
    (wanted := build()).save(path)
    MDP.load(path).save(path)
    found = MDP.load(path)
    assert rows(found) == rows(wanted) and members(found) == members(wanted)
    for name in "n_states", "minimize", "state_names", "action_names":
        assert getattr(found, name) == getattr(wanted, name)
    for name in "terminal", "initial_states":
        assert getattr(found, name).tolist() == getattr(wanted, name).tolist()
    for name in wanted.reward_names:
        assert rows(found.with_reward(name)) == rows(wanted.with_reward(name))
    first, second = fastdp.solve(found, 0.9), fastdp.solve(wanted, 0.9)
    assert first.values == pytest.approx(second.values, abs=2e-6)
    assert first.policy.tolist() == second.policy.tolist()


def test_rewards_without_a_name_get_one_and_no_choice_is_made_up(path):
    for build, names in (plain, ("reward",)), (gaps, ("cost",)), (finished, ()):
        build().save(path)
        assert MDP.load(path).reward_names == names
    MDP.load(pack(path, *crossing())).save(path)
    with pytest.raises(ModelError, match="several rewards"):
        MDP.load(path)._require_rewards()


def test_what_is_written_follows_the_specification(tmp_path):
    awkward().save(path := tmp_path / "M.UMB")
    with tarfile.open(path, "r:gz") as tar:
        names = tar.getnames()
        assert tar.extractfile("branch-to-target.bin").read() == words(0, 1, 0, 1, 1, 1)
        assert tar.extractfile("state-is-initial.bin").read() == bits(1)
    assert names[0] == "index.json" and len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_/-]{1,95}\.bin", name) for name in names[1:])


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    shared().save(path)
    with pytest.raises(ModelError, match="cannot save the name"):
        MDP.from_function(lambda s: {}, [int]).save(path)
    monkeypatch.delattr(tarfile.TarFile, "addfile")
    with pytest.raises(AttributeError):
        plain().save(path)
    assert list(path.parent.iterdir()) == [path] and rows(MDP.load(path)) == rows(shared())
