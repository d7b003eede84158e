"""Solving a chain in which most moves are possible, by LAPACK's LU factors."""

import numpy as np

from fastdp import memory, tuning
from fastdp.kernels.dense import fill_matrix
from fastdp.kernels.threads import interruptibly, over_range
from fastdp.model.dense import as_dense
from fastdp.solvers.core.process import Process


def suits_lapack(chain: Process) -> bool:
    size = chain.n_states
    return 8 * chain.work > size**2 * max(1, size / tuning.LAPACK_STATES)


class LU:
    """Factors in float32, which take half as long, until refining cannot make up for that."""

    def __init__(self) -> None:
        self._matrix = np.empty((0, 0), np.float32)
        self._pivots = np.empty(0, np.int32)
        self.is_current = False  # Whether they are those of the chain to come.

    def solve(self, chain: Process, b: np.ndarray, reduction: float) -> np.ndarray:
        """x with (I − γP) x = b, to a residual of `reduction`, for b of size 1. NaN if singular."""
        if not self.is_current:
            self._factorise(chain, self._matrix.dtype)
        if self._matrix.dtype == np.float32:
            if (x := self._refined(chain, b, reduction)) is not None:
                return x
            self._factorise(chain, np.dtype(float))
        return self._substitute(chain, b)

    def _factorise(self, chain: Process, kind: np.dtype) -> None:
        from scipy.linalg import get_lapack_funcs

        size = chain.n_states
        if len(self._matrix) != size or self._matrix.dtype != kind:
            memory.require(kind.itemsize * size**2, "evaluating a policy")
            self._matrix = np.empty((size, size), kind)
        factor, self._getrs = get_lapack_funcs(("getrf", "getrs"), dtype=kind)
        args = as_dense(chain.form), chain.gamma, chain.live, self._matrix
        over_range(fill_matrix, args, size, size**2, chain.threads)
        # The transpose is laid out as LAPACK wants, so it is factorised in place.
        self._pivots = interruptibly(factor, (self._matrix.T, True), size**3 // 300)[1]
        self.is_current = True
        chain.monitor.backups += chain.n_live

    def _substitute(self, chain: Process, b: np.ndarray) -> np.ndarray:
        x = self._getrs(self._matrix.T, self._pivots, b.astype(self._matrix.dtype), trans=1)[0]
        return np.where(chain.live, x.astype(float), 0.0)

    def _refined(self, chain: Process, b: np.ndarray, reduction: float) -> np.ndarray | None:
        x, residuals, before = np.zeros(len(b)), b.copy(), 1.0
        while True:
            x += self._substitute(chain, residuals / before) * before
            if reduction * (1 - chain.gamma) > 100 * np.finfo(np.float32).eps:
                return x  # The discount bounds the condition number.
            check = chain.paying(b).improve(x, chain.new_choice(), residuals=residuals)
            if check.residual <= max(reduction, check.floor) < 1:
                return x
            if not check.residual < tuning.REFINING * before:
                return None
            before = check.residual
