"""``matern(x, y | g, nu=0.5)``: a field in space, with the Matern correlation in ``sqrt(2 nu) d / range``.

Its precision is dense within each field, so time grows with the cube of a field's places.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelPrecision, SparsePrecision
from tlsmixed.covariance.by_distance import RANGE, ByDistance
from tlsmixed.covariance.correlated_points import Kriging, PointCorrelation, Points
from tlsmixed.covariance.declarations import Option
from tlsmixed.errors import DataError
from tlsmixed.limits import MAX_PLACES
from tlsmixed.numerics import dense
from tlsmixed.numerics.recursion import Recursion

#: By nu, the polynomial in s that multiplies exp(-s), highest power first.
_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}
#: The variance added at each place, without which a smooth field's matrix is singular to rounding. Random
#: effects need more, since their gradient passes through the precision twice.
_JITTER, _RESIDUAL_JITTER = 1e-6, 1e-9
#: Correlations below this are zero, since their products would be denormal numbers, which are very slow.
_FAINT = 1e-30


def _matern(nu: float, log_range: float, distances: Floats) -> tuple[Floats, Floats]:
    if np.isinf(nu):
        square = (distances * np.exp(-log_range)) ** 2
        correlation = np.exp(-square / 2) * (square < -2 * np.log(_FAINT))
        return correlation, square * correlation
    s, polynomial = distances * (np.sqrt(2 * nu) * np.exp(-log_range)), np.array(_POLYNOMIALS[nu])
    decay, slope = np.exp(-s) * (s < -np.log(_FAINT)), np.polysub(polynomial, np.polyder(polynomial))
    return np.polyval(polynomial, s) * decay, s * np.polyval(slope, s) * decay


def _distances(first: Floats, second: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return cdist(first, second)


def _read_nu(text: str) -> float:
    return np.inf if "inf" in text else float(text)


@dataclass(frozen=True, eq=False)
class Fields:
    """The runs of points that make up each field, and what follows from their positions alone."""

    points: Points

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum(np.unique(self.points.series, return_counts=True)[1]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def distances(self) -> list[Floats]:
        return [_distances(self.points.coordinates[at], self.points.coordinates[at]) for at in self.spans]

    @cached_property
    def below(self) -> list[Any]:
        """For each field, a mask of the entries below the diagonal."""
        return [np.tri(len(each), k=-1, dtype=bool) for each in self.distances]

    @cached_property
    def pairs(self) -> tuple[Integers, Integers]:
        masks = zip(self.spans, self.below, strict=True)
        rows, columns = np.hstack([at.start + np.array(mask.nonzero()) for at, mask in masks])
        return rows, columns

    @cached_property
    def parents(self) -> Integers:
        """For each point, those before it in its field, and then -1."""
        numbers = [np.arange(at.start + 1, at.stop + 1) for at in self.spans]
        return self.stacked(numbers).astype(np.intp) - 1

    def stacked(self, matrices: list[Any]) -> Floats:
        """The entries below the diagonal of each field's matrix, with a row for each point."""
        out = np.zeros((len(self.points.series), max(map(len, matrices))))
        for at, matrix, below in zip(self.spans, matrices, self.below, strict=True):
            out[at, : len(matrix)] = matrix * below
        return out


@dataclass(frozen=True, eq=False)
class FieldMatrices(LevelPrecision):
    """A dense matrix for each field."""

    fields: Fields
    matrices: list[Floats]
    log_det: float = 0.0

    def times(self, u: Floats) -> Floats:
        return np.hstack([u[:, at] @ each for at, each in zip(self.fields.spans, self.matrices, strict=True)])

    def entries(self) -> SparsePrecision:
        below = [each[mask] for each, mask in zip(self.matrices, self.fields.below, strict=True)]
        diagonal = np.concatenate([each.diagonal() for each in self.matrices])
        return SparsePrecision(diagonal, *self.fields.pairs, np.concatenate(below))


class _Factored(NamedTuple):
    """One field's lower Cholesky factor, and the derivative of its matrix."""

    root: Floats
    slope: Floats


