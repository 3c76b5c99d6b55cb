"""Pointwise confidence bands for survival along a trace.

Survival is ``low + (up - low) sigmoid(k e)``, where e is the log10 dose if the shape is constant. Near a
plateau that is far from linear on any one scale. So the delta method is applied to four parts that are each
nearly normal: e, log k and the angles of the two asymptotes, each with its own calibration. The band holds
every survival that their confidence ellipsoid allows, as the profile of a quadratic likelihood would.
"""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.survival import Survival
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import Ellipsoids
from tlsmixed.intervals.calibration import calibrate
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.models.tls.injury.accumulation import Course, Progress
from tlsmixed.models.tls.injury.dose import UNHURT
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target

_ASYMPTOTES = {"low": 1, "up": 2}  # their places among the parts, and in a Shape
# The band is worked out wherever asinh(k e) has moved this far, and interpolated at the readings between.
_SPACING = 0.015


class Band:
    """The band of one group. `profiled` is shared by a fit's groups, so that each profile is run once."""

    def __init__(
        self, fit: Fit, alpha: float, course: Course, progress: Progress, profiled: dict[bytes, float]
    ) -> None:
        self.fit, self.alpha, self.course, self.progress, self._profiled = (
            fit,
            alpha,
            course,
            progress,
            profiled,
        )
        self._bounds = course.curve.bounds if isinstance(course.curve, Survival) else (0.0, 1.0)
        self._shape = course.shape(fit.x)
        damage = np.convolve(progress.by_cell + 1e-200, [1, 1])
        self._weights = damage / damage.sum()

    @np.errstate(all="ignore")
    def limits(self) -> tuple[Floats, Floats, bool]:
        """The lower and upper limits at each reading, and whether the data determine the dose."""
        fit, argument = self.fit, self.progress.argument
        if not np.isfinite(fit.covariance).all():
            return np.full(len(argument), np.nan), np.full(len(argument), np.nan), False
        step, shifted = self._under_repair()
        way = np.arcsinh([argument, *shifted]).mean(axis=0)
        moved = np.flatnonzero(np.diff(np.floor(way / _SPACING)))
        anchors = np.unique(np.concatenate([[0, len(way) - 1], moved, moved + 1]))

        # Rows of `values` and `gradient` are e at each anchor, then the three parts that all anchors share.
        values, gradient = self._parts(anchors)
        members = np.column_stack([np.arange(len(anchors)), np.tile([-3, -2, -1], (len(anchors), 1))])
        reach, correlation = self._ellipsoids(gradient, members)
        ends = []
        for side, sign in enumerate((-1, 1)):
            own = reach.copy()
            if shifted:
                moves = shifted[side][anchors] / np.exp(self._log_k(fit.x - sign * step)) - values[:-3]
                own[:, 0] = np.sqrt(np.maximum(reach[:, 0] ** 2 - (gradient[:-3] @ step) ** 2, 0) + moves**2)
            ellipsoid = correlation * own[:, :, None] * own[:, None, :]
            end = Ellipsoids(values[members], ellipsoid).limit(self._survival, sign)
            ends.append(np.interp(way, way[anchors], end))
        return ends[0], ends[1], not np.isinf(fit.variance(gradient[:-3])).any()

    def _log_k(self, x: Numeric) -> Numeric:
        """Averaged over the temperatures at which the damage is done."""
        return (np.log(self.course.shape(x).k) * self._weights).sum(axis=-1)

    def _angle(self, asymptote: Floats) -> Floats:
        """The scale on which a proportion's variance is constant."""
        lower, upper = self._bounds
        return np.arcsin(np.sqrt(np.clip((asymptote - lower) / (upper - lower), 0, 1)))

    def _parts(self, anchors: Integers) -> tuple[Floats, Floats]:
        """The values and slopes of e at the anchors, of the two angles, and of log k.

        One group's parameters span few directions among the coordinates, and only those are integrated.
        """
        x, course, argument = self.fit.x, self.course, self.progress.argument[anchors]
        spanned = complex_step.jacobian(lambda x: np.concatenate(list(course.values(x).values()), -1), x)
        _, sizes, basis = np.linalg.svd(spanned / (np.abs(spanned).max(1, keepdims=True) + 1e-300), False)
        basis = basis[sizes >= min(1e-10, sizes[0])]
        moves = complex_step.jacobian(
            lambda w: course.progress(x + w @ basis).argument[..., anchors], np.zeros(len(basis))
        )
        log_k, steepening = self._log_k(x), complex_step.gradient(self._log_k, x)
        excess = (moves @ basis - np.outer(argument * (argument > UNHURT), steepening)) / np.exp(log_k)

        angles = self._angle(np.concatenate([self._shape.low, self._shape.up]))
        stretch = np.ptp(self._bounds) * np.maximum(np.sin(2 * angles), 1e-8)
        turning = (
            complex_step.jacobian(lambda x: np.concatenate(course.shape(x)[1:3], -1), x) / stretch[:, None]
        )
        return np.hstack([argument / np.exp(log_k), angles, log_k]), np.vstack([excess, turning, steepening])

    def _critical(self, gradient: Floats) -> Floats:
        """The number of standard errors that each quantity's interval reaches."""
        calibrated = calibrate(self.fit, gradient)
        return calibrated.quantile(self.alpha) * np.sqrt(calibrated.inflation)

    def _ellipsoids(self, gradient: Floats, members: Integers) -> tuple[Floats, Floats]:
        """At each anchor, the half-widths of the parts' intervals, and their correlations."""
        covariance = np.einsum("aip,ajp->aij", (gradient @ self.fit.covariance)[members], gradient[members])
        errors = np.sqrt(np.maximum(np.einsum("aii->ai", covariance), 0))
        correlation = np.nan_to_num(covariance / errors[:, :, None] / errors[:, None, :], posinf=0, neginf=0)
        np.einsum("aii->ai", correlation)[:] = 1
        reach = errors * self._critical(gradient)[members]
        for name, j in _ASYMPTOTES.items():
            reach[:, j] = np.maximum(reach[:, j], self._from_limit(name, gradient[members[0, j]]))
        return reach, correlation

    def _from_limit(self, name: str, gradient: Floats) -> float:
        """An asymptote on its limit has no standard error. This is the angle that its profile reaches."""
        fit = self.fit
        if not gradient[fit.estimated & ~fit.optimum.free].any():
            return 0.0
        if (key := gradient.tobytes()) not in self._profiled:
            link = fit.likelihood.parameters[name].link
            target = Target(name, lambda x: getattr(self.course.shape(x), name)[..., 0], link=link)
            row = profile_interval(fit, target, self.alpha)
            ends = np.where(np.isfinite([row.lower, row.upper]), [row.lower, row.upper], link.limits)
            self._profiled[key] = float(np.ptp(self._angle(ends)))
        return self._profiled[key]

    def _under_repair(self) -> tuple[Floats, list[Floats]]:
        """The step to the upper limit of damage, and the sigmoid's argument a step forwards and backwards.

        Injury begins abruptly once damage outruns repair, which slopes at the estimate cannot foresee.
        """
        fit, course, exposure = self.fit, self.course, self.course.exposure
        if not (exposure.repair.any() and self.progress.by_cell.any()):
            return np.zeros(len(fit.x)), []
        knots, place = np.arange(len(course.knots)), exposure.cell + (exposure.start + exposure.end) / 2
        log_rate = np.interp(place, knots, course.log_rate(fit.x))
        damage = exposure.hours * np.exp(np.maximum(log_rate - log_rate.max(), -600))
        nearness = np.maximum(1 - np.abs(knots - np.average(place, weights=damage)), 0)
        gradient = nearness @ complex_step.jacobian(course.log_rate, fit.x)
        step = fit.covariance @ gradient
        step = np.nan_to_num(step * self._critical(gradient[None]) / np.sqrt(gradient @ step))
        problem = fit.likelihood.problem
        ends = np.clip(fit.x + np.outer([1, -1], step), problem.lower, problem.upper)
        return step, list(course.progress(ends).argument)

    def _asymptote(self, name: str, angle: Numeric) -> Numeric:
        predictor = self.fit.likelihood.predictors.get(name)
        if predictor is None or not predictor.names:
            return getattr(self._shape, name)
        inside = _clip(angle, *self._angle(np.array(predictor.parameter.link.limits)))
        return self._bounds[0] + np.ptp(self._bounds) * np.sin(inside) ** 2

    def _survival(self, parts: Numeric) -> Numeric:
        low, up = (self._asymptote(name, parts[..., j]) for name, j in _ASYMPTOTES.items())
        k = np.exp(_clip(parts[..., 3], -30, 30))
        return low + (up - low) * self._shape.sigmoid.surviving(functions, k * parts[..., 0])


def _clip(value: Numeric, lower: float, upper: float) -> Numeric:
    return np.where(value.real < lower, lower, np.where(value.real > upper, upper, value))
