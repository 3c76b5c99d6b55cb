"""Levels that are points in time or space, whose correlation falls with their distance."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance, LevelPrecision
from tlsmixed.numerics.recursion import Recursion

_REMEMBERED = 2


class Points(NamedTuple):
    """Each point's series or field, and its coordinates, one row a point. Different series are independent.

    A term's own points are distinct, and sorted by series and then by their coordinates.
    """

    series: Integers
    coordinates: Floats

    def take(self, chosen: slice | Integers) -> "Points":
        return Points(self.series[chosen], self.coordinates[chosen])


class Kriging(NamedTuple):
    """The effects at new points, given those at the known ones.

    A row's mean is its `weights` times the effects of its `levels`. The share `variance` is left open.
    """

    levels: Integers
    weights: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class PointCorrelation(LevelCovariance):
    """The correlation of some points, at one value of its parameter.

    Attributes
    ----------
    kernel
        From the parameter on its link scale and some distances: the correlations, and their derivatives.
    origin, coordinate
        Their sum is that parameter. The origin suits the points' spacing, so the coordinate has no unit.
    """

    points: Points
    kernel: Callable[[float, Floats], tuple[Floats, Floats]]
    origin: float
    coordinate: float = 0.0
    _latest: list[Self] = field(default_factory=list, init=False, repr=False)

    def at(self, coordinate: float) -> Self:
        """The correlation at another value. The latest are kept, since one step asks for them many times."""
        for each in tuple(self._latest):
            if each.coordinate == coordinate:
                return each
        moved = replace(self, coordinate=float(coordinate))
        self._latest[:] = [moved, *self._latest][:_REMEMBERED]
        return moved

    def correlations(self, distances: Floats) -> tuple[Floats, Floats]:
        return self.kernel(self.origin + self.coordinate, distances)

    def diagonal(self) -> Floats:
        return np.ones(self.rank)

    @property
    def mean_variance(self) -> float:
        return 1.0

    @property
    def rank(self) -> int:
        return len(self.points.series)

    @property
    def clusters(self) -> Integers:
        return self.points.series

    def dense(self) -> Floats:
        series, coordinates = self.points
        distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=-1)
        return self.correlations(distances)[0] * (series[:, None] == series)

    @property
    @abstractmethod
    def pairs(self) -> tuple[Integers, Integers]:
        """The rows and columns of the precision's entries below its diagonal, whatever the parameter."""

    @property
    @abstractmethod
    def precision_slope(self) -> LevelPrecision:
        """The derivative of `precision` in the coordinate, entry by entry, with that of its `log_det`."""

    @abstractmethod
    def root(self) -> Recursion:
        """Each effect, given those before it."""

    @abstractmethod
    def root_slopes(self) -> tuple[Floats, Floats]:
        """The derivatives in the coordinate of that recursion's weights, and of its variances' roots."""

    @property
    @abstractmethod
    def least_distance(self) -> float:
        """That of the two nearest points of one series."""

    @property
    @abstractmethod
    def neighbours(self) -> int:
        """The most points on which the effect at another one depends."""

    @abstractmethod
    def kriging(self, new: Points) -> Kriging:
        """What the effects at these points say of those at `new` ones, which lie in known series."""
