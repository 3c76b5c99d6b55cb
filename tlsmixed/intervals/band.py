"""Calibrated limits for the mean of each row, and for a new response there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows, RandomRows
from tlsmixed.intervals.calibration import Calibrated, calibrate
from tlsmixed.intervals.new_response import response_quantiles
from tlsmixed.intervals.row_spread import (
    RowSpread,
    distribution,
    farthest,
    gradient,
    quadratic,
    response_scale,
)
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.rows import over_groups


def of_new_groups(rows: NewRows) -> NewRows:
    """The same rows, with an unseen level of every grouping factor."""
    return replace(rows, random=tuple(RandomRows(z, np.full(len(z), -1)) for z, _ in rows.random))


def _pooled(first: Calibrated, second: Calibrated, share: Floats) -> Calibrated:
    """Satterthwaite's rule for two variances that move together. `share` is the first one's, of their sum."""
    share = np.nan_to_num(share).clip(0, 1)
    spread = share / np.sqrt(first.df) + (1 - share) / np.sqrt(second.df)
    return Calibrated(share * first.inflation + (1 - share) * second.inflation, spread**-2.0)


@dataclass(frozen=True, eq=False)
class Band(RowSpread):
    """The expected response of a known, typical or new group."""

    def _family_mean(self, predictors: Numeric) -> Numeric:
        return distribution(self.fit.likelihood, self.rows, predictors)[0]

    def _expectation(self, predictors: Numeric) -> Numeric:
        likelihood = self.fit.likelihood
        return likelihood.family.expectation(*distribution(likelihood, self.rows, predictors))

    @cached_property
    def mean(self) -> Floats:
        return self._expectation(self.centre)

    @cached_property
    def _slopes(self) -> Floats:
        return gradient(self._expectation, self.centre)

    @cached_property
    def _of_mean(self) -> tuple[Floats, Calibrated]:
        return self._covariance(self._slopes)

    @property
    def df(self) -> Floats:
        return self._of_mean[1].df

    @cached_property
    def error(self) -> Floats:
        """The standard error, which is infinite where the data do not determine the mean."""
        undetermined = np.isinf(self.fit.variance(self._chain(self._slopes)))
        return np.where(
            undetermined, np.inf, np.sqrt(np.maximum(quadratic(self._of_mean[0], self._slopes), 0))
        )

    def _chain(self, in_predictors: Floats) -> Floats:
        return np.einsum("na,nap->np", in_predictors, self.jacobian)

    @cached_property
    def _elasticities(self) -> Floats:
        """The slope of the log of the family's variance in the log of each dispersion, up to its power."""
        family = self.fit.likelihood.family
        mean, values = distribution(self.fit.likelihood, self.rows, self.centre)
        elasticities, variance = np.zeros_like(self.centre), family.variance(mean, values)
        for name, power in ((each.name, each.spread) for each in family.parameters if each.spread):
            moved = family.variance(mean, values | {name: values[name] * np.exp(1e-4)})
            slope = np.nan_to_num(np.log(moved / variance) / 1e-4, nan=0.0)
            elasticities[:, self.names.index(name)] = np.clip(slope, -power, power)
        return elasticities

    @cached_property
    def _log_dispersion_slopes(self) -> Floats:
        """The slope of the log of each dispersion's working value in its own predictor."""
        logs = np.zeros_like(self.centre)
        for k, own in enumerate(self.fit.likelihood.predictors.values()):
            if own.parameter.spread:
                plain = -1.0 if own.parameter.scale == "reciprocal" else 1.0
                logs[:, k] = (
                    np.where(self.centre[:, k] > 0, 1 / self.centre[:, k], 0) if own.direct else plain
                )
        return logs

    @cached_property
    def _noise(self) -> Calibrated:
        """Satterthwaite's calibration of the family's variance, with least squares' allowance for bias."""
        fit, is_mean = self.fit, self.fit.likelihood.problem.is_mean
        moves = self._chain(self._elasticities * self._log_dispersion_slopes) * ~is_mean
        if fit.calibration != "auto":
            return calibrate(fit, moves)
        left = max(fit.n_observations - np.count_nonzero(fit.estimated & is_mean), 1)
        inflation = np.full(len(moves), 1.0 if fit.reml else fit.n_observations / left)
        return Calibrated(inflation, np.fmax(2 / (inflation * fit.variance(moves)), 1))

    def _covariance(self, direction: Floats) -> tuple[Floats, Calibrated]:
        """The predictors' covariance, widened as suits one combination of them, and its calibration."""
        fit = self.fit
        direction = np.nan_to_num(direction / np.abs(direction).max(axis=1, keepdims=True))
        own = calibrate(fit, self._chain(direction))
        covariance = own.inflation[:, None, None] * self.from_parameters
        if all(codes is None for _, codes in self.rows.random):
            return covariance, own
        effects = self.from_known + self.between_groups(fit.x, False)
        theirs = self._of_effects(direction, quadratic(effects, direction))
        effects *= theirs.inflation[:, None, None]
        covariance += effects
        return covariance, _pooled(
            theirs, own, quadratic(effects, direction) / quadratic(covariance, direction)
        )

    def _of_effects(self, direction: Floats, variance: Floats) -> Calibrated:
        """The calibration of the random effects' variance along a direction.

        A known group's variance c comes from the variance v between groups and the family's variance s as
        1 / c = 1 / v + n / s. So the share c / v of it acts as v does, and the rest as s does.
        """
        fit = self.fit

        def between(x: Numeric, seen: bool) -> Numeric:
            return quadratic(self.between_groups(x, seen), direction)

        known = quadratic(self.from_known, direction)
        kept = np.nan_to_num(known / between(fit.x, True)).clip(0, 1)
        moves = complex_step.jacobian(lambda x: between(x, False) + between(x, True), fit.x)
        # A variance is calibrated by which terms it involves, so each pattern of them is needed only once.
        keys = (moves != 0) @ np.sqrt(np.arange(len(fit.x)) + np.pi)
        _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
        inflation, df = calibrate(fit, moves[firsts])
        groups = Calibrated(inflation[patterns], df[patterns])
        return _pooled(self._noise, groups, known * (1 - kept) / variance)

    def _ellipsoid(self, spread: tuple[Floats, Calibrated], alpha: float) -> Floats:
        return spread[0] * spread[1].quantile(alpha)[:, None, None] ** 2 + self.allowance(alpha)

    def _reach(self, alpha: float) -> Floats:
        """The half-width of the mean's interval by the delta method."""
        square = quadratic(self._ellipsoid(self._of_mean, alpha), self._slopes)
        return np.where(np.isinf(self.error), np.inf, np.sqrt(np.maximum(square, 0)))

    def _shifts(
        self, function: Callable[[Numeric], Numeric], spread: tuple[Floats, Calibrated], alpha: float
    ) -> Floats:
        """The moves of the predictors that take a function of them to its lower and its upper limit."""
        moves, gains = self.near_limits(alpha)
        ellipsoid = self._ellipsoid(spread, alpha) + gains[:, None] * np.eye(len(self.names))
        return moves + np.array([farthest(function, self.centre + moves, ellipsoid, s) for s in (-1, 1)])

    def _unless_undetermined(self, limits: Floats) -> Floats:
        whole_range = np.array(response_scale(self.fit.likelihood).limits)[:, None]
        return np.where(np.isinf(self.error), whole_range, limits)

    def limits(self, alpha: float) -> Floats:
        """The lower and the upper limits of the mean."""
        lower, upper = self._expectation(self.centre + self._shifts(self._expectation, self._of_mean, alpha))
        ends = np.array([np.minimum(lower, self.mean), np.maximum(upper, self.mean)])
        return self._unless_undetermined(ends)

    def _with_wider_dispersion(self, alpha: float) -> Floats:
        """The predictors at which the family's variance allows for its own bias and uncertainty."""
        centre, noise = self.centre.copy(), self._noise
        widening = noise.inflation * (noise.quantile(alpha) / special.ndtri(alpha / 2)) ** 2
        for k, own in enumerate(self.fit.likelihood.predictors.values()):
            if own.parameter.spread and own.names:
                elasticity = self._elasticities[:, k]
                if own.direct:  # the variance is linear in it, from a floor such as the binomial's
                    centre[:, k] *= 1 + np.where(elasticity > 0, (widening - 1) / elasticity, 0)
                else:
                    power = elasticity / np.maximum(elasticity**2, 0.1)
                    centre[:, k] += np.log(widening) * power * self._log_dispersion_slopes[:, k]
        return centre

    def response_limits(self, alpha: float) -> Floats:
        """The limits of a new response.

        The mean and the dispersion are each widened by their own t quantile over the normal one, which in a
        normal linear model gives the exact interval.
        """
        likelihood, z = self.fit.likelihood, -special.ndtri(alpha / 2)
        of_family = np.arange(len(self.names)) >= len(likelihood.curve.parameters)
        spread = self._covariance(gradient(self._family_mean, self.centre))
        shifts = self._shifts(self._family_mean, spread, alpha) * ~of_family
        centre = self._with_wider_dispersion(alpha)
        effects = self.from_known + self.between_groups(self.fit.x, False)
        others = np.sqrt(np.maximum(np.einsum("naa->na", effects), 0)) * of_family
        if likelihood.is_normal and not others.any():
            variance = likelihood.family.variance(*distribution(likelihood, self.rows, centre))
            limits = self.mean + np.c_[[-1, 1]] * np.sqrt(shifts[1, :, 0] ** 2 + z**2 * variance)
        else:
            limits = response_quantiles(likelihood, self.rows, centre, shifts, others, alpha / 2)
        return self._unless_undetermined(limits)


