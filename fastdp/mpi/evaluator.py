"""Moving values toward those of one policy, whose chain is spread over the ranks."""

import numpy as np

from fastdp.mpi.process import BlockProcess
from fastdp.mpi.substitution import substitute
from fastdp.solvers import linear
from fastdp.solvers.process import Process

_STEPS = 200  # Of either method, before the other takes a turn.
_FRUITLESS_TURNS = 10


class BlockEvaluator(linear.Evaluator):
    def correct(self, chain: Process, values: np.ndarray, reduction: float) -> float:
        assert isinstance(chain, BlockProcess)
        b = np.zeros(chain.n_states)
        chain.improve(values, chain.new_choice(), residuals=b)
        if not 0 < (scale := chain.largest(np.abs(b).max())) < np.inf:
            return 0.0
        b /= scale
        x = linear._sweep(chain.paying(b), reduction) if self.mixes_fast else None
        if x is None:
            self.mixes_fast = False
            x = _System(chain, b, values).solve(reduction)
        with np.errstate(over="ignore", invalid="ignore"):
            x *= scale
            total = chain.team.total(float(x.sum(where=chain.live)))
        if not abs(total) < np.inf:
            return np.nan
        values += x
        return total


class _System:
    """(I − γP) x = b. Each rank's incomplete elimination of its own states is the preconditioner.

    BiCGSTAB is usually far quicker, but can fail. Adding the preconditioned residual again and
    again is sure to converge, since this splitting of an M-matrix is regular.
    """

    def __init__(self, chain: BlockProcess, b: np.ndarray, values: np.ndarray) -> None:
        self._chain, self._b = chain, b.copy()
        self._moves = chain.paying(np.zeros(len(b)))
        self._order, self._factors = linear.incomplete_factors(chain.alone(), values)

    def solve(self, reduction: float) -> np.ndarray:
        x, r = np.zeros(len(self._b)), self._b
        least = size = self._norm(r)
        goal, fruitless = reduction * size, 0
        while size > goal and fruitless < _FRUITLESS_TURNS:
            with np.errstate(all="ignore"):
                tried = x + self._bicgstab(r, goal)
                left = self._b - self._times(tried)
                if (smaller := self._norm(left)) < size:
                    x, r = tried, left
            if not smaller < max(size / 2, goal):
                for _ in range(_STEPS):
                    x += self._rough_inverse(r)
                    r = self._b - self._times(x)
            size = self._norm(r)
            least, fruitless = (size, 0) if size < 0.99 * least else (least, fruitless + 1)
            self._chain.monitor.report("evaluating a policy: residual {:.1e}", size)
        return x

    def _times(self, x: np.ndarray) -> np.ndarray:
        onward = np.zeros(len(x))
        self._moves.sweep(x, onward)
        return np.subtract(x, onward, out=onward, where=self._chain.live)

    def _rough_inverse(self, r: np.ndarray) -> np.ndarray:
        x = np.zeros(len(r))
        substitute(self._factors, self._order, r, np.empty((2, len(self._order))), x)
        self._chain.monitor.backups += self._chain.n_live
        return x

    def _dots(self, *pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        # Not `dot`, whose threads would fight the other ranks for their cores.
        return self._chain.team.total(np.array([np.einsum("i,i", *pair) for pair in pairs]))

    def _norm(self, r: np.ndarray) -> float:
        return self._dots((r, r))[0] ** 0.5

    def _bicgstab(self, r: np.ndarray, goal: float) -> np.ndarray:
        x, p = np.zeros(len(r)), r
        # A shadow equal to r breaks down when r is sparse.
        shadow = np.random.default_rng(0).random(len(r)) - 0.25
        rho = self._dots((shadow, r))[0]
        for _ in range(_STEPS):
            v = self._times(step := self._rough_inverse(p))
            alpha = rho / self._dots((shadow, v))[0]
            x += alpha * step
            r = r - alpha * v
            t = self._times(step := self._rough_inverse(r))
            product, length = self._dots((t, r), (t, t))
            omega = product / length if length > 0 else 0.0
            x += omega * step
            r -= omega * t
            previous, (rho, square) = rho, self._dots((shadow, r), (r, r))
            if not square > goal * goal:
                break
            p = r + rho / previous * alpha / omega * (p - omega * v)
        return x
