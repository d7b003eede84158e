"""What the caller calls states and actions, where that is not their numbers."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral


@dataclass(frozen=True)
class Names:
    states: tuple[Hashable, ...] | None = None
    actions: tuple[Hashable, ...] | None = None

    def __reduce__(self) -> tuple:
        return Names, (self.states, self.actions)

    @cached_property
    def _state_numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.states or ())}

    def state_number(self, name: Hashable, count: int) -> int:
        if self.states is None and isinstance(name, Integral) and 0 <= int(name) < count:
            return int(name)
        if name not in self._state_numbers:
            raise KeyError(f"the model has no state {name!r}")
        return self._state_numbers[name]

    def state(self, number: int) -> str:
        """A state as an error message should name it."""
        return str(number) if self.states is None else repr(self.states[number])

    def action(self, number: int) -> str:
        return str(number) if self.actions is None else repr(self.actions[number])
