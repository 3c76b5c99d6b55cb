"""Pointwise confidence bands for survival along a trace.

Survival is ``low + (up - low) sigmoid(k e)``, where e is the log10 dose if the shape is constant. Near a
plateau that is far from linear on any one scale. So it is written in four parts that are each nearly normal:
e, the angles of the two asymptotes, and log k. The shared band then gives the least and the greatest survival
over their confidence ellipsoid. With resets, e is a mean over the periods, which all move with it.
"""

from functools import partial

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.survival import Survival
from tlsmixed.engine.dose import UNHURT, Accumulated
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import critical_values, wald_covariance, wald_variance
from tlsmixed.intervals.ellipsoids import Ellipsoids
from tlsmixed.intervals.own_levels import OwnLevels
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.models.tls.injury.group_injury import GroupInjury
from tlsmixed.models.tls.injury.period_doses import PeriodDoses, over_periods
from tlsmixed.models.tls.lethal_time import has_repair
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target

# The places of the parts.
_LOG_DOSE, _ASYMPTOTES, _LOG_K = 0, {"low": 1, "up": 2}, 3
# The band is worked out wherever asinh(k e) has moved this far, and interpolated at the readings between.
_SPACING = 0.015
# Beyond this, log k and the log of a share of the damage make no difference, and would overflow or underflow.
_LARGEST_LOG_K, _LEAST_LOG_SHARE = 30, -600


def _anchors(position: Floats, only_last: bool) -> Integers:
    """The readings at which the band is worked out."""
    moved = np.flatnonzero(np.diff(np.floor(position / _SPACING)))
    return np.unique(np.concatenate([[0, len(position) - 1], moved, moved + 1]))[-1 if only_last else 0 :]