@dataclass(frozen=True, eq=False)
class AverageBand(Band):
    """The expected response averaged over groups. A new response is a new group's."""

    def _average(self, predictors: Numeric, x: Numeric) -> Numeric:
        covariance = self.between_groups(x, False)
        mixed = sorted({self.names.index(name) for b in self.fit.likelihood.blocks for name in b.parameters})
        axes, total = np.eye(len(self.names)), 0.0
        for effects, weight in over_groups(
            [self.names[k] for k in mixed], covariance[..., mixed, :][..., mixed]
        ):
            moved = predictors + sum(effects[self.names[k]][..., None] * axes[k] for k in mixed)
            total = total + weight * self._expectation(moved)
        return total

    @cached_property
    def mean(self) -> Floats:
        return self._average(self.centre, self.fit.x)

    @cached_property
    def _estimate(self) -> tuple[Floats, Calibrated]:
        fit, is_theta = self.fit, self.fit.likelihood.problem.is_theta
        moves = self._chain(gradient(lambda predictors: self._average(predictors, fit.x), self.centre))
        theta = np.eye(len(fit.x))[is_theta]
        moves[:, is_theta] = complex_step.jacobian(
            lambda shift: self._average(self.centre, fit.x + shift @ theta), np.zeros(len(theta))
        )
        calibrated = calibrate(fit, moves)
        return np.sqrt(calibrated.inflation * fit.variance(moves)), calibrated

    @property
    def df(self) -> Floats:
        return self._estimate[1].df

    @cached_property
    def error(self) -> Floats:
        return self._estimate[0]

    def limits(self, alpha: float) -> Floats:
        scale = response_scale(self.fit.likelihood)
        steepness = gradient(lambda mean: scale.forward(mean[..., 0]), self.mean[:, None])[:, 0]
        reach = self._estimate[1].quantile(alpha) * self.error * steepness
        ends = np.sort(scale.inverse(scale.forward(self.mean) + np.c_[[-1, 1]] * reach), axis=0)
        return np.where(self.error > 0, ends, self.mean)

    def response_limits(self, alpha: float) -> Floats:
        return Band(self.fit, self.rows).response_limits(alpha)


@singledispatch
def band_of(fit: Fit, rows: NewRows, averaged: bool) -> Band:
    """The band that suits a kind of fit."""
    return (AverageBand if averaged else Band)(fit, rows)
