"""The fit of a curve with limits, whose likelihood is smooth only piece by piece."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.newton import examine, maximise
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.fitting.fit import Fit, Peak, position
from tlsmixed.fitting.maxima import USUAL_STEPS, Steps
from tlsmixed.fitting.pieces import WORTH_A_VISIT, Piece, best_first, explore
from tlsmixed.fitting.regions import NEAREST, TOUCHING, InRegion, Region
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step

#: A piece this much lower than the best is another maximum.
_LOWER = 0.01
#: A saved limit this near to its knot in z is put on it, since so small a distance has few digits.
_ON_KNOT = 0.02
#: A cusp matters within this many standard errors of a limit, and within this share of the assayed range.
_NEAR_ERRORS, _NEAR_SHARE = 2.0, 0.1
#: A curve falls as a cliff if it still has this share of its height at the least distance from its limit.
_CLIFF = 1e-3


class _RegionFit(Fit):
    """One piece as a fit in its region's coordinates. Its `likelihood` gives counts, not parameters."""

    reml = False
    penalty = None

    @property
    def start(self) -> Floats:
        return self.x


def region_fit(piece: Piece, calibration: str) -> Fit:
    """A piece as a smooth fit, on which a profile can be followed within its region."""
    likelihood, objective = piece.region.cusps.likelihood, piece.objective
    return _RegionFit(likelihood, cast(MarginalLikelihood, objective), objective, piece.optimum, calibration)