class SurvivalBand:
    """The band of one group. `profiled` is shared by a fit's groups, so that each profile is run once.

    If the group names levels of random terms, `x` ends with their BLUPs, and the band is one of prediction.
    """

    def __init__(
        self,
        fit: Fit,
        alpha: float,
        group: GroupInjury,
        accumulated: Accumulated,
        profiled: dict[bytes, float],
        own: OwnLevels | None = None,
    ) -> None:
        self._own, self.x = own, own.points[0] if own else fit.x
        self._covariance = own.covariance() if own else wald_covariance(fit)
        self._fit, self._alpha, self._profiled = fit, alpha, profiled
        self._group, self.accumulated, self._response = group, accumulated, group.dose_response(self.x)
        self._bounds = group.curve.bounds if isinstance(group.curve, Survival) else (0.0, 1.0)
        damage = np.convolve(accumulated.by_cell + 1e-200, [1, 1])
        self._damage_shares = damage / damage.sum()
        self._k = np.exp(self._log_k(self.x))

    @np.errstate(all="ignore")
    def limits(self, only_last: bool = False) -> tuple[Floats, Floats, bool]:
        """The lower and upper limits at each reading, and whether the data determine the dose."""
        fit, group, argument = self._fit, self._group, self.accumulated.argument
        if not np.isfinite(fit.covariance).all():
            return np.full(len(argument), np.nan), np.full(len(argument), np.nan), False
        step, points = self._along_repair() if has_repair(group.curve) else self._step_under_repair()
        if group.exposure.resets.any():
            return self._limits_with_resets(points, only_last)
        stepped = list(group.accumulate(points).argument) if len(points) else []
        position = np.arcsinh([argument, *stepped]).mean(axis=0)
        anchors = _anchors(position, only_last)
        actual = np.array(stepped)[:, anchors] / np.exp(self._log_k(points))[:, None] if stepped else None
        ends, determined = self.limits_at(
            argument[anchors], self._argument_jacobian(anchors), None, step, actual
        )
        lower, upper = (np.interp(position, position[anchors], end) for end in ends)
        return lower, upper, determined

    def _limits_with_resets(self, points: Floats, only_last: bool) -> tuple[Floats, Floats, bool]:
        """The band also holds the survival at the `points`, where repair makes the dose far from linear."""
        group, argument = self._group, self.accumulated.argument
        hazard = -np.log(group.survival(self.x, self.accumulated) / self._response.up)
        position = np.arcsinh(np.log(np.clip(hazard, 1e-12, 1e3)))
        anchors, ends = _anchors(position, only_last), np.flatnonzero(group.exposure.resets)
        # A row for each anchor: the periods that have ended, and then the one that is under way.
        ended = np.where(ends < anchors[:, None], argument[ends], UNHURT)
        _, weights, periods = over_periods(self._response, np.column_stack([ended, argument[anchors]]))
        of_ended, of_own = np.split(self._argument_jacobian(np.concatenate([ends, anchors])), [len(ends)])
        jacobian = weights[:, :-1] @ of_ended + weights[:, -1:] * of_own
        found, determined = self.limits_at(periods.argument, jacobian, periods)
        lower, upper = (np.interp(position, position[anchors], end) for end in found)
        for survival in group.survival(points) if len(points) else ():
            lower, upper = np.minimum(lower, survival), np.maximum(upper, survival)
        return lower, upper, determined

    @np.errstate(all="ignore")
    def limits_at(
        self,
        argument: Floats,
        of_argument: Floats,
        periods: PeriodDoses | None = None,
        step: Floats | None = None,
        actual: Floats | None = None,
    ) -> tuple[Floats, bool]:
        """The limits where ``k e`` has these values and gradients, and whether the data determine those.

        Along a `step`, the `actual` values of e at its two ends take the place of the linear ones.
        """
        # Rows of `values` and `jacobian` are e at each point, then the three parts that all points share.
        fit, (values, jacobian) = self._fit, self._parts(argument, of_argument)
        members = np.column_stack([np.arange(len(argument)), np.tile([-3, -2, -1], (len(argument), 1))])
        ellipsoids = Ellipsoids(
            values[members], (jacobian @ self._covariance)[members] @ jacobian[members].swapaxes(1, 2)
        )
        half_widths = self._half_widths(jacobian)[members]
        for name, j in _ASYMPTOTES.items():
            half_widths[:, j] = np.maximum(half_widths[:, j], self._from_limit(name, jacobian[members[0, j]]))
        survival = partial(self._survival, periods)
        if actual is None or step is None:
            ends = ellipsoids.with_half_widths(half_widths).limits(survival)
        else:
            across, ends = (
                np.maximum(half_widths[:, _LOG_DOSE] ** 2 - (jacobian[:-3] @ step) ** 2, 0),
                np.empty((2, len(argument))),
            )
            for end, sign in zip(ends, (-1, 1), strict=True):
                change = (-sign * (actual - values[:-3])).max(axis=0).clip(0)
                half_widths[:, _LOG_DOSE] = np.sqrt(across + change**2)
                end[:] = ellipsoids.with_half_widths(half_widths).limits(survival, [sign])[0]
        return ends, not np.isinf(wald_variance(fit, jacobian[:-3, : len(fit.x)])).any()

    def _half_widths(self, jacobian: Floats) -> Floats:
        """How far the interval of each quantity with these gradients reaches."""
        plain = np.sqrt(np.maximum(((jacobian @ self._covariance) * jacobian).sum(axis=1), 0))
        if self._own is None:
            return plain * critical_values(self._fit, jacobian, self._alpha)
        error, df = self._own.errors(jacobian, self._alpha)
        return -special.stdtrit(df, self._alpha / 2) * np.where(np.isfinite(error), error, plain)

    def _survival(self, periods: PeriodDoses | None, parts: Floats) -> Floats:
        low, up = (self._asymptote(name, parts[..., j]) for name, j in _ASYMPTOTES.items())
        k = np.exp(parts[..., _LOG_K].clip(-_LARGEST_LOG_K, _LARGEST_LOG_K))
        response, argument = self._response._replace(low=low, up=up), k * parts[..., _LOG_DOSE]
        return (
            response.at_argument(argument)
            if periods is None
            else periods.survival(response, argument, k / self._k)
        )

    def _log_k(self, x: Numeric) -> Numeric:
        """Averaged over the temperatures at which the damage is done."""
        return (np.log(self._group.dose_response(x).k) * self._damage_shares).sum(axis=-1)

    def _angle(self, asymptote: Floats) -> Floats:
        """The arcsine square root, on which a proportion's variance is constant."""
        lower, upper = self._bounds
        return np.arcsin(np.sqrt(np.clip((asymptote - lower) / (upper - lower), 0, 1)))

    def _asymptote(self, name: str, angle: Floats) -> Floats:
        predictor = self._fit.likelihood.predictors.get(name)
        if predictor is None or not predictor.names:
            return getattr(self._response, name)
        inside = angle.clip(*self._angle(np.array(predictor.parameter.link.limits)))
        return self._bounds[0] + np.ptp(self._bounds) * np.sin(inside) ** 2

    def _parts(self, argument: Floats, of_argument: Floats) -> tuple[Floats, Floats]:
        """The values and gradients of e at some points, of the two angles, and of log k."""
        x = self.x
        log_k, of_log_k = self._log_k(x), complex_step.gradient(self._log_k, x)
        of_log_dose = of_argument - np.outer(argument * (argument > UNHURT), of_log_k)

        angles = self._angle(np.concatenate([self._response.low, self._response.up]))
        per_angle = np.ptp(self._bounds) * np.maximum(np.sin(2 * angles), 1e-8)
        of_asymptotes = complex_step.jacobian(
            lambda x: np.concatenate(self._group.dose_response(x)[1:3], -1), x
        )
        return (
            np.hstack([argument / np.exp(log_k), angles, log_k]),
            np.vstack([of_log_dose / np.exp(log_k), of_asymptotes / per_angle[:, None], of_log_k]),
        )

    def _argument_jacobian(self, anchors: Integers) -> Floats:
        """One group's parameters span few directions among the coordinates, and only those are integrated."""
        x, group = self.x, self._group
        spanned = complex_step.jacobian(lambda x: np.concatenate(list(group.values(x).values()), -1), x)
        _, sizes, basis = np.linalg.svd(spanned / (np.abs(spanned).max(1, keepdims=True) + 1e-300), False)
        basis = basis[sizes >= min(1e-10, sizes[0])]

        def argument(shift: Numeric) -> Numeric:
            return group.accumulate(x + shift @ basis).argument[..., anchors]

        return complex_step.jacobian(argument, np.zeros(len(basis))) @ basis

    def _from_limit(self, name: str, gradient: Floats) -> float:
        """An asymptote on its limit has no standard error. This is the angle that its profile reaches."""
        fit = self._fit
        if not gradient[: len(fit.x)][fit.estimated & ~fit.optimum.free].any():
            return 0.0
        if (key := gradient.tobytes()) not in self._profiled:
            link = fit.likelihood.parameters[name].link

            def asymptote(x: Numeric) -> Numeric:
                return getattr(self._group.dose_response(self._with_effects(x)), name)[..., 0]

            target = Target(name, asymptote, link=link)
            row = profile_interval(fit, target, self._alpha)
            ends = np.where(np.isfinite([row.lower, row.upper]), [row.lower, row.upper], link.limits)
            self._profiled[key] = float(np.ptp(self._angle(ends)))
        return self._profiled[key]

    def _with_effects(self, x: Numeric) -> Numeric:
        effects = self.x[len(self._fit.x) :]
        return np.concatenate([x, np.broadcast_to(effects, (*x.shape[:-1], len(effects)))], axis=-1)

    def _within_bounds(self, points: Floats) -> Floats:
        problem, size = self._fit.likelihood.problem, len(self._fit.x)
        return np.hstack([np.clip(points[:, :size], problem.lower, problem.upper), points[:, size:]])

    def _along_repair(self) -> tuple[Floats, Floats]:
        """The Wald step in fitted repair, which the other parameters follow, and the points at its limits.

        Over days the dose is far from linear in repair, and without any repair it has no standard error. So
        the limits are those of its profile.
        """
        fit, predictor = self._fit, self._fit.likelihood.predictors["repair"]

        def rate(x: Numeric) -> Numeric:
            mean = self._group.decay(x).mean(axis=-1)
            return mean if predictor.direct else np.log(mean)

        gradient = complex_step.gradient(rate, self.x)
        if not predictor.names:
            return np.zeros(len(self.x)), np.empty((0, len(self.x)))
        way = self._covariance @ gradient
        is_free = gradient @ way > 0
        way = way / (gradient @ way) if is_free else gradient / (gradient @ gradient)
        reach = self._half_widths(gradient[None])[0] if is_free else 0.0
        moves = np.array([-reach, reach])
        if predictor.direct:
            row = profile_interval(fit, Target("repair", lambda x: rate(self._with_effects(x))), self._alpha)
            moves = np.where(np.isfinite(row[1:3]), np.subtract(row[1:3], row.estimate), moves)
        return reach * way, self._within_bounds(self.x + np.outer(moves, way))

    def _step_under_repair(self) -> tuple[Floats, Floats]:
        """The step to the upper limit of damage, and the points a step forwards and backwards.

        Injury begins abruptly once damage outruns repair, which derivatives at the estimate cannot foresee.
        """
        group, exposure = self._group, self._group.exposure
        if not (exposure.repair.any() and self.accumulated.by_cell.any()):
            return np.zeros(len(self.x)), np.empty((0, len(self.x)))
        knots, place = np.arange(len(group.knots)), exposure.cell + (exposure.start + exposure.end) / 2
        log_rate = np.interp(place, knots, group.log_rate(self.x))
        damage = exposure.duration * np.exp(np.maximum(log_rate - log_rate.max(), _LEAST_LOG_SHARE))
        nearness = np.maximum(1 - np.abs(knots - np.average(place, weights=damage)), 0)
        gradient = nearness @ complex_step.jacobian(group.log_rate, self.x)
        step = self._covariance @ gradient
        step = np.nan_to_num(step * self._half_widths(gradient[None]) / (gradient @ step))
        return step, self._within_bounds(self.x + np.outer([1, -1], step))
