"""How close the values must be, and so when a solver may stop and what it has achieved."""

from typing import NamedTuple

import numpy as np

from fastdp import tuning
from fastdp.errors import ModelError
from fastdp.kernels.bellman import EPSILON
from fastdp.kernels.intervals import measure
from fastdp.solvers.core.bounds import UNDERFLOW, Proof, Radius
from fastdp.solvers.core.process import Check
from fastdp.solvers.structure.exits import Exits

OVERFLOW = "the values overflow float64; scale the rewards down"


class Tolerance(NamedTuple):
    """Each state within `absolute` + `relative` · |value|, or as close as its own rounding allows.

    A step within a larger method asks for a `residual` instead.
    """

    absolute: float = 0.0
    relative: float = 0.0
    residual: float | None = None

    def scaled(self, share: float) -> Tolerance:
        return Tolerance(share * self.absolute, share * self.relative)

    @property
    def underflow(self) -> float:
        """More than underflow can take from a sum. Where it can be, it is far from subnormal."""
        return min(max(self.absolute * 1e-12, UNDERFLOW), 2.0**-900)

    def least(self, top: float, bottom: float) -> float:
        """The tolerance of whichever value from `bottom` to `top` is nearest to 0."""
        return self.absolute + self.relative * max(bottom, -top, 0.0)

    def residual_for(self, exits: Exits, top: float, bottom: float) -> float:
        """About the residual that would do for values from `bottom` to `top`; or 0."""
        if self.residual is not None:
            return self.residual
        even = exits.residual_for(self.least(top, bottom), bottom)
        if not (self.relative and bottom < 0):
            return even
        # A radius that grows with a value need only fit at both ends; see `_holds`.
        nearest = min(top, 0.0)
        near = exits.residual_for(self.least(nearest, nearest), nearest)
        return max(even, min(near, exits.residual_for(-self.relative * bottom, bottom)))

    def _holds(self, radius: Radius, check: Check) -> bool:
        if radius.bound <= self.least(check.top, check.bottom):
            return True
        # The radius grows with a value no faster than the tolerance does.
        gentle = radius.slope is not None and radius.slope <= self.relative
        nearest = min(check.top, 0.0)
        return gentle and radius.at(np.array([nearest]))[0] <= self.least(nearest, nearest)

    def is_proved(self, exits: Exits, check: Check) -> bool:
        return self._holds(exits.radius(check.residual, check), check)

    def lags(self, exits: Exits, check: Check) -> bool:
        """Whether some state is neither close enough nor down to its own rounding."""
        if self.residual is not None:
            return check.excess > self.residual
        # A state that is worth 0, or is subnormal, has no rounding of its size to come down to.
        if check.excess <= EPSILON**2 * min(check.size, 1e12) + UNDERFLOW:
            return False
        return not self._holds(exits.radius(check.excess, check), check)

    def reached(self, exits: Exits, check: Check) -> bool:
        """Whether the tolerance is proved, or only rounding is left and must prevent that."""
        residual = check.policy_residual
        if not 0 < residual < np.inf:
            return True
        if self.residual is not None:
            return not self.lags(exits, check)
        radius = exits.radius(residual, check)
        if self._holds(radius, check):
            return True
        hopeless = not self._holds(exits.radius(EPSILON * check.size + check.noise, check), check)
        close = radius.bound == np.inf or radius.bound <= tuning.RELATIVE_FLOOR * check.size
        return residual <= check.floor and hopeless and close and not self.lags(exits, check)

    def is_lost(self, exits: Exits, check: Check) -> bool:
        """Whether a run that has ended here got nowhere near."""
        if self.residual is not None:
            return self.lags(exits, check)
        return not (check.near_floor or self.is_proved(exits, check))

    def judge_residual(self, exits: Exits, check: Check) -> Proof:
        """What one pass proves."""
        radius = exits.radius(check.residual, check)
        if not (check.residual if exits.process.gamma == 1 else radius.bound) < np.inf:
            raise ModelError(OVERFLOW)
        within = self._holds(radius, check)
        at_floor = not within and check.near_floor
        close = at_floor and radius.bound <= tuning.RELATIVE_FLOOR * check.size
        converged = within or (close and not self.lags(exits, check))
        return Proof(radius.bound, radius, within, at_floor, converged)

    def is_fair(self, exits: Exits, proof: Proof, values: np.ndarray) -> bool:
        """Whether a converged proof is not worth sharpening: it holds enough digits, charges no
        state with the rounding of far larger values, and rests on no few far cheaper moves."""
        if proof.within or not proof.converged:
            return proof.within
        assert isinstance(proof.radii, Radius)
        process, sizes = exits.process, np.abs(values)
        digits = tuning.SHARED_DIGITS if proof.radii.slope is None else tuning.OWN_DIGITS
        if process.work <= tuning.TINY or proof.bound > digits * sizes.max():
            return False
        if process.gamma == 1 and -exits.worst_move > tuning.ONE_SCALE * exits.step_cost:
            return False
        small = process.live & (sizes < sizes.max() / tuning.ONE_SCALE)
        allowed = self.absolute + self.relative * sizes[small]
        return bool((proof.radii.at(values[small]) <= allowed).all())

    def judge_radii(self, values: np.ndarray, radii: np.ndarray, stalled: bool = False) -> Proof:
        """What a radius for each state proves. Unless `stalled`, they are as small as can be."""
        absolute = max(self.absolute, tuning.NEGLIGIBLE)
        bound, size, within = measure(values, radii, absolute, self.relative)
        if not (size < np.inf and (stalled or bound < np.inf)):
            raise ModelError(OVERFLOW)
        at_floor = not (within or stalled)
        close = at_floor and bound <= tuning.RELATIVE_FLOOR * size
        return Proof(bound, radii, within, at_floor, within or close)
