"""Remembering which rows were far from winning, so that later passes need not read them."""

import numpy as np

from fastdp import tuning
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.greedy import GROUP, QBounds, tighten
from fastdp.kernels.threads import over_range


class ActionElimination:
    """For each row of a plain model, a number that with `lift` added is at least its Q-value.

    When values rise by at most x, no Q-value rises by more than γx, so `lift` sums those.
    A row's reward is also such a number, with a lift of γ times the highest value.
    """

    def __init__(self, rewards: np.ndarray, gamma: float, n_states: int, threads: int) -> None:
        self._rewards, self._gamma, self._threads = rewards, gamma, threads
        self._rows = np.zeros(len(rewards) + int(GROUP))
        self._values, self._lift = np.zeros(n_states), np.inf

    def bounds_at(self, values: np.ndarray, stride: int) -> QBounds:
        """Note the values that the next pass will use, and return the bounds for it."""
        rise = float(np.subtract(values, self._values, out=self._values).max())
        self._lift += self._gamma * rise + 4 * EPSILON * (abs(rise) + abs(self._lift))
        np.copyto(self._values, values)
        bottom, top = float(values.min()), float(values.max())
        least = self._gamma * top + 4 * EPSILON * abs(top)
        if not self._lift - least <= tuning.SLACK_BOUNDS * (top - bottom) + 1e-9 * abs(top):
            count, args = len(self._rewards), (self._rewards, self._lift - least, self._rows)
            over_range(tighten, args, count, count // 4, self._threads)
            self._lift = least
        return QBounds(self._rows, self._lift, bottom == top, stride)