@dataclass(frozen=True, eq=False)
class FieldCorrelation(PointCorrelation):
    fields: Fields = field(kw_only=True)
    jitter: float = field(kw_only=True)

    def part(self, levels: Integers) -> Self:
        if len(levels) == self.rank:
            return self
        points = self.points.take(levels)
        return replace(self, points=points, fields=Fields(points))

    @property
    def pairs(self) -> tuple[Integers, Integers]:
        return self.fields.pairs

    def dense(self) -> Floats:
        return super().dense() + self.jitter * np.eye(self.rank)

    @cached_property
    def factored(self) -> list[_Factored]:
        found = []
        for matrix, slope in map(self.correlations, self.fields.distances):
            np.fill_diagonal(matrix, 1 + self.jitter)
            root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            found.append(_Factored(root * np.nan if failed else root, slope))
        return found

    def _inverses(self) -> Iterator[Floats]:
        for root, _ in self.factored:
            dense.invert(inverse := root.copy(order="F"))
            dense.mirror(inverse)
            yield inverse.T

    @cached_property
    def precision(self) -> FieldMatrices:
        log_det = -2 * sum(np.log(root.diagonal()).sum() for root, _ in self.factored)
        return FieldMatrices(self.fields, list(self._inverses()), log_det)

    @cached_property
    def precision_slope(self) -> FieldMatrices:
        pairs = zip(self.precision.matrices, self.factored, strict=True)
        halves = [(each @ slope, each) for each, (_, slope) in pairs]
        slopes = [half @ each for half, each in halves]
        log_det = -sum(half.trace() for half, _ in halves)
        return FieldMatrices(self.fields, [(each + each.T) / -2 for each in slopes], log_det)

    @cached_property
    def _whiteners(self) -> list[Floats]:
        return [lapack.dtrtri(root, lower=True)[0] for root, _ in self.factored]

    def root(self) -> Recursion:
        """With the factor L and its diagonal s, the weights are those of ``I - s L^-1``."""
        scales = [root.diagonal() for root, _ in self.factored]
        weights = self.fields.stacked(
            [-s[:, None] * each for s, each in zip(scales, self._whiteners, strict=True)]
        )
        return Recursion(np.arange(self.rank), self.fields.parents, weights, np.concatenate(scales) ** 2)

    def root_slopes(self) -> tuple[Floats, Floats]:
        """dL is L F, where F is the lower triangle of ``L^-1 dK L^-T`` with half its diagonal."""
        in_weights, in_scales = [], []
        for (root, slope), whitener, below in zip(
            self.factored, self._whiteners, self.fields.below, strict=True
        ):
            whitened = blas.dtrmm(1.0, whitener, blas.dtrmm(1.0, whitener, slope.T, lower=True).T, lower=True)
            in_weights.append(root.diagonal()[:, None] * blas.dtrmm(1.0, whitener, whitened * below, 1, True))
            in_scales.append(root.diagonal() * whitened.diagonal() / 2)
        return self.fields.stacked(in_weights), np.concatenate(in_scales)

    def times(self, vector: Floats) -> Floats:
        pairs = zip(self.fields.spans, self.factored, strict=True)
        return np.concatenate([root @ (vector[at] @ root) for at, (root, _) in pairs])

    @property
    def least_distance(self) -> float:
        return min(each.min(where=each > 0, initial=np.inf) for each in self.fields.distances)

    @property
    def neighbours(self) -> int:
        return max(map(len, self.fields.distances))

    def kriging(self, new: Points) -> Kriging:
        """Every place in the field matters. Smaller fields are padded with weights of zero."""
        shape = (len(new.series), self.neighbours)
        levels, weights, variance = np.zeros(shape, np.intp), np.zeros(shape), np.ones(shape[0])
        for series in np.unique(new.series).tolist():
            rows, at = new.series == series, self.fields.spans[series]
            near = self.correlations(_distances(new.coordinates[rows], self.points.coordinates[at]))[0]
            solved = lapack.dpotrs(self.factored[series].root, near.T, lower=True)[0].T
            levels[rows, : near.shape[1]], weights[rows, : near.shape[1]] = np.r_[at], solved
            variance[rows] = np.maximum(1 - (solved * near).sum(axis=1), 0)
        return Kriging(levels, weights, variance)


class Matern(ByDistance):
    options: ClassVar[Mapping[str, Option]] = {
        "nu": Option(
            r"[12]\.5|0?\.5|((np|numpy|math)\.)?inf|float\(.inf.\)", "0.5, 1.5, 2.5 or np.inf", 0.5, _read_nu
        ),
        **ByDistance.options,
    }
    parameter = RANGE
    axes_example = "x, y"
    most_axes = 3
    other_coordinates = (-1.5, 1.5)

    @classmethod
    def correlation(cls, points: Points, options: Mapping[str, Any]) -> FieldCorrelation:
        sizes = np.bincount(points.series)
        if sizes @ sizes > MAX_PLACES**2:
            several = f" in {len(sizes):,} fields of up to {sizes.max():,}" * (len(sizes) > 1)
            raise DataError(
                f"matern() has {sizes.sum():,} places{several}. It is dense, and takes one field of "
                f"{MAX_PLACES:,} places, or several whose squared sizes add up to {MAX_PLACES**2:,}. "
                "Round the coordinates so that near rows share a place, or split the area with '| region'. "
                "Along one axis, ou() has no limit."
            )
        fields = Fields(points)
        apart = [np.where(each > 0, each, np.nan) for each in fields.distances if len(each) > 1]
        nearest, farthest = (
            np.median(np.concatenate([extreme(each, axis=1) for each in apart]))
            for extreme in (np.nanmin, np.nanmax)
        )
        # A smooth residual cannot bear a long range, since it has no noise beside it.
        share, jitter = (0.0, _RESIDUAL_JITTER) if options["residual"] else (0.4, _JITTER)
        origin = np.log(nearest) + share * np.log(farthest / nearest)
        return FieldCorrelation(points, partial(_matern, options["nu"]), origin, fields=fields, jitter=jitter)


STRUCTURE = Matern
