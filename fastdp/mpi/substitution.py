"""Solving with the factors of an incomplete elimination."""

import numpy as np

from fastdp.kernels.jit import kernel
from fastdp.kernels.linear import Factors, _solve_upper, _substitute


@kernel
def substitute(
    factors: Factors, order: np.ndarray, b: np.ndarray, work: np.ndarray, x: np.ndarray
) -> None:
    """`work` has two rows as long as `order`, the states in the order of their elimination."""
    for place in range(np.uint64(len(order))):
        _substitute(factors.lower, place, work[0], b[order[place]] / factors.pivots[place])
    _solve_upper(factors, work[0], work[1])
    for place in range(np.uint64(len(order))):
        x[order[place]] = work[1, place]
