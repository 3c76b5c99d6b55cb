"""Coordinates in which a performance curve's likelihood is smooth and its ridges are straight.

Near a limit the curve is a power of the distance to it, so the likelihood has a cusp wherever a limit meets
an assay temperature. A chart keeps each limit within one stretch between such knots, as box bounds. Its
coordinate z is the log of the distance from the knot inside it. Past the last knot z turns into the
reciprocal of that distance, so that a limit which runs off to infinity reaches a bound as well. As it runs,
alpha and beta degenerate while Topt and the breadth stay put, so the chart uses those two in their place.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.models.tpc.cusp_cells import PerformanceLikelihood
from tlsmixed.numerics.functions import Numeric

#: The least and the greatest distance of a limit from its knot, in assayed ranges.
NEAREST, FARTHEST = 1e-13, 1e3
_RATE = 2.0  # of the log distance in z
_IMAGINARY, _REAL = 1e-100, 1e-6
_PROBES = 1j * _IMAGINARY * np.eye(3)[:, None, None, :], _REAL * np.c_[np.eye(3), -np.eye(3)].T[:, None, :]


class Chart:
    """The map from z to the likelihood's coordinates x, with each limit in its stretch of `box`."""

    def __init__(self, likelihood: PerformanceLikelihood, box: tuple[int, ...]) -> None:
        self.likelihood, self.box, limits = likelihood, box, likelihood.limits
        self.span = float(np.ptp(likelihood.assayed))
        self.at = np.array([each.coordinate for each in limits], dtype=np.intp)
        self._factor = np.array([each.sign / each.unit for each in limits])
        ends = [np.r_[each.knots, np.inf][k : k + 2] for each, k in zip(limits, box, strict=True)]
        self._knot, self._end = np.reshape(ends, (-1, 2)).T
        self.outer = np.isinf(self._end)
        self.gap = np.where(self.outer, FARTHEST * self.span, self._end - self._knot)
        self._bend = np.where(self.outer, self.span, self.gap)
        lower, upper = likelihood.problem.lower.copy(), likelihood.problem.upper.copy()
        lower[self.at], upper[self.at] = self.of_distance(np.minimum(NEAREST * self.span, self.gap / 2)), 0.0
        self.problem = replace(likelihood.problem, lower=lower, upper=upper)

    def distance(self, z: Numeric) -> Numeric:
        """How far each limit lies outside its knot."""
        return 1 / (np.expm1(-_RATE * z[..., self.at]) / self._bend + 1 / self.gap)

    def of_distance(self, distance: Floats) -> Floats:
        """The limits' coordinates at these distances."""
        return -np.log1p(self._bend * (1 / distance - 1 / self.gap)) / _RATE

    def _with_limits(self, z: Numeric) -> Numeric:
        y, outward = z.copy(), self._knot + self.distance(z)
        y[..., self.at] = self._factor * (outward - np.maximum(outward.real - self._end, 0))  # by rounding
        return y

    def _margins(self, lowest: Numeric, highest: Numeric) -> tuple[Numeric, Numeric]:
        """The parts of a range, below and above, that are too far from the data to hold Topt."""
        coolest, hottest = self.likelihood.assayed
        below, above = (
            e * (e.real > 0) for e in (coolest - self.span - lowest, highest - hottest - self.span)
        )
        return below**2 / (below + self.span), above**2 / (above + self.span)

    def _shape(self, reads: Numeric) -> Numeric:
        """Logit alpha or log beta, from z and the two limits along the last axis."""
        own, lowest, highest = reads[..., 0], reads[..., 1], reads[..., 2]
        below, above = self._margins(lowest, highest)
        odds = np.exp(own)
        share = (highest - lowest - below - above) / (1 + odds)
        alpha, beta = (below + share * odds) / (above + share), odds * self.span / (highest - lowest)
        return np.log(np.where(self.likelihood.shapes[1], alpha, beta))

    def _reads(self, y: Numeric) -> Numeric:
        return np.tensordot(y, self.likelihood.shapes[2], (-1, -1))

    def x(self, z: Numeric) -> Numeric:
        """The likelihood's coordinates. `z` may have leading axes, and may be complex."""
        y = self._with_limits(z)
        y[..., self.likelihood.shapes[0]] = self._shape(self._reads(y))
        return y

    def z(self, x: Floats) -> Floats:
        """The nearest point of this chart to `x`."""
        z, (cells, is_alpha, _) = x.copy(), self.likelihood.shapes
        distance = np.clip(x[self.at] / self._factor - self._knot, NEAREST * self.span, None)
        z[self.at] = self.of_distance(np.minimum(distance, self.gap))
        own, lowest, highest = self._reads(x).T
        (below, above), width = self._margins(lowest, highest), highest - lowest
        parts = np.maximum([width / (1 + np.exp(-own)) - below, width / (1 + np.exp(own)) - above], 1e-12)
        z[cells] = np.where(is_alpha, np.log(parts[0] / parts[1]), own + np.log(width / self.span))
        return z

    def derivatives(self, z: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The Jacobian of x, and the Hessian of ``gradient @ x``."""
        cells, _, maps = self.likelihood.shapes
        reads = maps @ self._with_limits(z)
        sizes = np.where([True, False, False], 1.0, reads[:, 2:] - reads[:, 1:2])
        first = self._shape(reads + _PROBES[0] + _PROBES[1] * sizes).imag / _IMAGINARY
        second = (first[:, :3] - first[:, 3:]) / (2 * _REAL * sizes.T) * gradient[cells]
        jacobian = np.eye(len(z))
        jacobian[cells] = np.einsum("ac,cap->cp", first.sum(axis=1) / 6, maps)
        bends = maps.reshape(-1, len(z)).T @ (second.T @ maps).reshape(-1, len(z))

        distance, slope = self.distance(z), np.ones(len(z))
        growth = _RATE * distance * np.exp(-_RATE * z[self.at]) / self._bend  # of the log distance
        slope[self.at] = self._factor * distance * growth
        bends = (bends + bends.T) / 2 * slope * slope[:, None]
        jacobian *= slope
        bends[self.at, self.at] += (gradient @ jacobian)[self.at] * (2 * growth - _RATE)
        return jacobian, bends


class Charted:
    """An objective as a function of a chart's coordinates. Its points carry the plain ones as their modes."""

    penalty = None

    def __init__(self, objective: Objective, chart: Chart) -> None:
        self.plain, self.chart, self.problem = objective, chart, chart.problem
        self.exact, self.resolution = objective.exact, objective.resolution

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        z, mapped = x, self.chart.x(x)
        if not np.isfinite(mapped).all():
            return Point.rejected(z)
        plain = self.plain(mapped, near.modes if near else None, lean)
        jacobian, bends = self.chart.derivatives(z, plain.gradient)
        information = jacobian.T @ plain.information @ jacobian - bends
        if not np.isfinite(plain.value + information.sum()):
            return Point.rejected(z)
        return Point(z, plain.value, plain.gradient @ jacobian, information, plain)
