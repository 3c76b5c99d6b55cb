"""Each row's predictors: their estimates, and the covariances that make up their uncertainty.

Arrays of predictors have the rows along their last axis but one, and the model's parameters along the last.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows, RandomRows
from tlsmixed.intervals.allowance import allowance
from tlsmixed.intervals.band import parts_covariance
from tlsmixed.intervals.effect_sums import EffectSum, Kriged, kriged_effects
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets import rows as at_rows


def fixed_part(likelihood: Likelihood, rows: NewRows, x: Floats) -> Floats:
    """The predictors without any random effects."""
    predictors = likelihood.predictors.items()
    return np.stack(
        [(p.working if p.direct else p.linked)(x, rows.fixed[name]) for name, p in predictors], -1
    )


def distribution(
    likelihood: Likelihood, rows: NewRows, predictors: Numeric
) -> tuple[Numeric, dict[str, Numeric]]:
    """A family's arguments at any predictors, with the mean and each parameter kept in range."""
    values, link, family = {}, likelihood.link, likelihood.family
    for (name, own), value in zip(likelihood.predictors.items(), np.moveaxis(predictors, -1, 0), strict=True):
        if not own.direct:
            value = own.parameter.working(own.parameter.link.inverse(value))
        elif own.names:
            value = complex_step.clip(value, *own.parameter.working_limits)
        values[name] = value
    eta = likelihood.curve.mean(functions, values | likelihood.curve.columns(rows.covariates))
    mean = link.inverse(complex_step.clip(eta, 0.0, np.inf) if link.name in ("inverse", "sqrt") else eta)
    return complex_step.clip(mean, *family.mean_limits), at_rows.family_values(likelihood, rows, values)


