"""Calibrated limits for the mean of each row, and for a new response there."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Limit
from tlsmixed.curves.linear import Linear
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.intervals.band import (
    SIDES,
    StandardErrors,
    quadratic,
    standard_errors,
    wald_calibration,
    wald_variance,
)
from tlsmixed.intervals.calibration import Calibrated
from tlsmixed.intervals.effect_calibration import calibrate_effects, pooled
from tlsmixed.intervals.ellipsoids import Ellipsoids, OfParts
from tlsmixed.intervals.family_variance import FamilyVariance
from tlsmixed.intervals.limit_curves import at_limit_endpoints
from tlsmixed.intervals.new_response import response_quantiles
from tlsmixed.intervals.row_predictors import RowPredictors
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.combinations import Basis
from tlsmixed.numerics.functions import TINY, Numeric
from tlsmixed.targets.rows import of_typical_groups, over_groups, response_scale, take

#: Where a limit may pass a row, the delta method reaches at most this multiple of the other curves' distance.
_PAST_OTHERS = 1.25


def band_of(fit: Fit, rows: NewRows, averaged: bool, basis: Basis | None = None) -> "MeanBand":
    """The band of each row's own group or, if `averaged`, of the average over groups."""
    if averaged:
        return AverageBand(fit, rows)
    return (CuspBand if fit.likelihood.curve.limits else MeanBand)(fit, rows, basis)


class _Uncertainty(NamedTuple):
    """The predictors' covariance, inflated as suits one combination of them, and that one's calibration."""

    covariance: Floats
    calibration: Calibrated