@dataclass(frozen=True, eq=False, repr=False)
class PiecewiseFit(Fit):
    """A fit that knows which limits rest on a cusp or have escaped. The first of its `pieces` is its own."""

    @classmethod
    def highest(
        cls,
        likelihood: Likelihood,
        marginal: MarginalLikelihood,
        objective: Objective,
        starts: Sequence[Floats | Point],
        calibration: str,
        nagq: Nagq,
        steps: Steps = USUAL_STEPS,
        near: Point | None = None,
    ) -> Fit:
        pieces = explore(Cusps(likelihood, marginal), objective, map(position, starts), steps)
        return cls(likelihood, marginal, calibration=calibration, nagq=nagq, **_fields(pieces))

    @classmethod
    def at_peaks(
        cls,
        likelihood: Likelihood,
        marginal: MarginalLikelihood,
        objective: Objective,
        peaks: Sequence[Peak],
        calibration: str,
        nagq: Nagq,
        near: Point | None = None,
    ) -> Fit:
        cusps, pieces = Cusps(likelihood, marginal), []
        for x, converged, iterations, stretches in peaks:
            region = Region(cusps, stretches)
            inside, z, at, lower = InRegion(objective, region), region.z(x), region.at, region.problem.lower
            z[at] = np.where(z[at] - lower[at] < _ON_KNOT, lower[at], z[at])
            optimum = examine(inside, z, near and near._replace(modes=near), converged, iterations)
            pieces.append(Piece(inside, optimum))
        return cls(likelihood, marginal, calibration=calibration, nagq=nagq, **_fields(pieces))

    def peaks(self) -> list[Peak]:
        found = (each for each in self.pieces if each.height > -np.inf)
        return [Peak(p.x, p.optimum.converged, p.optimum.iterations, p.region.stretches) for p in found]

    def from_starts(self, starts: Iterable[Floats | Point], steps: Steps = USUAL_STEPS) -> Fit:
        if not (others := [position(each) for each in starts]):
            return self
        pieces = explore(self.region.cusps, self.objective, [self.pieces[0].x, *others], steps)
        return replace(self, **_fields(pieces))

    def explored(self, in_doubt: bool, steps: Steps = USUAL_STEPS) -> Fit:
        """This fit itself, since every search of it has gone on to the neighbouring regions."""
        return self

    def improved(self, point: Point) -> Fit:
        pieces = explore(self.region.cusps, self.objective, [point.x])
        return replace(self, **_fields([*pieces, *self.pieces]))

    def _of(self, objective: Objective) -> Fit:
        pieces = []
        for each in self._near_best:
            inside = InRegion(objective, each.region)
            pieces.append(Piece(inside, maximise(inside, each.optimum.point.x)))
        return replace(self, **_fields(best_first(pieces)))

    @property
    def region(self) -> Region:
        return self.pieces[0].region

    @property
    def _near_best(self) -> list[Piece]:
        return [each for each in self.pieces if each.height > self.llf - WORTH_A_VISIT]

    @cached_property
    def _local(self) -> Fit:
        return region_fit(self.pieces[0], self.calibration)

    @cached_property
    def _jacobian(self) -> Floats:
        return complex_step.jacobian(self.region.x, self._local.x)

    @cached_property
    def covariance(self) -> Floats:
        local, is_mean = self._local, self.problem.is_mean
        inner = (
            local.inverse_information(True) * (is_mean == is_mean[:, None]) if self.reml else local.covariance
        )
        return self._jacobian @ inner @ self._jacobian.T

    @cached_property
    def scale(self) -> Floats:
        scale, at = super().scale, self.region.at
        scale[at] = np.maximum(np.abs(self._jacobian[at, at]) * self.optimum.free[at], 1)
        return scale

    @cached_property
    def escaped(self) -> Flags:
        """Which of the cells' limits have run off to infinity."""
        return self.region.escaped(self._local.x)

    @cached_property
    def on_cusp(self) -> Flags:
        """Which of them touch a knot, or have a cusp so near that a Wald interval would reach it."""
        best, region = self.pieces[0], self.region
        units = np.array([limit.unit for limit in region.cusps.limits])
        errors = units * np.sqrt(np.abs(self.covariance.diagonal()[region.at]))
        near = best.clearance < np.minimum(_NEAR_ERRORS * errors, _NEAR_SHARE * region.span)
        return (near & (best.powers < 1)) | (best.clearance <= TOUCHING * region.span)

    @cached_property
    def on_cliff(self) -> Flags:
        """Which of them are as near to their knot as a region goes, with the curve there well above 0."""
        nearest = self.region.distance(self._local.x) < 10 * NEAREST * self.region.span
        return nearest & (NEAREST ** self.pieces[0].powers > _CLIFF)

    @cached_property
    def is_smooth(self) -> bool:
        unsafe = self.on_cusp | self.escaped | self.region.cusps.screened
        return len(self._near_best) == 1 and not unsafe.any()

    @np.errstate(all="ignore")
    def variance(self, gradients: Floats) -> Floats:
        """As for any fit; NaN for a limit on a cusp, and inf for whatever an escaped limit carries off."""
        region, in_z = self.region, gradients @ self._jacobian
        of_reml = (((gradients * self.estimated) @ self.covariance) * gradients).sum(axis=-1)
        variance = self._local.variance(in_z)
        variance = np.where(np.isfinite(variance) & self.reml, of_reml, variance)
        variance = np.where(region.drift(self._local.x, in_z).any(axis=-1), np.inf, variance)
        size, of_limits = np.abs(gradients * self.estimated).sum(axis=-1), np.abs(gradients[..., region.at])
        limits_alone = of_limits.sum(axis=-1) > (1 - 1e-9) * size
        rests = (of_limits * self.on_cusp).sum(axis=-1) > 1e-9 * size
        return np.where((limits_alone & rests) | self.is_pinned(gradients), np.nan, variance)

    @cached_property
    def is_determined(self) -> bool:
        return self._local.is_determined

    @property
    def is_restrictable(self) -> bool:
        """Always, since a region's bounds end the ridges."""
        return True


def _fields(pieces: list[Piece]) -> dict[str, Any]:
    """What a fit takes from its pieces, in the likelihood's own coordinates."""
    best, region = pieces[0], pieces[0].region
    plain, free = best.optimum.point.modes or best.optimum.point, best.optimum.free.copy()
    free[region.at] &= (best.clearance > TOUCHING * region.span) & ~region.escaped(best.optimum.point.x)
    lower = (each for each in pieces[1:] if each.height < best.height - _LOWER)
    return {
        "objective": best.objective.plain,
        "optimum": replace(best.optimum, point=plain, free=free, information=plain.information, changes={}),
        "other_maxima": tuple(each.optimum.point.modes for each in lower if each.is_local_maximum),
        "pieces": tuple(pieces),
    }
