"""Coordinates in which the likelihood of a curve with limits is smooth, and its ridges are straight.

A *region* keeps each limit within one stretch between knots, by bounds. Near a limit the curve is a power of
the distance to it, so the limit's coordinate z is the log of its distance from the knot inside it. Past the
last knot z turns into the reciprocal of that distance, so that a limit which runs off to infinity reaches a
bound as well. Parameters that would run off with it take the coordinates of the curve's `RidgeCoordinates`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric

#: The least and the greatest distance of a limit from its knot, in assayed ranges.
NEAREST, FARTHEST = 1e-13, 1e3
#: Within this share of the assayed range, a limit counts as resting on a knot.
TOUCHING = 1e-3
_RATE = 2.0  # of the log distance in z
#: A limit carries a quantity off if it moves it this much for each e-fold, beside all the other coordinates.
_CARRIES = 0.2
#: A ridge reads three values. Its derivatives in each are taken a `_NUDGE` to either side of each.
_NUDGE = 1e-6
_AXES, _NUDGES = np.eye(3)[:, None, None, :], _NUDGE * np.c_[np.eye(3), -np.eye(3)].T[:, None, :]


class Region:
    """The map from z to the likelihood's coordinates x, with each limit in the given one of its `stretches`.

    Attributes
    ----------
    at
        The limits' coordinates.
    span, gap, outer
        The assayed range; the length of each limit's stretch; and whether that lies past the last knot.
    """

    def __init__(self, cusps: Cusps, stretches: tuple[int, ...]) -> None:
        self.cusps, self.stretches, problem = cusps, stretches, cusps.likelihood.problem
        self.span = cusps.assayed[1] - cusps.assayed[0]
        self.at, self._factor, own = cusps.at, cusps.factors, np.array(stretches, np.intp)
        self._knot, self._end = (cusps.knots[np.arange(len(own)), own + k] for k in (0, 1))
        self.outer = np.isinf(self._end)
        self.gap = np.where(self.outer, FARTHEST * self.span, self._end - self._knot)
        self._turn = np.where(self.outer, self.span, self.gap)  # the distance at which z stops being its log
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[self.at], upper[self.at] = self.of_distance(np.minimum(NEAREST * self.span, self.gap / 2)), 0.0
        self.problem = replace(problem, lower=lower, upper=upper)

    @classmethod
    def around(cls, cusps: Cusps, x: Floats) -> "Region":
        """The region in which `x` lies."""
        return cls(cusps, tuple(limit.stretch(x) for limit in cusps.limits))

    def neighbour(self, k: int, step: int) -> "Region | None":
        """The region with limit `k` one stretch further out (1) or in (-1), if there is one."""
        stretches = (*self.stretches[:k], self.stretches[k] + step, *self.stretches[k + 1 :])
        return Region(self.cusps, stretches) if 0 <= stretches[k] < len(self.cusps.limits[k].knots) else None

    def distance(self, z: Numeric) -> Numeric:
        """How far each limit lies outside its knot."""
        return 1 / (np.expm1(-_RATE * z[..., self.at]) / self._turn + 1 / self.gap)

    def of_distance(self, distance: Floats) -> Floats:
        """The limits' coordinates at these distances."""
        return -np.log1p(self._turn * (1 / distance - 1 / self.gap)) / _RATE

    def with_limit(self, z: Floats, k: int, outward: float) -> Floats:
        """A point with limit `k` at this place, or as near to it as the region goes."""
        z, distance = z.copy(), np.clip(outward - self._knot, NEAREST * self.span, self.gap)
        z[self.at[k]] = self.of_distance(distance)[k]
        return z

    def escaped(self, z: Floats) -> Flags:
        """The limits that have run off about as far as a region goes."""
        return self.outer & (self.distance(z) > self.gap / 10)

    def drift(self, z: Floats, gradients: Floats) -> Floats:
        """Which way each escaped limit carries off the quantities with these gradients in z; 0 if not."""
        gone = self.escaped(z)
        others = np.linalg.norm(np.delete(gradients, self.at[gone], axis=-1), axis=-1, keepdims=True)
        per_e_fold = gradients[..., self.at[gone]] * self.span / self.distance(z)[gone] / _RATE
        return np.sign(per_e_fold) * (np.abs(per_e_fold) > _CARRIES * others)

    def _with_limits(self, z: Numeric) -> Numeric:
        y, outward = z.copy(), self._knot + self.distance(z)
        y[..., self.at] = self._factor * (outward - np.maximum(outward.real - self._end, 0))  # by rounding
        return y

    def x(self, z: Numeric) -> Numeric:
        """The likelihood's coordinates. `z` may have leading axes, and may be complex."""
        y, (cells, which, maps, units) = self._with_limits(z), self.cusps.ridge_cells
        if ridge := self.cusps.ridge:
            y[..., cells] = ridge.linked(which, np.tensordot(y, maps, (-1, -1)), self.cusps.assayed) / units
        return y

    def z(self, x: Floats) -> Floats:
        """The nearest point of this region to `x`."""
        z, (cells, which, maps, units) = x.copy(), self.cusps.ridge_cells
        distance = np.clip(x[self.at] / self._factor - self._knot, NEAREST * self.span, None)
        z[self.at] = self.of_distance(np.minimum(distance, self.gap))
        if ridge := self.cusps.ridge:
            reads = maps @ x
            reads[:, 0] *= units
            z[cells] = ridge.straightened(which, reads, self.cusps.assayed)
        return z

    def derivatives(self, z: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The Jacobian of x, and the Hessian of ``gradient @ x``."""
        jacobian, hessian = self._ridge_derivatives(z, gradient)
        distance, slope = self.distance(z), np.ones(len(z))
        growth = _RATE * distance * np.exp(-_RATE * z[self.at]) / self._turn  # of the log distance
        slope[self.at] = self._factor * distance * growth
        hessian = hessian * slope * slope[:, None]
        jacobian *= slope
        hessian[self.at, self.at] += (gradient @ jacobian)[self.at] * (2 * growth - _RATE)
        return jacobian, hessian

    def _ridge_derivatives(self, z: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The same for the second stage of the map, which starts with the limits already in x."""
        jacobian, (cells, which, maps, units) = np.eye(len(z)), self.cusps.ridge_cells
        if not (ridge := self.cusps.ridge):
            return jacobian, np.zeros_like(jacobian)
        reads = maps @ self._with_limits(z)
        sizes = np.where([True, False, False], 1.0, np.maximum(reads[:, 2:] - reads[:, 1:2], self.span))
        first = (
            complex_step.derivative(
                lambda moved: ridge.linked(which, moved, self.cusps.assayed), reads + _NUDGES * sizes, _AXES
            )
            / units
        )
        second = (first[:, :3] - first[:, 3:]) / (2 * _NUDGE * sizes.T) * gradient[cells]
        jacobian[cells] = np.einsum("ac,cap->cp", first.sum(axis=1) / len(_NUDGES), maps)
        hessian = maps.reshape(-1, len(z)).T @ (second.T @ maps).reshape(-1, len(z))
        return jacobian, (hessian + hessian.T) / 2


class InRegion:
    """An objective in a region's coordinates. Its points carry the plain ones as their modes."""

    def __init__(self, objective: Objective, region: Region) -> None:
        self.plain, self.region, self.problem = objective, region, region.problem
        self.exact, self.resolution = objective.exact, objective.resolution

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        z, mapped = x, self.region.x(x)
        if not np.isfinite(mapped).all():
            return Point.rejected(z)
        plain = self.plain(mapped, near.modes if near else None, lean)
        jacobian, hessian = self.region.derivatives(z, plain.gradient)
        information = jacobian.T @ plain.information @ jacobian - hessian
        if not np.isfinite(plain.value + information.sum()):
            return Point.rejected(z)
        return Point(z, plain.value, plain.gradient @ jacobian, information, plain)

    def adjoining(self, point: Point, among: Flags) -> Iterator[tuple["InRegion", Floats]]:
        """The same point in each neighbouring region whose knot one of these limits touches."""
        region = self.region
        distance, near = region.distance(point.x), TOUCHING * region.span
        steps = 1 * ((region.gap - distance < near) & ~region.outer) - (distance < near)
        for k in np.flatnonzero(steps * among).tolist():
            if other := region.neighbour(k, int(steps[k])):
                yield InRegion(self.plain, other), other.z(point.modes.x)
