"""Limits for the height of a performance curve."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.flextpc import OUTWARD
from tlsmixed.formula import NewRows
from tlsmixed.intervals.band import AverageBand, Band, band_of
from tlsmixed.intervals.row_spread import distribution
from tlsmixed.models.tpc.cusp_search import PerformanceFit


@dataclass(frozen=True, eq=False)
class _WithLimits(Band):
    @cached_property
    def jacobian(self) -> Floats:
        """A limit on a cusp or far away keeps its slope, since alpha and beta move in step with it."""
        fit, free = self.fit, self.fit.optimum.free.copy()
        for name in OUTWARD:
            span = fit.likelihood.predictors[name].span
            free[span] = fit.estimated[span]
        return Band(replace(fit, optimum=replace(fit.optimum, free=free)), self.rows).jacobian


@dataclass(frozen=True, eq=False)
class AveragePerformanceBand(_WithLimits, AverageBand):
    """The curve averaged over groups."""


@dataclass(frozen=True, eq=False)
class PerformanceBand(_WithLimits):
    """The delta method on the curve itself.

    The data pin the curve down far better than its parameters, whose plausible values lie along a bent
    ridge. Their Wald ellipsoid leaves that ridge, so the curve's range over it would be much too wide.
    """

    def limits(self, alpha: float) -> Floats:
        ends = self.mean + np.c_[[-1, 1]] * self._reach(alpha)
        return np.clip(ends, 0, self.fit.likelihood.family.mean_limits[1])

    def response_limits(self, alpha: float) -> Floats:
        likelihood = self.fit.likelihood
        if likelihood.family.name != "gaussian" or any(
            "sigma" in b.parameters for b in likelihood.design.random
        ):
            return super().response_limits(alpha)
        widened = distribution(likelihood, self.rows, self._with_wider_dispersion(alpha))
        noise = special.ndtri(alpha / 2) * np.sqrt(likelihood.family.variance(*widened))
        return self.mean + np.c_[[-1, 1]] * np.hypot(self._reach(alpha), noise)


@band_of.register
def _performance_band(fit: PerformanceFit, rows: NewRows, averaged: bool) -> Band:
    return (AveragePerformanceBand if averaged else PerformanceBand)(fit, rows)
