"""`from_gymnasium` solves the environment that the caller holds, or refuses it."""

import copy
import random
import threading

import numpy as np
import pytest

import fastdp
from fastdp import MDP, ModelError

gym = pytest.importorskip("gymnasium")
wrappers, Discrete = gym.wrappers, gym.spaces.Discrete
FrozenLakeEnv = type(gym.make("FrozenLake-v1").unwrapped)
TaxiEnv = type(gym.make("Taxi-v4").unwrapped)


def lake(slippery=False):
    return gym.make("FrozenLake-v1", is_slippery=slippery)


def solved(env, gamma=1.0):
    return fastdp.solve(MDP.from_gymnasium(env), gamma)


def same_model(mdp, other):
    return all(map(np.array_equal, mdp.to_csr(), other.to_csr(), strict=True))


def changing(env, change):
    """A wrapper whose step is `change(wrapper, action)`."""

    class Changing(gym.Wrapper):
        count, last = 0, None

        def reset(self, **options):
            self.last, info = self.env.reset(**options)
            self.count = 0
            return self.last, info

        def step(self, action):
            answer = change(self, action)
            self.last, self.count = answer[0], self.count + 1
            return answer

    return Changing(env)


def paying(env, pay):
    def change(wrapper, action):
        state, reward, *rest = wrapper.env.step(action)
        return state, pay(wrapper, state, reward), *rest

    return changing(env, change)


def blocking_right(wrapper, action):
    return (wrapper.last, -1, False, False, {}) if action == 2 else wrapper.env.step(action)


def ending_at_two(wrapper, action):
    state, reward, ended, *rest = wrapper.env.step(action)
    return state, reward + 5 * (state == 2), ended or state == 2, *rest


def reading_the_original():
    inner = lake()
    return wrappers.TransformReward(inner, lambda r: r + 3 * (inner.unwrapped.s == 12))


def relabelled(change, space):
    return wrappers.TransformObservation(lake(), change, space)


