"""The base of terms that give each time or place an effect, and correlate those by their distance."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.correlated_points import PointCorrelation, Points
from tlsmixed.covariance.declarations import Coordinate, CovarianceParameter, Option, TermEffects
from tlsmixed.covariance.structure import LEAST_SD, CovarianceStructure, zero_variances
from tlsmixed.errors import BoundaryWarning, Diagnostic
from tlsmixed.numerics.functions import Numeric

RANGE = CovarianceParameter("range", "other")
#: How far from the correlation's origin the sampler may start.
_REACH = 4.0
#: The shortest range, in least distances; and the longest, in extents of a series. That of a series alone
#: trades off against its variance without end, since the intercept takes up what they have in common.
_SHORTEST, _LONGEST, _LONGEST_ALONE = 0.1, 1e4, 1e2


class ByDistance(CovarianceStructure):
    """Theta is the effects' variance and the correlation's coordinate.

    A subclass names its `parameter`, and writes `correlation`.
    """

    options: ClassVar[Mapping[str, Option]] = {"residual": Option("True|False", "True or False", False)}
    is_entrywise = True
    n_between = 1
    #: The parameter of the correlation, under its bare name.
    parameter: ClassVar[CovarianceParameter]
    #: What stands before the bar, in words; and the most columns that it may be.
    axes_example: ClassVar[str] = "time"
    most_axes: ClassVar[int] = 1
    #: Whether the coordinates must be whole numbers.
    is_discrete: ClassVar[bool] = False
    #: The coordinates from which other maxima are sought.
    other_coordinates: ClassVar[tuple[float, ...]] = (-1.5, 1.5, 3.0)

    between: PointCorrelation

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        self._scale([0], effects.units)
        label = effects.names[0] + f"|{effects.within}" * bool(effects.within)
        self.sd_names, self.entries = [f"sd({label})"], ((0, 0),)
        self.parameters = [CovarianceParameter(self.sd_names[0], "sd"), self.named(label)]
        self._is_log = self.parameter.link[0] == "log"
        values = np.array([self.held.get(each.name, np.nan) for each in self.parameters])
        variance, coordinate = (None if np.isnan(each) else each for each in self.theta_of(values))
        if coordinate is not None and np.isinf(coordinate):
            raise ValueError(f"{self.parameters[1].name!r} cannot be held on its limit, {values[1]:g}.")
        lower, upper = np.subtract(self.bounds(), self.between.origin)
        self.coordinates = [
            Coordinate(2, 0, 1.0, 0.0, held=variance),
            Coordinate(0, -1, 0.0, lower, upper, coordinate),
        ]

    @classmethod
    @abstractmethod
    def correlation(cls, points: Points, options: Mapping[str, Any]) -> PointCorrelation:
        """The correlation of these points, at an origin from which a search can start."""

    def bounds(self) -> tuple[float, float]:
        """The parameter's limits on its link scale, where effects are as good as independent or constant."""
        series, coordinates = self.between.points
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        spans = np.maximum.reduceat(coordinates, starts) - np.minimum.reduceat(coordinates, starts)
        longest = spans.max() * (_LONGEST if len(starts) > 1 else _LONGEST_ALONE)
        return np.log(_SHORTEST * self.between.least_distance), np.log(longest)

    @classmethod
    def named(cls, label: str) -> CovarianceParameter:
        return cls.parameter._replace(name=f"{cls.parameter.name}({label})")

    def between_at(self, theta: Floats) -> PointCorrelation:
        return self.between.at(theta[1])

    def factor(self, theta: Numeric) -> Numeric:
        return np.sqrt(theta[..., :1, None])

    def inner_matrix(self, theta: Numeric) -> Numeric:
        return theta[..., :1, None]

    def nearest(self, inner_matrix: Floats) -> Floats:
        return np.array([inner_matrix[0, 0], 0.0])

    def other_starts(self, theta: Floats, variance: float) -> Iterator[Floats]:
        """Shorter and longer memories. Where the variance is zero, nothing else moves the correlation."""
        return (np.array([max(theta[0], variance / 2), each]) for each in self.other_coordinates)

    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        inverse_link = np.exp if self._is_log else np.tanh
        values = [theta[..., 0] * self.units[0] ** 2, inverse_link(self.between.origin + theta[..., 1])]
        return [values[j] for j in which]

    @np.errstate(all="ignore")
    def theta_of(self, values: Floats) -> Floats:
        variance = (values[0] / self.units[0]) ** 2 if values[0] >= 0 else np.nan
        return np.array([variance, (np.log if self._is_log else np.arctanh)(values[1]) - self.between.origin])

    def boundary(self, theta: Floats, resting: Flags) -> Iterator[Diagnostic]:
        if resting[0]:
            yield zero_variances(self.sd_names)
            return
        lowest = "are as good as independent" if self._is_log else "alternate in sign"
        highest = "are as good as perfectly correlated within a series or field"
        name, meaning = self.parameters[1].name, lowest if theta[1] < 0 else highest
        message = f"`{name}` rests on its limit: the effects {meaning}."
        action = "The fit is valid, but this parameter has no standard error. Use its profile interval."
        yield Diagnostic("parameter_on_boundary", message, action, BoundaryWarning)

    def admits(self, other: CovarianceStructure) -> bool:
        return super().admits(other) and self.effects.options == other.effects.options

    def root(self, y: Numeric) -> Numeric:
        return np.exp(y[..., :1, None])

    def from_unbounded(self, y: Floats) -> Floats:
        variance = (np.exp(y[..., 0]) / self.units[0]) ** 2
        return np.stack([variance, y[..., 1] - self.between.origin], axis=-1)

    def to_unbounded(self, theta: Floats) -> Floats:
        sd = max(np.sqrt(theta[0]), LEAST_SD) * self.units[0]
        return np.array([np.log(sd), self.between.origin + np.clip(theta[1], -_REACH, _REACH)])
