"""Moving values toward those of one policy, whose chain is spread over the ranks.

Each rank's elimination of its own states preconditions BiCGSTAB. Where that fails, the elimination
is made more thorough, as far as its fill allows. The last resort is to add the preconditioned
residual again and again, which is sure to converge, since blocks are a regular splitting of an
M-matrix.
"""

from contextlib import suppress

import numpy as np

from fastdp.mpi.process import BlockProcess
from fastdp.mpi.substitution import substitute
from fastdp.solvers.core.process import Process
from fastdp.solvers.routes import linear
from fastdp.solvers.routes.direct import Inverse

_LUMPED, _INCOMPLETE, _EXACT = range(3)
_STEPS = 200  # Of either iteration, before something else is tried.
_FRUITLESS_TURNS = 10
_GOOD_ENOUGH = 1e-3  # A cut in the residual. Rounding can bar a deeper one in one evaluation.


class BlockEvaluator(linear.Evaluator):
    _thoroughness = _LUMPED

    def correct(self, chain: Process, values: np.ndarray, b: np.ndarray, reduction: float) -> float:
        assert isinstance(chain, BlockProcess)
        if not 0 < (scale := chain.largest(np.abs(b).max())) < np.inf:
            return 0.0
        b /= scale
        with np.errstate(all="ignore"):
            x = linear.swept(chain.paying(b), reduction) if self.mixes_fast else None
            if x is None:
                self.mixes_fast = False
                x = self._iterate(_System(chain, values), b.copy(), reduction)
            x *= scale
            total = chain.team.total(float(x.sum(where=chain.live)))
        if not abs(total) < np.inf:
            return np.nan
        values += x
        return total

    def _iterate(self, system: _System, b: np.ndarray, reduction: float) -> np.ndarray:
        x, r, fruitless = np.zeros(len(b)), b, 0
        least = size = system.norm(r)
        goal, enough = reduction * size, max(reduction, _GOOD_ENOUGH) * size
        inverse = self._rough_inverse(system)
        while fruitless < _FRUITLESS_TURNS:
            before, tried = size, x + system.bicgstab(inverse, r, goal)
            if (smaller := system.norm(left := b - system.times(tried))) < size:
                x, r, size = tried, left, smaller
            if size <= enough:
                break
            if self._thoroughness < _EXACT and (size > before / 10 or system.flat):
                self._thoroughness += 1
                inverse = self._rough_inverse(system)
            elif size > before / 2:
                for _ in range(_STEPS):
                    x += inverse(r)
                    r = b - system.times(x)
                size = system.norm(r)
            least, fruitless = (size, 0) if size < 0.99 * least else (least, fruitless + 1)
        return x

    def _rough_inverse(self, system: _System) -> Inverse:
        """Each rank decides for itself whether it can afford to be exact."""
        alone = system.chain.alone()
        if self._thoroughness == _EXACT and alone.n_live:
            with suppress(MemoryError):
                plan, self._elimination = self._plan_for(alone), None  # It suits no other policy.
                if plan:
                    return plan.inverse(alone)
        lumping = {} if self._thoroughness == _LUMPED else {"lumping": 0.0}
        order, factors = linear.incomplete_factors(alone, system.values, **lumping)
        work = np.empty((2, len(order)))

        def inverse(r: np.ndarray) -> np.ndarray:
            substitute(factors, order, r, work, x := np.zeros(len(r)))
            return x

        return inverse


class _System:
    """The matrix I − γP. Residuals, and so their products, are 0 where states are not live."""

    def __init__(self, chain: BlockProcess, values: np.ndarray) -> None:
        self.chain, self.values = chain, values
        self._moves = chain.paying(np.zeros(len(values)))
        # Short rows suggest a flat graph, which factorises with little fill.
        self.flat = chain.team.total(chain.work) <= 5.5 * chain.n_live

    def times(self, x: np.ndarray) -> np.ndarray:
        onward = np.zeros(len(x))
        self._moves.sweep(x, onward)
        self.chain.monitor.report("evaluating a policy")
        return np.subtract(x, onward, out=onward, where=self.chain.live)

    def _dots(self, *pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        # Not `dot`, whose threads would fight the other ranks for their cores.
        return self.chain.team.total(np.array([np.einsum("i,i", *pair) for pair in pairs]))

    def norm(self, r: np.ndarray) -> float:
        return self._dots((r, r))[0] ** 0.5

    def bicgstab(self, inverse: Inverse, r: np.ndarray, goal: float) -> np.ndarray:
        x, p = np.zeros(len(r)), r
        # A shadow equal to r breaks down when r is sparse.
        shadow = np.random.default_rng(0).random(len(r)) - 0.25
        rho = self._dots((shadow, r))[0]
        for _ in range(_STEPS):
            v = self.times(step := inverse(p))
            alpha = rho / self._dots((shadow, v))[0]
            x += alpha * step
            r = r - alpha * v
            t = self.times(step := inverse(r))
            product, length = self._dots((t, r), (t, t))
            omega = product / length if length > 0 else 0.0
            x += omega * step
            r -= omega * t
            previous, (rho, square) = rho, self._dots((shadow, r), (r, r))
            if not square > goal * goal:
                break
            p = r + rho / previous * alpha / omega * (p - omega * v)
        return x