@dataclass(frozen=True, eq=False)
class MeanBand(RowPredictors):
    """The expected response of a fitted, typical or new group. Its parts are the row's predictors."""

    _known_shifts: dict[float, Floats] = field(default_factory=dict, init=False)

    @cached_property
    def mean(self) -> Floats:
        return self._expectation(self.centre)

    @cached_property
    def errors(self) -> StandardErrors:
        covariance, calibration = self._of_mean
        error = np.sqrt(np.maximum(quadratic(covariance, self._gradient), 0))
        undetermined = np.isinf(wald_variance(self.fit, self.in_coordinates(self._gradient)))
        return StandardErrors(np.where(undetermined, np.inf, error), calibration.df)

    @property
    def error(self) -> Floats:
        """The standard error, which is infinite where the data do not determine the mean."""
        return self.errors.error

    @property
    def df(self) -> Floats:
        return self.errors.df

    def limits(self, alpha: float) -> Floats:
        """The lower and the upper limits of the mean."""
        lower, upper = self._expectation(self.centre + self._mean_shifts(alpha))
        return self._unless_undetermined(
            np.array([np.minimum(lower, self.mean), np.maximum(upper, self.mean)])
        )

    def response_limits(self, alpha: float) -> Floats:
        """The limits of a new response.

        The mean and the dispersion are each widened by their own t quantile over the normal one, which in a
        normal linear model gives the exact interval.
        """
        likelihood = self.fit.likelihood
        of_family = np.arange(len(self.names)) >= len(likelihood.curve.parameters)
        if likelihood.family.cumulative_link:  # the mean has a place only among the cutpoints
            shifts = self._mean_shifts(alpha)
        elif likelihood.family.expects_its_mean or likelihood.family.reads:
            shifts = self._mean_shifts(alpha) * ~of_family
        else:
            uncertainty = self._uncertainty(complex_step.row_gradients(self._family_mean, self.centre))
            shifts = self._shifts(MeanBand._family_mean, uncertainty, alpha) * ~of_family
        others = Ellipsoids(self.centre, self._from_effects).half_widths * of_family
        if likelihood.is_normal and not others.any():
            limits = self._normal_limits(shifts[1, :, 0], alpha)
        else:
            centre = self._family_variance.widened(alpha)
            limits = response_quantiles(likelihood, self.rows, centre, shifts, others, alpha / 2)
        return self._unless_undetermined(limits)

    def _normal_limits(self, half_width: Floats, alpha: float) -> Floats:
        """The limits of a new normal response, given the half-width of its mean's interval."""
        variance = self.fit.likelihood.family.variance(
            *self.distribution(self._family_variance.widened(alpha))
        )
        return self.mean + SIDES * np.sqrt(half_width**2 + special.ndtri(alpha / 2) ** 2 * variance)

    def _family_mean(self, predictors: Numeric) -> Numeric:
        """What places a new response, unless the family reads the curve's parameters."""
        return self.distribution(predictors)[0]

    def _expectation(self, predictors: Numeric) -> Numeric:
        return self.fit.likelihood.family.expectation(*self.distribution(predictors))

    @cached_property
    def _gradient(self) -> Floats:
        return np.asfortranarray(complex_step.row_gradients(self._expectation, self.centre))

    @cached_property
    def _of_mean(self) -> _Uncertainty:
        return self._uncertainty(self._gradient)

    @cached_property
    def _family_variance(self) -> FamilyVariance:
        return FamilyVariance(self)

    @cached_property
    def _from_effects(self) -> Floats:
        return self.from_fitted_levels + self.between_groups(self.fit.x, False)

    def _uncertainty(self, direction: Floats) -> _Uncertainty:
        """What the parameters and the random effects add together, calibrated along a direction."""
        direction = np.nan_to_num(direction / np.abs(direction).max(axis=1, keepdims=True))
        of_parameters = wald_calibration(self.fit, self.in_coordinates(direction))
        covariance = of_parameters.inflation[:, None, None] * self.from_parameters
        if all(codes is None for _, codes in self.rows.random):
            return _Uncertainty(covariance, of_parameters)
        of_effects = self._calibrate_effects(direction)
        effects = of_effects.inflation[:, None, None] * self._from_effects
        covariance += effects
        share = quadratic(effects, direction) / quadratic(covariance, direction)
        return _Uncertainty(covariance, pooled(of_effects, of_parameters, share))

    def _calibrate_effects(self, direction: Floats) -> Calibrated:
        """The calibration of the random effects' variance along a direction."""
        between = partial(self.between_groups_along, direction)
        conditional = quadratic(self.from_fitted_levels, direction)
        return calibrate_effects(self.fit, between, conditional, self._family_variance.calibration)

    def _ellipsoid_matrix(self, uncertainty: _Uncertainty, alpha: float) -> Floats:
        quantile = uncertainty.calibration.quantile(alpha)
        return uncertainty.covariance * quantile[:, None, None] ** 2 + self.allowance(alpha)

    def _mean_shifts(self, alpha: float) -> Floats:
        if alpha not in self._known_shifts:
            self._known_shifts[alpha] = self._shifts(MeanBand._expectation, self._of_mean, alpha)
        return self._known_shifts[alpha]

    def _shifts(
        self, method: Callable[["MeanBand", Numeric], Numeric], uncertainty: _Uncertainty, alpha: float
    ) -> Floats:
        """The moves of the predictors that take a method's value to its lower and its upper limit."""
        inward, added = self.near_limits(alpha)
        likelihood, matrix = self.fit.likelihood, self._ellipsoid_matrix(uncertainty, alpha)
        np.einsum("naa->na", matrix)[:] += added
        ellipsoids = Ellipsoids(self.centre + inward, matrix)
        is_plain = likelihood.family.expects_its_mean or method is MeanBand._family_mean
        if is_plain and isinstance(likelihood.curve, Linear):  # it is monotone in the one predictor
            sign = -1 if likelihood.link.name == "inverse" else 1
            return inward + (sign * SIDES[..., None] * ellipsoids.along(0).T).mT

        def at_points(at: Integers) -> OfParts:
            return partial(method, MeanBand(self.fit, take(self.rows, at)))

        return inward + ellipsoids.extreme_shifts(partial(method, self), at_points=at_points)

    def _with_other_limits(self, limits: Floats, function: OfParts, alpha: float) -> Floats:
        """Limits that also hold a function's values on the curves whose own limits are at their extremes."""
        likelihood = self.fit.likelihood
        for limit in (each for each in likelihood.curve.limits if each.name not in likelihood.fixed):
            moved = at_limit_endpoints(self, limit.name, alpha)
            for values in map(function, self._along_axis(limit, alpha) if moved is None else moved):
                limits = np.array([np.fmin(limits[0], values), np.fmax(limits[1], values)])
        return limits

    def _along_axis(self, limit: Limit, alpha: float) -> Floats:
        """The predictors at the two ends of a limit's Wald interval, for the rows that it may pass."""
        k = self.names.index(limit.name)
        axis = np.broadcast_to(np.eye(len(self.names))[k], self.centre.shape)
        column = self._ellipsoid_matrix(self._uncertainty(axis), alpha)[:, k]
        shift = np.nan_to_num(column / np.sqrt(column[:, [k]]))
        may_pass = limit.sign * (self.centre[:, k] - self.rows.covariates[limit.column]) < shift[:, k]
        return self.centre + SIDES[..., None] * shift * may_pass[:, None]

    def _unless_undetermined(self, limits: Floats) -> Floats:
        whole_range = np.array(response_scale(self.fit.likelihood).limits)[:, None]
        return np.where(np.isinf(self.error), whole_range, limits)


