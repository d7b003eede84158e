"""How moves behave and what they pay."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from fastdp.errors import ModelError

_RANGES = {"slip": (0, 1), "gamma": (0, 1), "diagonal_cost": (0, math.inf)}


@dataclass(frozen=True)
class Rules:
    """A maze's settings. A file can store them, and `Maze.to_mdp` can override them."""

    slip: float = 0.0  # The chance of veering, half to each side.
    moves: int = 4
    step_reward: float = -1.0  # Paid on each move, times the cost of the cell that it leaves.
    diagonal_cost: float = math.sqrt(2)
    goal_reward: float = 0.0
    pit_reward: float | None = None  # None: never a short cut; see `pits`.
    gamma: float = 1.0  # Not part of the model: the command line's default for this maze.

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if given is getattr(Rules, name):  # The default.
                continue
            try:
                value = float(given)
            except TypeError, ValueError, OverflowError:
                value = math.nan
            if not math.isfinite(value):
                raise ModelError(f"{name} must be a finite number, not {given!r}")
            low, high = _RANGES.get(name, (-math.inf, math.inf))
            if not low <= value <= high:
                raise ModelError(f"{name} must be from {low} to {high}, not {given}")
            if name == "moves" and value not in (4, 8):
                raise ModelError(f"moves must be 4 or 8, not {given}")
            object.__setattr__(self, name, int(value) if name == "moves" else value)

    def updated(self, **changes: Any) -> Rules:
        """These rules with each change that is not None."""
        if unknown := [name for name in changes if name not in RULE_NAMES]:
            raise ModelError(f"unknown setting {unknown[0]!r}; use {', '.join(RULE_NAMES)}")
        given = {name: value for name, value in changes.items() if value is not None}
        return replace(self, **given) if given else self


RULE_NAMES = tuple(field.name for field in fields(Rules))
