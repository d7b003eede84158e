"""The layers of an environment: which holds the table, which may change it, and borrowing them."""

import inspect
import io
import random
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from fastdp.model.gymnasium.copies import copied_attributes

# Gymnasium's own classes whose `step` only keeps notes, which the wrappers around may rely on.
_NOTING = {"OrderEnforcing", "RecordEpisodeStatistics"}
# Those whose `step` only watches, or only cuts an episode short.
_PASSIVE = {
    *_NOTING,
    *("Wrapper", "TimeLimit", "PassiveEnvChecker"),
    *("Autoreset", "AutoResetWrapper", "RenderCollection", "RecordVideo", "HumanRendering"),
}
# Those whose `step` draws from `P` at the state `s`.
_TABULAR = {"FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv", "DiscreteEnv"}


class Disagreement(Exception):
    """The environment did something that no table of its states could describe."""


class Step(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool


class Layers:
    """An environment, or a bare table, from its outermost wrapper inward."""

    def __init__(self, source: Any) -> None:
        self.all = [source]
        while hasattr(self.all[-1], "unwrapped") and "env" in getattr(self.all[-1], "__dict__", ()):
            if self.all[-1].unwrapped is self.all[-1]:
                break
            self.all.append(self.all[-1].env)
        if (base := getattr(source, "unwrapped", self.all[-1])) is not self.all[-1]:
            self.all.append(base)
        self.table = next((layer.P for layer in self.all if hasattr(layer, "P")), base)
        # A wrapper may only be passing on the table of the layer within.
        holders = [place for place, layer in enumerate(self.all) if hasattr(layer, "P")]
        same = [place for place in holders if self.all[place].P is self.table]
        place = same[-1] if same else min(holders, default=0)
        self.owner, self.is_tabular = self.all[place], _is_one_of(type(base).__mro__, _TABULAR)
        self._within = self.all[place:-1]
        self.active = [layer for layer in self.all[:place] if not _is_passive(layer)]

    def __str__(self) -> str:
        return " around ".join(type(layer).__name__ for layer in (*self.active, self.owner))

    @property
    def is_in_doubt(self) -> bool:
        """Whether only playing can show that the owner of the table obeys it."""
        owner, base = self.owner, self.all[-1]
        if not (hasattr(owner, "step") and hasattr(owner, "reset")) or self.is_declared:
            return False
        if owner is not base or not _is_one_of(_stepper(base), _TABULAR):
            return not _is_one_of(_stepper(owner), {"Env"})
        return self.is_fickle

    @property
    def is_declared(self) -> bool:
        """Whether the table is a wrapper's own model, which no play could be expected to match.

        Such a wrapper has no other job, or else it approximates a continuous environment.
        """
        base = self.all[-1]
        kind = getattr(getattr(base, "observation_space", None), "dtype", None)
        continuous = kind is not None and np.dtype(kind).kind == "f"
        return self.owner is not base and (continuous or all(map(_is_passive, self._within)))

    @property
    def is_fickle(self) -> bool:
        """Taxi's one option that its table leaves out. It can be too rare to show in play."""
        is_set = self.is_tabular and getattr(self.owner, "fickle_passenger", False)
        return bool(is_set and getattr(self.owner, "fickle_probability", True))

    @contextmanager
    def borrowed(self) -> Iterator[Borrowed]:
        """Let the layers run on copies of their attributes, and then give them back their own.

        A copy of the whole would not do: a wrapper's function may refer to the original.
        """
        owned = [vars(layer) for layer in self.all]
        draws = random.getstate(), np.random.get_state()
        try:
            for layer, copy in zip(self.all, copied_attributes(self.all), strict=True):
                layer.__dict__ = copy
            for layer in filter(_is_passive, self.all[:-1]):
                if layer is not self.owner and not _is_one_of(_stepper(layer), _NOTING):
                    _bypass(layer)
            if getattr(self.all[-1], "render_mode", None) != "ansi":
                vars(self.all[-1])["render_mode"] = None
            random.seed(0)
            np.random.seed(0)
            with redirect_stdout(io.StringIO()):
                yield Borrowed(self)
        finally:
            for layer, own in zip(self.all, owned, strict=True):
                layer.__dict__ = own
            random.setstate(draws[0])
            np.random.set_state(draws[1])


class Borrowed:
    """The whole environment, with a tap on the owner of the table that can also stand in for it."""

    def __init__(self, layers: Layers) -> None:
        self.layers, self._outer, self._owner = layers, layers.all[0], layers.owner
        self._own_step, self._own_reset = self._owner.step, self._owner.reset
        vars(self._owner).update(step=self._tapped_step, reset=self._tapped_reset)
        self.state: Any = None  # By the table's numbers.
        self.actions: list[Any] = []  # Those that reached the owner in the last step.
        self._start: int | None = None
        self._script: tuple[list[dict], int] | None = None
        self._scripted, self._info = False, dict[str, Any]()
        self._chance = np.random.default_rng(0)

    def warm_up(self, table: list[dict]) -> None:
        """Seed the owner and take one true step, to learn what else it reports.

        Scripted steps repeat that, for wrappers that expect to find it.
        """
        seeded = inspect.signature(self._own_reset).parameters.keys() & {"seed", "kwargs"}
        answer = self._own_reset(**({"seed": 0} if seeded else {}))
        self._note(observation := _observation(answer))
        self._info = {} if observation is answer else answer[1]
        if self.state is not None and 0 <= self.state < len(table):
            for action in [action for action, row in table[self.state].items() if row][:1]:
                self._info = self._info | (self._own_step(action)[-1] or {})

    def reset(self, start: int | None = None, scripted: bool = False) -> Any:
        """Begin an episode, at `start` if it is given. Returns the observation."""
        self._start, self._scripted = start, scripted
        observation = _observation(self._outer.reset())
        # A wrapper may have chosen a start of its own, or a seed that repeats one episode for ever.
        if start is not None:
            self._put(start)
        elif self.layers.is_tabular and self._owner is self.layers.all[-1]:
            self.state = number(self._owner.s)
        if isinstance(getattr(self._owner, "np_random", None), np.random.Generator):
            self._owner.np_random = self._chance
        return observation

    def step(self, action: int, script: tuple[list[dict], int] | None = None) -> Step:
        """With a `script` of a table and a place, the owner gives the outcome at that place."""
        self._script, self.actions = script, []
        observation, reward, terminated, *rest = self._outer.step(action)
        return Step(observation, float(reward), bool(terminated), len(rest) > 1 and bool(rest[0]))

    def _tapped_reset(self, **options: Any) -> Any:
        if not self._scripted:
            answer = self._own_reset(**options)
            if self._start is None:
                self._note(_observation(answer))
                return answer
        self._put(self._start)
        return self._start, self._info.copy()

    def _tapped_step(self, action: Any) -> Any:
        self.actions.append(action)
        if self._script is None:
            self._note((answer := self._own_step(action))[0])
            return answer
        table, place = self._script
        outcomes = table[self.state].get(int(action), ())
        if not place < len(outcomes):
            raise Unavailable
        chance, state, reward, terminated = outcomes[place]
        self._put(self.state if terminated and not 0 <= state < len(table) else int(state))
        return self.state, reward, bool(terminated), False, self._info | {"prob": chance}

    def _note(self, observation: Any) -> None:
        own = number(observation)
        self.state = number(getattr(self._owner, "s", None)) if own is None else own

    def _put(self, state: int | None) -> None:
        self.state = state
        if self.layers.is_tabular or hasattr(self._owner, "s"):
            self.layers.all[-1].s = state


class Unavailable(Disagreement):
    """The action that reached the owner is not in its table."""

    def __str__(self) -> str:
        return "the same action does not always reach the table as the same action"


def number(observation: Any) -> int | None:
    """The observation as a whole number, if it is one."""
    if isinstance(observation, np.ndarray) and not observation.ndim:
        observation = observation.item()
    return int(observation) if isinstance(observation, int | np.integer) else None


def _observation(answer: Any) -> Any:
    """What `reset` observed. Before Gym 0.26 it gave nothing else."""
    with_info = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)
    return answer[0] if with_info else answer


def _stepper(layer: Any) -> list[type]:
    """The class that wrote the layer's `step`, unless that was replaced on the layer itself."""
    if "step" in getattr(layer, "__dict__", ()):
        return []
    return [kind for kind in type(layer).__mro__ if "step" in vars(kind)][:1]


def _is_one_of(kinds: Any, names: set[str]) -> bool:
    homes = "gymnasium.", "gym."
    return any(kind.__name__ in names and kind.__module__.startswith(homes) for kind in kinds)


def _is_passive(layer: Any) -> bool:
    return _is_one_of(_stepper(layer), _PASSIVE) or not hasattr(layer, "step")


def _bypass(layer: Any) -> None:
    """So that a passive wrapper records, draws and cuts short nothing."""
    vars(layer).update(
        step=lambda action: layer.env.step(action), reset=lambda **how: layer.env.reset(**how)
    )
