"""Coordinates in which the likelihood of a curve with limits is smooth, and its ridges are straight.

A *region* keeps each limit within one stretch between knots, by bounds. Near a limit the curve is a power of
the distance to it, so the limit's coordinate z is the log of its distance from the knot inside it. Past the
last knot z turns into the reciprocal of that distance, so that a limit which runs off to infinity reaches a
bound as well. Parameters that would run off with it take the coordinates of the curve's `RidgeCoordinates`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cusps import Cusps
from tlsmixed.numerics.complex_step import STEP
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.jit import compiled

#: The least and the greatest distance of a limit from its knot, in assayed ranges.
NEAREST, FARTHEST = 1e-13, 1e3
#: Within this share of the assayed range, a limit counts as resting on a knot.
TOUCHING = 1e-3
_RATE = 2.0  # of the log distance in z
#: A limit carries a quantity off if it moves it this much for each e-fold, beside all the other coordinates.
_CARRIES = 0.2
#: A ridge reads three values. Its derivatives in each are taken a `_NUDGE` to either side of each.
_NUDGE = 1e-6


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

    def _with_limits(self, z: Numeric, distance: Numeric) -> Numeric:
        y, outward = z.copy(), self._knot + distance
        y[..., self.at] = self._factor * (outward - np.maximum(outward.real - self._end, 0))  # by rounding
        return y

    def x(self, z: Numeric) -> Numeric:
        """The likelihood's coordinates. `z` may have leading axes, and may be complex."""
        y, (cells, which, maps, units) = self._with_limits(z, self.distance(z)), self.cusps.ridge_cells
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

    def with_derivatives(self, z: Floats) -> tuple[Floats, Callable[[Floats], tuple[Floats, Floats]]]:
        """x, and a function from a gradient in x to the Jacobian of x and the Hessian of ``gradient @ x``."""
        distance, (cells, which, maps, units) = self.distance(z), self.cusps.ridge_cells
        x = self._with_limits(z, distance)
        probes, sizes = _ridge_probes(x, maps, self.span)
        ridge = self.cusps.ridge
        values = (
            ridge.linked(which, probes, self.cusps.assayed) / units if ridge else np.empty((1, 0), complex)
        )
        x[cells] = values[-1].real
        limits = z, distance, self.at, self._factor, self._turn
        return x, partial(_chain_rule, *limits, cells, maps, values, sizes)


@compiled
def _ridge_probes(y: Floats, maps: Floats, span: float) -> tuple[Numeric, Floats]:
    """What a ridge reads: with a complex step in each value, beside each value; and last, as it is.

    The second result is the size of the nudge to either side of each cell's values.
    """
    probes, sizes = np.empty((19, len(maps), 3), np.complex128), np.empty((len(maps), 3))
    for c in range(len(maps)):
        for a in range(3):
            read = 0.0
            for p in range(len(y)):
                read += maps[c, a, p] * y[p]
            for k in range(19):
                probes[k, c, a] = read
        width = max(probes[0, c, 2].real - probes[0, c, 1].real, span)
        for a in range(3):
            sizes[c, a] = _NUDGE * (width if a else 1.0)
        for k in range(18):
            probes[k, c, k % 3] += sizes[c, k % 3] * (1 if k % 6 < 3 else -1)
            probes[k, c, k // 6] += 1j * STEP
    return probes, sizes


@compiled
def _chain_rule(
    z: Floats,
    distance: Floats,
    at: Integers,
    factor: Floats,
    turn: Floats,
    cells: Integers,
    maps: Floats,
    values: Numeric,
    sizes: Floats,
    gradient: Floats,
) -> tuple[Floats, Floats]:
    """Through the limits, and then through the ridge, from its `values` at the `_ridge_probes`."""
    size = len(z)
    jacobian, hessian = np.zeros((size, size)), np.zeros((size, size))
    slope, bend = np.ones(size), np.zeros(size)
    for k, j in enumerate(at):
        growth = _RATE * distance[k] * np.exp(-_RATE * z[j]) / turn[k]  # of the log distance
        slope[j], bend[j] = factor[k] * distance[k] * growth, 2 * growth - _RATE
    for p in range(size):
        jacobian[p, p] = slope[p]
    for c, j in enumerate(cells):
        jacobian[j, j] = 0.0
        for a in range(3):
            for b in range(3):
                ahead, behind = values[6 * a + b, c].imag / STEP, values[6 * a + b + 3, c].imag / STEP
                second = (ahead - behind) / (2 * sizes[c, b]) * gradient[j]
                for p in range(size):
                    read = maps[c, a, p] * slope[p]
                    if read != 0:
                        jacobian[j, p] += read * (ahead + behind) / 6
                        for q in range(size):
                            half = second * read * maps[c, b, q] * slope[q] / 2
                            hessian[p, q] += half
                            hessian[q, p] += half
    for j in at:
        for p in range(size):
            hessian[j, j] += gradient[p] * jacobian[p, j] * bend[j]
    return jacobian, hessian


class InRegion:
    """An objective in a region's coordinates. Its points carry the plain ones as their modes."""

    def __init__(self, objective: Objective, region: Region) -> None:
        self.plain, self.region, self.problem = objective, region, region.problem
        self.exact, self.resolution = objective.exact, objective.resolution

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        z, (mapped, derivatives) = x, self.region.with_derivatives(x)
        if not np.isfinite(mapped).all():
            return Point.rejected(z)
        plain = self.plain(mapped, near.modes if near else None, lean)
        jacobian, hessian = derivatives(plain.gradient)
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