@dataclass(frozen=True, eq=False)
class RowPredictors:
    """The predictors of some rows: each parameter's link-scale value, or a direct one's working value.

    Each random term is taken as it was estimated where the row names a level (a code from 0 up), as a fresh
    draw where the code is -1, and as zero where there are no codes. At a new point of a known series it
    is partly the effects around that point, and partly a fresh draw.
    """

    fit: Fit
    rows: NewRows

    @cached_property
    def names(self) -> list[str]:
        return list(self.fit.likelihood.predictors)

    @cached_property
    def _kriged(self) -> list[Kriged]:
        return list(kriged_effects(self.fit, self.rows))

    @cached_property
    def _fitted_effects(self) -> list[EffectSum]:
        """What the effects of fitted levels add to the predictors."""
        effects = [each.sum for each in self._kriged]
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (codes >= 0).any():
                block, places = self.fit.likelihood.blocks[term], self.fit.conditional.places[term][codes]
                weights = matrix @ block.transform * (codes >= 0)[:, None]
                if term in self.rows.smooths:
                    effects.append(EffectSum(self.names.index(block.parameters[0]), places, weights))
                    continue
                owners = map(self.names.index, block.parameters)
                effects += map(EffectSum, owners, places.T[..., None], weights.T[..., None])
        return effects

    @cached_property
    def centre(self) -> Floats:
        centre = fixed_part(self.fit.likelihood, self.rows, self.fit.x)
        for each in self._fitted_effects:
            centre[:, each.predictor] += each.of(self.fit.conditional.mean)
        return centre

    @cached_property
    def jacobian(self) -> Floats:
        """The derivatives of `centre` in the coordinates, along a new last axis. The BLUPs move too."""
        x, jacobian = self.fit.x, np.zeros((*self.centre.shape, len(self.fit.x)))
        for k, (name, own) in enumerate(self.fit.likelihood.predictors.items()):
            rows = self.rows.fixed[name]
            if own.names and own.direct:
                jacobian[:, k] = complex_step.jacobian(partial(own.working, rows=rows), x)
            elif own.names:
                jacobian[:, k] = rows.matrix @ complex_step.jacobian(own.coefficients, x)
        for each in self._fitted_effects:
            jacobian[:, each.predictor] += each.of(self.fit.conditional.response).T
        for kriged in self._kriged:
            jacobian[:, kriged.sum.predictor, kriged.coordinate] += kriged.slope
        return jacobian * self._moving

    @cached_property
    def _moving(self) -> Flags:
        """The free coordinates, and a curve's limits even on a cusp: its shape moves in step with them."""
        fit, moving = self.fit, self.fit.optimum.free.copy()
        for limit in fit.likelihood.curve.limits:
            span = fit.likelihood.predictors[limit.name].span
            moving[span] = fit.estimated[span]
        return moving

    def in_coordinates(self, in_predictors: Floats) -> Floats:
        """Each row's gradient in the coordinates, from that in its predictors."""
        return np.einsum("na,nap->np", in_predictors, self.jacobian)

    def distribution(self, predictors: Numeric) -> tuple[Numeric, dict[str, Numeric]]:
        return distribution(self.fit.likelihood, self.rows, predictors)

    @cached_property
    def from_parameters(self) -> Floats:
        """The covariance that comes from estimating the parameters."""
        return parts_covariance(self.fit, self.jacobian)

    @cached_property
    def from_fitted_levels(self) -> Floats:
        """The covariance of the fitted groups' effects, given the parameters."""
        covariance = np.zeros((*self.centre.shape, len(self.names)))
        for first, second in combinations_with_replacement(self._fitted_effects, 2):
            half = first.covariance(second, self.fit.conditional) * (0.5 if first is second else 1.0)
            covariance[:, first.predictor, second.predictor] += half
        return covariance + covariance.swapaxes(1, 2)

    def allowance(self, alpha: float) -> Floats:
        """What the uncertain variances between groups add to the ellipsoid of the predictors' limits."""
        added = np.zeros((*self.centre.shape, len(self.names)))
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (own := allowance(self.fit, term)):
                block = self.fit.likelihood.blocks[term]
                owners = np.array(self.names)[:, None] == np.array(block.parameters)
                # A fitted level's interval already allows for its BLUP's change with the variance.
                quantiles = np.where(codes < 0, special.stdtrit(own.df, alpha / 2), special.ndtri(alpha / 2))
                weights = owners * (matrix @ block.transform * quantiles[:, None])[:, None]
                added += (
                    weights @ own.by_level[0 if term in self.rows.smooths else codes] @ weights.swapaxes(1, 2)
                )
        return added

    def near_limits(self, alpha: float) -> tuple[Floats, Floats]:
        """For a share near a limit: how far the ellipsoid's centre moves, and what its diagonal gains.

        The variance of a share, such as an asymptote, grows with its distance from a limit, as that of a rate
        of rare events does. So its profile interval lies z^2 / 3 events further in than Wald's, and the other
        predictors follow it. On the limit, where it has no variance, it gets Wilson's interval.
        """
        fit, z = self.fit, -special.ndtri(alpha / 2)
        moves, gains = np.zeros((2, *self.centre.shape))
        # How far from its limit each resting coordinate's deviance, as a quadratic, reaches z^2.
        slope, curvature = (
            np.abs(fit.optimum.point.gradient) / 2,
            fit.optimum.point.information.diagonal().clip(0),
        )
        # The moves follow the likelihood's own shape, of which a robust covariance is only a noisy picture.
        shape = (
            parts_covariance(fit.with_sandwich(None), self.jacobian) if fit.sandwich else self.from_parameters
        )
        resting = fit.estimated & ~fit.optimum.free
        from_limit = np.fmin(z**2 / (slope + np.sqrt(slope**2 + z**2 * curvature)), fit.scale) * resting
        for k, (name, own) in enumerate(fit.likelihood.predictors.items()):
            if own.direct and own.names and not own.parameter.spread and fit.calibration == "auto":
                below, above = np.abs(self.centre[:, k] - np.c_[list(own.parameter.working_limits)])
                variance = shape[:, k, k].clip(0)
                one_event = np.fmin(variance / np.minimum(below, above), np.sqrt(variance))
                move = z**2 * one_event / 3 * np.where(below < above, 1, -1)
                moves += shape[:, k] * np.nan_to_num(move / variance)[:, None]
                jacobian = complex_step.jacobian(partial(own.working, rows=self.rows.fixed[name]), fit.x)
                gains[:, k] = (np.abs(jacobian) @ from_limit) ** 2
        return moves, gains

    def between_groups(self, x: Numeric, seen: bool) -> Numeric:
        """The covariance, over all groups, of the effects of those terms whose level is `seen`, or is not."""
        unseen = [np.nan if codes is None else 1.0 * (codes < 0) for _, codes in self.rows.random]
        for each in self._kriged:
            unseen[each.term] *= each.left_open
        random = tuple(
            RandomRows(matrix * (0.0 if codes is None else np.sqrt(np.abs(seen - share))[:, None]), codes)
            for (matrix, codes), share in zip(self.rows.random, unseen, strict=True)
        )
        names, own = at_rows.effect_covariance(self.fit.likelihood, x, replace(self.rows, random=random))
        covariance = np.zeros((*own.shape[:-2], len(self.names), len(self.names)), x.dtype)
        places = np.array([self.names.index(name) for name in names], dtype=np.intp)
        covariance[..., places[:, None], places] = own
        return covariance