@dataclass(frozen=True, eq=False)
class CuspBand(MeanBand):
    """The band of a curve with cusps, whose one part is the curve's own height.

    The data pin the curve down far better than its parameters, whose plausible values lie along a bent
    ridge. Their ellipsoid leaves that ridge, so the curve's range over it would be much too wide.
    Around a limit, where the height's slopes say little, the band also holds the curves that end elsewhere.
    """

    def _unclipped(self, alpha: float) -> Floats:
        square = quadratic(self._ellipsoid_matrix(self._of_mean, alpha), self._gradient)
        others = self._with_other_limits(np.array([self.mean, self.mean]), self._expectation, alpha)
        # A curve can meet zero vertically, and then its slope there far overstates how much it may change.
        most = np.where(others[0] > 2 * TINY, np.inf, _PAST_OTHERS * np.abs(others - self.mean).max(axis=0))
        half_width = np.where(np.isinf(self.error), np.inf, np.minimum(np.sqrt(np.maximum(square, 0)), most))
        return np.array(
            [np.minimum(self.mean - half_width, others[0]), np.maximum(self.mean + half_width, others[1])]
        )

    def limits(self, alpha: float) -> Floats:
        return np.clip(self._unclipped(alpha), 0, self.fit.likelihood.family.mean_limits[1])

    def response_limits(self, alpha: float) -> Floats:
        likelihood = self.fit.likelihood
        if likelihood.family.name == "gaussian" and "sigma" not in likelihood.mixed:
            return self._normal_limits(self._unclipped(alpha) - self.mean, alpha)
        return super().response_limits(alpha)


@dataclass(frozen=True, eq=False)
class AverageBand(MeanBand):
    """The expected response averaged over groups, whose one part is that average on its link scale."""

    def _average(self, predictors: Numeric, x: Numeric) -> Numeric:
        mixed = sorted(
            {self.names.index(name) for b in self.fit.likelihood.design.grouped for name in b.parameters}
        )
        covariance = self.between_groups(x, False)[..., mixed, :][..., mixed]
        axes, total = np.eye(len(self.names)), 0.0
        for effects, weight in over_groups([self.names[k] for k in mixed], covariance):
            moved = predictors + sum(effects[self.names[k]][..., None] * axes[k] for k in mixed)
            total = total + weight * self._expectation(moved)
        return total

    @cached_property
    def mean(self) -> Floats:
        return self._average(self.centre, self.fit.x)

    @cached_property
    def errors(self) -> StandardErrors:
        x, is_theta = self.fit.x, self.fit.likelihood.problem.is_theta
        gradient = complex_step.row_gradients(lambda at: self._average(at, x), self.centre)
        jacobian = self.in_coordinates(gradient)
        theta = np.eye(len(x))[is_theta]
        jacobian[:, is_theta] += complex_step.jacobian(
            lambda shift: self._average(self.centre, x + shift @ theta), np.zeros(len(theta))
        )
        errors = standard_errors(self.fit, jacobian)
        if not self.rows.smooths:
            return errors
        typical = RowPredictors(self.fit, of_typical_groups(self.rows))
        of_smooths = typical.from_fitted_levels + typical.allowance(2 * special.ndtr(-1))  # at one SD
        return errors._replace(error=np.sqrt(errors.error**2 + quadratic(of_smooths, gradient)))

    def limits(self, alpha: float) -> Floats:
        scale = response_scale(self.fit.likelihood)
        linked = StandardErrors(self.error * complex_step.derivative(scale.forward, self.mean), self.df)
        limits = linked.limits(scale.forward(self.mean), alpha, scale.inverse)
        return self._with_other_limits(
            np.where(self.error > 0, limits, self.mean), lambda at: self._average(at, self.fit.x), alpha
        )

    def response_limits(self, alpha: float) -> Floats:
        """Those of a new response in a new group."""
        return MeanBand(self.fit, self.rows).response_limits(alpha)
