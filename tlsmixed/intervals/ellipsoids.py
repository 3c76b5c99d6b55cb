"""The least and the greatest value of a function over a confidence ellipsoid, at each of many points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.functions import Numeric

#: From parts with the shape (..., points, parts) to values with the shape (..., points).
OfParts = Callable[[Numeric], Numeric]

_MOST_STEPS = 25
_SMALLEST_TURN = 1e-6  # squared, in radians on the unit sphere: a step below it is the last
_SUFFICIENT_GAIN = 0.01  # the share of its expected gain below which a step is halved
_NUDGE = 1e-4  # on the unit sphere's scale, for a forward difference
_DEPENDENT = 1e-14  # the share of a part's variance below which the earlier parts are taken to fix it
_MANY_POINTS = 500  # from which it pays to go on without those that are finished


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """At each point, the parts ``centre + shift`` with ``shift' matrix^-1 shift <= 1``.

    A matrix may be singular, as where a part is held.
    """

    centre: Floats
    matrix: Floats

    @property
    def half_widths(self) -> Floats:
        """How far each part can move."""
        return np.sqrt(np.maximum(np.einsum("naa->na", self.matrix), 0))

    def scaled(self, factors: Floats) -> Self:
        """The same, with each part's half-width multiplied by its factor."""
        return replace(self, matrix=self.matrix * factors[:, :, None] * factors[:, None, :])

    @np.errstate(all="ignore")
    def with_half_widths(self, half_widths: Floats) -> Self:
        """The same correlations with other half-widths. A part that had no width is uncorrelated."""
        correlation = np.nan_to_num(self.scaled(1 / self.half_widths).matrix, posinf=0, neginf=0)
        np.einsum("naa->na", correlation)[:] = 1
        return replace(self, matrix=correlation).scaled(half_widths)

    def limits(self, function: OfParts, sides: Sequence[int] = (-1, 1)) -> Floats:
        """The least (side -1) and the greatest (1) value of a function of the parts."""
        return np.array([function(self.centre + shift) for shift in self.extreme_shifts(function, sides)])

    @np.errstate(all="ignore")
    def along(self, part: int) -> Floats:
        """The shift from the centre at which one part is greatest."""
        column = self.matrix[:, :, part]
        return np.where(column[:, [part]] > 0, column / np.sqrt(column[:, [part]]), 0.0)

    @np.errstate(all="ignore")
    def extreme_shifts(
        self,
        function: OfParts,
        sides: Sequence[int] = (-1, 1),
        at_points: Callable[[Integers], OfParts] | None = None,
    ) -> Floats:
        """The shifts from the centre at which a function has its `limits`.

        Each ellipsoid is the image of a unit sphere. There an extreme points along the function's gradient,
        so each step turns towards that. The search also starts where each part is extreme, since a plateau
        has no slope towards its edge. `at_points` gives the function of only some points.
        """
        spheres, found = _Spheres(function, np.ascontiguousarray(self.centre.T), _roots(self.matrix.T)), []
        start = function(self.centre)
        steepest = spheres.uphill(spheres.centre, start)
        ends = np.array([_unit(sign * row) for sign in (1, -1) for row in spheres.roots])
        on_axes = function(spheres.parts(ends).mT)
        for side in sides:
            height = side * function(spheres.parts(side * steepest).T)
            best, height = (
                np.where(height > side * start, side * steepest, 0.0),
                np.fmax(height, side * start),
            )
            at = np.flatnonzero((side * on_axes > height).any(axis=0))
            heights = np.nan_to_num(side * on_axes[:, at], nan=-np.inf)
            best[:, at], height[at] = ends[heights.argmax(axis=0), :, at].T, heights.max(axis=0)
            found.append(spheres.shifts(_climb(spheres, side, best, height, side * start, at_points)))
        return np.array(found).mT


def _roots(matrices: Floats) -> Floats:
    """The lower roots of matrices that may be singular. The points are on the last axis."""
    rest, roots = matrices.copy(), np.zeros(matrices.shape)
    for k in range(len(rest)):
        is_free = rest[k, k] > _DEPENDENT * matrices[k, k]
        roots[k:, k] = np.where(is_free, rest[k:, k] / np.sqrt(rest[k, k]), 0.0)
        rest[k + 1 :, k + 1 :] -= roots[k + 1 :, None, k] * roots[k + 1 :, k]
    return roots


class _Spheres(NamedTuple):
    """Ellipsoids as ``centre + root w``, for a *direction* w of unit length.

    The points are on the last axis, where long runs make the arithmetic quick.
    """

    function: OfParts
    centre: Floats
    roots: Floats

    def shifts(self, directions: Floats) -> Floats:
        return np.einsum("abn,...bn->...an", self.roots, directions)

    def parts(self, directions: Floats) -> Floats:
        return self.centre + self.shifts(directions)

    def uphill(self, parts: Floats, value: Floats) -> Floats:
        """The direction of the gradient at these parts, where the function has this `value`.

        Differences in single parts would not do: if the parts are nearly collinear, their errors dominate.
        """
        rises = self.function((parts + _NUDGE * self.roots.swapaxes(0, 1)).mT) - value
        return _unit(rises / np.abs(rises).max(axis=0))


def _unit(vectors: Floats) -> Floats:
    """A multiple of unit length, or else zero."""
    factor = 1 / np.sqrt(np.einsum("an,an->n", vectors, vectors))
    return np.where((factor > 0) & (factor < np.inf), vectors * factor, 0.0)


def _climb(
    spheres: _Spheres,
    side: int,
    best: Floats,
    height: Floats,
    start: Floats,
    at_points: Callable[[Integers], OfParts] | None,
) -> Floats:
    """The directions of the extremes, from the `best` so far. Heights are values times the `side`."""
    found, at, share = np.empty_like(best), np.arange(len(height)), np.ones(len(height))
    for _ in range(_MOST_STEPS):
        target = side * spheres.uphill(spheres.parts(best), side * height)
        angle = np.einsum("an,an->n", turn := target - best, turn)
        trial = _unit(best + share * turn)
        value = side * spheres.function(spheres.parts(trial).T)
        gain = np.fmax(value - height, 0.0)
        best, height = np.where(gain > 0, trial, best), np.where(gain > 0, value, height)
        going = np.flatnonzero((share**2 * angle > _SMALLEST_TURN) & target.any(axis=0))
        if not len(going):
            break
        share[gain <= _SUFFICIENT_GAIN * share * angle * (height - start)] /= 2
        if at_points and len(at) > max(_MANY_POINTS, 1.4 * len(going)):
            found[:, at] = best
            at = at[going]
            best, height, start, share, *arrays = (
                each.take(going, axis=-1) for each in (best, height, start, share, *spheres[1:])
            )
            spheres = _Spheres(at_points(at), *arrays)
    found[:, at] = best
    return found
