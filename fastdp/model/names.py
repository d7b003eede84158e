"""What the caller calls states and actions, where that is not their numbers."""

import re
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np

from fastdp.errors import ModelError

_NUMERAL = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")


class Places(np.ndarray):
    """An array that is known to hold places in `action_names`, where names are numbers too."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


@dataclass(frozen=True)
class Names:
    states: tuple[Hashable, ...] | None = None
    actions: tuple[Hashable, ...] | None = None

    def __reduce__(self) -> tuple:
        return Names, (self.states, self.actions)

    @classmethod
    def given(cls, states: Any, actions: Any) -> Names:
        """The caller's `state_names` and `action_names`, checked to be distinct."""
        return cls(_listed("state_names", states), _listed("action_names", actions))

    def fitting(self, n_states: int, n_actions: int, more_actions: bool = False) -> Names:
        """These names, if there is one for each state and each action."""
        if self.states is not None and n_states != len(self.states):
            raise ModelError(f"state_names has {len(self.states):,} names for {n_states:,} states")
        count = n_actions if self.actions is None else len(self.actions)
        if count < n_actions or (count > n_actions and not more_actions):
            raise ModelError(f"action_names has {count:,} names for {n_actions:,} actions")
        return self

    @cached_property
    def _action_numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.actions or ())}

    @cached_property
    def _policy_numbers(self) -> dict[Hashable, int]:
        """A policy may also give a name such as "2", which a file's column left as text, as 2."""
        numerals: dict[Hashable, int] = {
            float(name): number
            for name, number in self._action_numbers.items()
            if isinstance(name, str) and _NUMERAL.fullmatch(name)
        }
        return numerals | self._action_numbers if numerals else self._action_numbers

    def action_number(self, name: Any, count: int) -> int | None:
        if self.actions is None:
            return int(name) if isinstance(name, Integral) and 0 <= int(name) < count else None
        try:
            return self._policy_numbers.get(name)
        except TypeError:
            return None

    @cached_property
    def numbers_mislead(self) -> bool:
        """Whether some action is named by a number other than its place."""
        named = self._policy_numbers.items()
        return any(isinstance(name, Number | np.bool_) and name != place for name, place in named)

    def placed(self, policy: np.ndarray) -> np.ndarray:
        """A policy of places, marked as one where it could be taken for a list of names."""
        return policy.view(Places) if self.numbers_mislead else policy

    def state_places(self, states: Any, name: str) -> Any:
        """One state or several, as places if they were all given by name. A mask stays one."""
        return _places(states, self._state_numbers, name, "state")

    def action_places(self, actions: Any, name: str) -> Any:
        if isinstance(actions, Places):
            return actions
        return _places(actions, self._action_numbers, name, "action")

    @cached_property
    def _state_numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.states or ())}

    def state_number(self, name: Hashable, count: int) -> int:
        if self.states is None and isinstance(name, Integral) and 0 <= int(name) < count:
            return int(name)
        if name not in self._state_numbers:
            raise KeyError(f"the model has no state {name!r}")
        return self._state_numbers[name]

    def has(self, state: Hashable) -> bool:
        return state in self._state_numbers

    def mask(self, states: Iterable[Hashable], name: str) -> np.ndarray:
        """A mask of the named states in a list. A list of one boolean a state is a mask already."""
        given, mask = list(states), np.zeros(len(self._state_numbers), bool)
        if len(given) == len(mask) and all(isinstance(item, bool | np.bool_) for item in given):
            return np.array(given)
        try:
            mask[[self.state_number(state, len(mask)) for state in given]] = True
        except KeyError as error:
            raise ModelError(f"{name}: {error.args[0]}") from None
        return mask

    def aligned(self, table: Any) -> Any:
        """A pandas series or frame in the order of the states and actions, if those label it."""
        if not hasattr(table, "iloc"):
            return table
        axes = zip(table.axes, (self._state_numbers, self._action_numbers), strict=False)
        return table.iloc[tuple(_order(list(labels), numbers) for labels, numbers in axes)]

    def state(self, number: int) -> str:
        """A state as an error message should name it."""
        return str(number) if self.states is None else repr(self.states[number])

    def action(self, number: int) -> str:
        return str(number) if self.actions is None else repr(self.actions[number])


NO_NAMES = Names()


def _listed(name: str, given: Any) -> tuple[Hashable, ...] | None:
    if given is None:
        return None
    if isinstance(given, Set | Mapping) or not isinstance(given, Iterable):
        raise ModelError(f"{name} must list the names in order, not be a {type(given).__name__}")
    names, seen = tuple(_items(given)), set()
    for item in names:
        try:
            if item in seen:
                raise ModelError(f"{name} has {item!r} twice")
            seen.add(item)
        except TypeError as error:
            raise ModelError(f"{name} has {item!r}, which cannot be a name: {error}") from None
    return names


def _order(labels: list, numbers: dict[Hashable, int]) -> np.ndarray | slice:
    """The labels 0, 1, 2 and so on are only what pandas gives a plain array."""
    places = list(range(len(labels)))
    found: list = list(map(numbers.get, labels)) if numbers else labels
    return np.argsort(found) if labels != places and set(found) == set(places) else slice(None)


def _items(given: Iterable) -> Iterable:
    """An array's items as Python's own. The rows of a matrix, such as cells, become tuples."""
    if not isinstance(given, np.ndarray):
        return given
    return map(tuple, given.tolist()) if given.ndim == 2 else np.atleast_1d(given).tolist()


def _places(given: Any, numbers: dict[Hashable, int], name: str, kind: str) -> Any:
    if not numbers or given is None or getattr(given, "dtype", None) == np.bool_:
        return given
    try:
        alone = isinstance(given, str | bytes) or not isinstance(given, Iterable)
        alone = alone or (isinstance(given, tuple | frozenset) and given in numbers)
        items = [given] if alone else list(_items(given))
        if len(items) == len(numbers) and kind == "state" and set(map(type, items)) == {bool}:
            return items
        places = list(map(numbers.get, items))
    except TypeError as error:
        raise ModelError(f"{name}: {error}") from None
    if None not in places:
        return places
    for item, place in zip(items, places, strict=True):
        if place is None and not (isinstance(item, Integral) and 0 <= int(item) < len(numbers)):
            raise ModelError(f"{name}: the model has no {kind} {item!r}")
    return items
