"""The covariance K between the levels of a term.

The effects of all levels have the covariance ``Sigma (x) K``, where Sigma is the term's structure within a
level. Independent levels have no such object, and go by None. Nothing here needs K itself as an array, so a
pedigree, a tree or a time series can keep only its sparse precision.

K is constant, unless it is a `correlated_points.PointCorrelation`. That has one parameter, which is the last
coordinate of its term's structure. The engine then evaluates the precision at each point.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers


class SparsePrecision(NamedTuple):
    """The diagonal of the inverse of K, and its entries below that are not zero."""

    diagonal: Floats
    rows: Integers
    columns: Integers
    values: Floats


class LevelCovariance(ABC):
    @abstractmethod
    def diagonal(self) -> Floats:
        """Each level's variance."""

    @property
    def mean_variance(self) -> float:
        """The variance of a typical level, such as a new one."""
        return float(np.mean(self.diagonal()))

    @property
    @abstractmethod
    def rank(self) -> int:
        """How many levels have effects that the others' do not fix."""

    @property
    def clusters(self) -> Integers | None:
        """Each level's set, if the levels are known to fall into independent sets."""
        return None

    def part(self, levels: Integers) -> Self:
        """The covariance of some levels, in rising order. Without `clusters` they must be all."""
        return self

    @abstractmethod
    def times(self, vector: Floats) -> Floats:
        """K times a vector."""

    @abstractmethod
    def root(self) -> Any:
        """A square R with ``R R' = K``, for drawing effects. It need only support ``R @ noise``."""

    @abstractmethod
    def dense(self) -> Floats:
        """K as an array, which only small problems can afford."""

    @property
    @abstractmethod
    def precision(self) -> "LevelPrecision":
        """What the likelihood needs of the inverse of K."""


class LevelPrecision(ABC):
    """The inverse of K. If K is singular, it is that of the levels that fix the others."""

    log_det: float

    @abstractmethod
    def times(self, u: Floats) -> Floats:
        """Its product with each row."""

    @abstractmethod
    def entries(self) -> SparsePrecision | None:
        """None for a `known.DensePrecision` that the Cholesky factorisation must add as a whole."""


def independent_levels(between: LevelCovariance | None, count: int) -> int:
    """How many of `count` levels have effects that the others' do not fix."""
    return count if between is None else between.rank
