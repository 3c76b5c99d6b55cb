"""A series in which each effect depends on the past only through the one before it.

With r the correlation across a gap, ``u[i] = r u[i - 1] + sqrt(1 - r^2) e[i]``. The precision is then
tridiagonal, and everything costs time and memory in step with the points.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelPrecision, SparsePrecision
from tlsmixed.covariance.correlated_points import Kriging, PointCorrelation, Points
from tlsmixed.numerics.recursion import Recursion

#: The least variance of a step, which keeps the precision finite as the correlation reaches 1.
LEAST_STEP = 1e-10


class Gaps(NamedTuple):
    """The `distinct` gaps; each point's among them, or -1 if it begins a series; and the `later` points."""

    distinct: Floats
    which: Integers
    later: Integers

    @classmethod
    def of(cls, points: Points) -> "Gaps":
        later = 1 + np.flatnonzero(np.diff(points.series) == 0)
        gaps = np.diff(points.coordinates[:, 0])[later - 1]
        distinct, which = np.unique(gaps), np.full(len(points.series), -1)
        which[later] = np.searchsorted(distinct, gaps)
        return cls(distinct, which, later)

    @property
    def typical(self) -> float:
        return float(np.median(self.distinct[self.which[self.later]]))


@dataclass(frozen=True, eq=False)
class Tridiagonal(LevelPrecision):
    """`before` joins each point to the one before it."""

    main: Floats
    before: Floats
    log_det: float
    later: Integers

    def times(self, u: Floats) -> Floats:
        product = u * self.main
        product[:, 1:] += self.before[1:] * u[:, :-1]
        product[:, :-1] += self.before[1:] * u[:, 1:]
        return product

    def entries(self) -> SparsePrecision:
        return SparsePrecision(self.main, self.later, self.later - 1, self.before[self.later])


@dataclass(frozen=True, eq=False)
class Markov(PointCorrelation):
    gaps: Gaps = field(kw_only=True)

    def part(self, levels: Integers) -> Self:
        if len(levels) == self.rank:
            return self
        points = self.points.take(levels)
        return replace(self, points=points, gaps=Gaps.of(points))

    @property
    def pairs(self) -> tuple[Integers, Integers]:
        return self.gaps.later, self.gaps.later - 1

    @cached_property
    def _steps(self) -> tuple[Floats, Floats, Floats]:
        """For each distinct gap, and last for a series' start: r, its derivative, and the step's variance."""
        r, slope = (np.append(each, 0.0) for each in self.correlations(self.gaps.distinct))
        return r, slope, 1 - (1 - LEAST_STEP) * r * r

    def _tridiagonal(self, own: Floats, passed_back: Floats, joining: Floats, logs: Floats) -> Tridiagonal:
        which = self.gaps.which
        main = own[which]
        main[:-1] += passed_back[which[1:]]
        return Tridiagonal(main, joining[which], logs[which].sum(), self.gaps.later)

    @cached_property
    def precision(self) -> Tridiagonal:
        r, _, v = self._steps
        return self._tridiagonal(1 / v, r * r / v, -r / v, -np.log(v))

    @cached_property
    def precision_slope(self) -> Tridiagonal:
        r, slope, v = self._steps
        fall = 2 * (1 - LEAST_STEP) * r * slope / v  # of log v
        return self._tridiagonal(fall / v, (2 * slope + r * fall) * r / v, -(slope + r * fall) / v, fall)

    def root(self) -> Recursion:
        (r, _, v), which, order = self._steps, self.gaps.which, np.arange(self.rank)
        return Recursion(order, np.where(which < 0, -1, order - 1)[:, None], r[which, None], v[which])

    def root_slopes(self) -> tuple[Floats, Floats]:
        (r, slope, v), which = self._steps, self.gaps.which
        return slope[which, None], ((LEAST_STEP - 1) * r * slope / np.sqrt(v))[which]

    def times(self, vector: Floats) -> Floats:
        return self.root().times(vector)

    @property
    def least_distance(self) -> float:
        return self.gaps.distinct[0]

    @property
    def neighbours(self) -> int:
        return 2

    def kriging(self, new: Points) -> Kriging:
        """Only the nearest known time on either side matters."""
        (series, known), times = self.points, new.coordinates[:, 0]
        after = np.searchsorted(series + 1j * known[:, 0], new.series + 1j * times)  # sorts by both
        sides = np.column_stack([after - 1, after])
        levels = sides.clip(0, len(series) - 1)
        is_near = (levels == sides) & (series[levels] == new.series[:, None])
        r = self.correlations(np.abs(known[levels, 0] - times[:, None]) * is_near)[0] * is_near
        left = 1 - (1 - LEAST_STEP) * r * r
        joint = left.sum(axis=1) - left.prod(axis=1)
        return Kriging(levels, r * left[:, ::-1] / joint[:, None], left.prod(axis=1) / joint)
