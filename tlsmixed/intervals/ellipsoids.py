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
_NUDGE = 1e-4  # of each part, in half-widths, for a forward difference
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

        There the surface's normal is the function's gradient, so each step turns the normal towards the
        gradient. The search also starts along each axis, since a plateau has no slope towards its edge.
        `at_points` gives the function of only some points.
        """
        arrays = (np.ascontiguousarray(each.T) for each in (self.centre, self.matrix, self.half_widths))
        surface, found = _Surface(function, *arrays), []
        start, count = surface.values(0.0), len(surface.widths)
        steepest = surface.uphill(0.0, start)
        inverses = np.where(surface.widths > 0, 1 / surface.widths, 0.0)
        ends = np.array([sign * surface.matrix * inverses[:, None] for sign in (1, -1)])
        on_axes = surface.values(ends).reshape(2 * count, -1)
        for side in sides:
            best, height = side * steepest, side * surface.values(side * steepest[1])
            best, height = np.where(height > side * start, best, 0.0), np.fmax(height, side * start)
            at = np.flatnonzero((side * on_axes > height).any(axis=0))
            heights = np.nan_to_num(side * on_axes[:, at], nan=-np.inf)
            end, axis = np.divmod(heights.argmax(axis=0), count)
            best[0][:, at] = (np.arange(count)[:, None] == axis) * (1 - 2 * end) * inverses[axis, at]
            best[1][:, at], height[at] = ends[end, axis, :, at].T, heights.max(axis=0)
            found.append(_climb(surface, side, best, height, side * start, at_points))
        return np.array(found).mT


class _Surface(NamedTuple):
    """Ellipsoids with the points along the last axis, where long runs make the arithmetic quick.

    A *place* on them is a normal, stacked on the shift to where the surface has that normal.
    """

    function: OfParts
    centre: Floats
    matrix: Floats
    widths: Floats

    def values(self, shifts: Floats | float) -> Floats:
        return self.function((self.centre + shifts).mT)

    def uphill(self, shift: Floats | float, value: Floats) -> Floats:
        """The place whose normal is the gradient at a shift, where the function has this `value`."""
        parts, nudges = self.centre + shift, _NUDGE * self.widths
        nudged = np.repeat(parts[None], len(parts), axis=0)
        np.einsum("aan->an", nudged)[:] += nudges
        rises = self.function(nudged.mT) - value
        normal = np.where(nudges > 0, rises / np.abs(rises).max(axis=0) / nudges, 0.0)
        return _unit(np.array([normal, np.einsum("abn,bn->an", self.matrix, normal)]))


def _unit(place: Floats) -> Floats:
    """A multiple that is on the surface, or else zero."""
    factor = 1 / np.sqrt(np.einsum("an,an->n", *place))
    place *= factor
    place[..., ~((factor > 0) & (factor < np.inf))] = 0
    return place


def _climb(
    surface: _Surface,
    side: int,
    best: Floats,
    height: Floats,
    start: Floats,
    at_points: Callable[[Integers], OfParts] | None,
) -> Floats:
    """The shifts to the extremes, from the `best` places so far. Heights are values times the `side`."""
    found, at, share = np.empty_like(best[1]), np.arange(len(height)), np.ones(len(height))
    for _ in range(_MOST_STEPS):
        target = side * surface.uphill(best[1], side * height)
        angle = np.einsum("an,an->n", *(turn := target - best))
        trial = _unit(best + share * turn)
        value = side * surface.values(trial[1])
        gain = np.fmax(value - height, 0.0)
        best, height = np.where(gain > 0, trial, best), np.where(gain > 0, value, height)
        going = np.flatnonzero((share**2 * angle > _SMALLEST_TURN) & target[1].any(axis=0))
        if not len(going):
            break
        share[gain <= _SUFFICIENT_GAIN * share * angle * (height - start)] /= 2
        if at_points and len(at) > max(_MANY_POINTS, 1.4 * len(going)):
            found[:, at] = best[1]
            at = at[going]
            best, height, start, share, *arrays = (
                each.take(going, axis=-1) for each in (best, height, start, share, *surface[1:])
            )
            surface = _Surface(at_points(at), *arrays)
    found[:, at] = best[1]
    return found