class OwnTable(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = {
            state: {a: [(p, t, 7 * r, end) for p, t, r, end in row] for a, row in choices.items()}
            for state, choices in env.unwrapped.P.items()
        }

    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 7 * reward, *rest


class PassingOn(wrappers.TransformReward):
    P = property(lambda self: self.unwrapped.P)


SOLVED = {
    "rewards": lambda: wrappers.TransformReward(lake(), lambda r: 11 * r - 1),
    "clipped": lambda: wrappers.ClipReward(gym.make("Taxi-v4"), -0.5, 3),
    "shaped": lambda: paying(lake(), lambda w, state, r: r + 0.9 * state - w.last),
    "closure": reading_the_original,
    "ending": lambda: changing(lake(), ending_at_two),
    "blocked": lambda: changing(lake(), blocking_right),
    "actions": lambda: wrappers.TransformAction(lake(), lambda a: 2 - a, Discrete(2)),
    "reversed": lambda: relabelled(lambda s: 15 - s, Discrete(16)),
    "shifted": lambda: relabelled(lambda s: s + 1, Discrete(16, start=1)),
    "own table": lambda: wrappers.RecordEpisodeStatistics(OwnTable(lake())),
    "own, changed": lambda: wrappers.TransformReward(OwnTable(lake()), lambda r: 2 * r),
    "passed on": lambda: PassingOn(lake(), lambda r: 2 * r),
}


@pytest.mark.parametrize("name", SOLVED)
def test_the_value_is_what_the_environment_pays(name):
    result = solved(env := SOLVED[name](), gamma := 0.9)
    state = env.reset(seed=1)[0]
    promised, earned = result.value(state), 0.0
    for step in range(100):
        state, reward, ended, *_ = env.step(result.action(state))
        earned += gamma**step * reward
        if ended:
            break
    assert earned == pytest.approx(promised, abs=1e-5)


def test_a_wrapper_of_rewards():
    assert solved(wrappers.TransformReward(lake(), lambda r: 10 * r - 1)).values[0] == 4
    doubled = solved(wrappers.TransformReward(lake(slippery=True), lambda r: 2 * r))
    assert doubled.values[0] == pytest.approx(2 * 14 / 17)


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_wrappers_and_subclasses_that_change_nothing(name):
    env = gym.make(name, render_mode="human")
    table = MDP.from_gymnasium(env.unwrapped.P)

    class Subclass(type(env.unwrapped)):
        def step(self, action):
            return super().step(action)

    for same in (
        wrappers.Autoreset(wrappers.RecordEpisodeStatistics(env)),
        wrappers.FlattenObservation(env),
        paying(env, lambda wrapper, state, reward: reward),
        Subclass(**env.spec.kwargs),
    ):
        assert same_model(MDP.from_gymnasium(same), table)


class Corridor(gym.Env):
    """An environment of its own, whose last step pays `prize` though its table says 1."""

    def __init__(self, prize, observe=int):
        self.prize, self.observe = prize, observe
        self.P = [
            [[(1, max(s - 1, 0), 0, False)], [(1, s + 1, s == 39, s == 39)]] for s in range(40)
        ]

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.observe(0), {}

    def step(self, action):
        _, self.place, reward, ended = self.P[self.place][action][0]
        return self.observe(self.place), self.prize * reward, ended, False, {}


def test_environments_of_ones_own():
    assert solved(Corridor(1)).values[0] == solved(Corridor(1, str)).values[0] == 1


def test_tables_that_stand_alone():
    class Planned(gym.Wrapper):
        P = OwnTable(lake()).P

    class Unplayable(Corridor):
        def step(self, action):
            raise NotImplementedError

    assert solved(wrappers.TimeLimit(Planned(lake()), 9)).values[0] == 7
    assert solved(Unplayable(2)).values[0] == 1


def test_a_wrapper_finds_what_the_environment_reports():
    def masking(wrapper, action):
        answer = wrapper.env.step(action)
        wrapper.mask = answer[-1]["action_mask"]
        return answer

    taxi = gym.make("Taxi-v4")
    assert same_model(MDP.from_gymnasium(changing(taxi, masking)), MDP.from_gymnasium(taxi))


def test_ending_is_the_same_as_resting():
    class Resting(FrozenLakeEnv):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    assert same_model(MDP.from_gymnasium(Resting()), MDP.from_gymnasium(lake(slippery=True)))


class RicherLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class FirmerLake(FrozenLakeEnv):
    def step(self, action):
        row = self.P[self.s][action]
        _, self.s, reward, ended = row[self.np_random.choice(3, p=[0.2, 0.6, 0.2]) % len(row)]
        return self.s, reward, ended, False, {}


class FickleTaxi(TaxiEnv):
    def step(self, action):
        self.fickle_passenger = self.fickle_step = True
        answer = super().step(action)
        self.fickle_passenger = False  # So that only play can show it.
        return answer


def patched():
    env = lake()
    env.unwrapped.step = lambda action: FrozenLakeEnv.step(env.unwrapped, 3 - action)
    return env


def teleporting(wrapper, action):
    answer = wrapper.env.step(action)
    wrapper.unwrapped.s = 0 if answer[0] == 10 else answer[0]
    return answer


def slipping(action):
    return random.randrange(4) if random.random() < 0.05 else action


REFUSED = {
    "fickle_passenger": lambda: gym.make("Taxi-v4", fickle_passenger=True),
    "FickleTaxi .* led to state": FickleTaxi,
    "RicherLake .* paid 10 and ended": lambda: RicherLake(map_name="8x8"),
    "FirmerLake .* of the time, not 33%": FirmerLake,
    "Corridor .* in state 39 paid 2": lambda: Corridor(2),
    "FrozenLakeEnv does not follow": patched,
    "NormalizeReward .* the past": lambda: wrappers.NormalizeReward(lake()),
    "StickyAction": lambda: wrappers.StickyAction(lake(), 0.2),
    "TimeAwareObservation": lambda: wrappers.TimeAwareObservation(lake()),
    "FrameStackObservation": lambda: wrappers.FrameStackObservation(lake(), 2),
    "several steps": lambda: wrappers.RepeatAction(lake(), 2),
    "TransformAction": lambda: wrappers.TransformAction(lake(True), slipping, None),
    "are observed alike": lambda: relabelled(lambda s: s // 4, Discrete(4)),
    "state 14 depends on the past": lambda: paying(lake(), lambda w, s, r: r / (1 + w.count)),
    "paid -1": lambda: paying(lake(), lambda w, s, r: r - (w.count > 8)),
    "Changing around FrozenLakeEnv": lambda: changing(lake(), teleporting),
    "raised ZeroDivisionError": lambda: wrappers.TransformReward(lake(), lambda r: 1 / r),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_no_table_describes_is_refused(cause):
    env = REFUSED[cause]()
    with pytest.raises(ModelError, match=cause) as refusal:
        MDP.from_gymnasium(env)
    assert "pass env.get_wrapper_attr('P')" in str(refusal.value)
    assert MDP.from_gymnasium(env.get_wrapper_attr("P")).n_states > 1


def test_tables_of_wrappers_around_environments_that_have_none():
    blackjack = pytest.importorskip("bettermdptools.envs.blackjack_wrapper").BlackjackWrapper
    cartpole = pytest.importorskip("bettermdptools.envs.cartpole_wrapper").CartpoleWrapper
    for env in blackjack(gym.make("Blackjack-v1")), cartpole(gym.make("CartPole-v1"), 2, 2, 2):
        table = MDP.from_gymnasium(env.P)
        assert same_model(MDP.from_gymnasium(wrappers.RecordEpisodeStatistics(env)), table)
        doubled = MDP.from_gymnasium(wrappers.TransformReward(env, lambda r: 2 * r))
        np.testing.assert_array_equal(doubled.to_csr().rewards, 2 * table.to_csr().rewards)


@pytest.mark.parametrize(
    "wrap", [lambda env: wrappers.ClipReward(env, 0, 2), wrappers.NormalizeReward]
)
def test_the_environment_is_not_disturbed(wrap):
    env = wrappers.RecordEpisodeStatistics(wrap(lake(slippery=True)))
    env.reset(seed=3)
    env.step(3)
    twin, draws = copy.deepcopy(env), (random.getstate(), np.random.get_state()[1].tolist())
    lock = env.unwrapped.lock = threading.Lock()
    try:
        MDP.from_gymnasium(env)
    except ModelError:
        assert wrap is wrappers.NormalizeReward
    assert draws == (random.getstate(), np.random.get_state()[1].tolist())
    assert (env.unwrapped.lock, env.episode_count, env.episode_lengths) == (lock, 0, 1)
    assert [env.step(3)[:4] for _ in range(50)] == [twin.step(3)[:4] for _ in range(50)]


def doubled(wrapper, action):
    state, reward, *rest = wrapper.env.step(action)
    return state, 2 * reward, *rest


class Seeding(gym.Wrapper):
    step = doubled

    def reset(self, **options):
        return self.env.reset(seed=42)


class Starting(gym.Wrapper):
    step = doubled

    def reset(self, **options):
        info = self.env.reset(**options)[1]
        self.unwrapped.s = 9
        return 9, info


class Logging(gym.Wrapper):
    log, lock = None, None

    def step(self, action):
        answer = doubled(self, action)
        print(self.render().strip())
        if self.log and answer[2]:
            with self.lock:
                self.log.write(f"{answer[4]['episode']['r']}\n")
        return answer


@pytest.mark.parametrize("kind", [Seeding, Starting, Logging])
def test_wrappers_that_also_seed_start_or_log(kind, tmp_path, capsys):
    env = kind(wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1", render_mode="ansi")))
    with open(tmp_path / "log", "w") as env.log:
        env.lock = threading.Lock()
        assert solved(env).value(0) == pytest.approx(2 * 14 / 17, abs=1e-5)
    assert (tmp_path / "log").read_text() == capsys.readouterr().out == ""


class Bonus:
    def __init__(self, held):
        self.held = held

    def at(self, state):
        return 3.0 * (state == 15)


def test_what_cannot_be_copied_is_never_taken_for_absent():
    env = paying(lake(), lambda w, state, r: r if w.bonus is None else r + w.bonus.at(state))
    env.bonus = Bonus(np)
    assert solved(env).value(0) == pytest.approx(4)
    env.bonus = Bonus(threading.Lock())
    with pytest.raises(ModelError, match="'bonus', which cannot be copied"):
        solved(env)


def test_a_passenger_who_is_never_fickle():
    taxi = TaxiEnv(fickle_passenger=True)
    taxi.fickle_probability = 0.0
    assert solved(taxi, 0.9).values == pytest.approx(solved(TaxiEnv(), 0.9).values)
