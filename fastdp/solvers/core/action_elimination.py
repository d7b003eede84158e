"""Remembering which rows were far from winning, so that later passes need not read them."""

import numpy as np

from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.greedy import GROUP, QBounds


class ActionElimination:
    """For each row of a plain model, a number that with `lift` added is at least its Q-value.

    When values rise by at most x, no Q-value rises by more than γx, so `lift` sums those.
    """

    def __init__(self, rewards: np.ndarray, gamma: float, n_states: int) -> None:
        self._rows = np.append(rewards, np.zeros(GROUP))  # The Q-values of all zeros.
        self._gamma, self._values, self._lift = gamma, np.zeros(n_states), 0.0

    def bounds_at(self, values: np.ndarray, stride: int) -> QBounds:
        """Note the values that the next pass will use, and return the bounds for it."""
        rise = float((values - self._values).max())
        self._lift += self._gamma * rise + 4 * EPSILON * (abs(rise) + abs(self._lift))
        np.copyto(self._values, values)
        is_level = bool(values[0] == values[-1] and (values == values[0]).all())
        return QBounds(self._rows, self._lift, is_level, stride)
