"""``gr(g, cov=K)``: a known covariance between levels, and its precision even if K is singular.

Some levels of a singular K are *tied*: their effects are fixed combinations of those of the *free* levels,
``u[tied] = C u[free]``. The density of u is then that of the free levels. With B the map from them to all,
H becomes ``B' H B``, and its inverse becomes ``B (B' H B)^-1 B'``: still the covariance of u given the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance, LevelPrecision, SparsePrecision
from tlsmixed.numerics import dense

# A level is tied if the others leave less than this share of its variance. Its precision would be so large
# that rounding cost more than the tie does.
_TIED = 1e-8
_PANEL = 512  # rows at a time, which keeps temporary arrays small


@dataclass(frozen=True, eq=False)
class DensePrecision(LevelPrecision):
    """The inverse of the `free` levels' covariance, its log determinant, and C as `weights`."""

    matrix: Floats
    log_det: float
    free: Integers
    tied: Integers
    weights: Floats

    @property
    def is_dense(self) -> bool:
        """Whether to add it to H as a whole, since a list of its entries would take ten times the memory."""
        return len(self.tied) > 0 or int(np.count_nonzero(self.matrix)) > max(500_000, self.matrix.size / 16)

    def entries(self) -> SparsePrecision | None:
        if self.is_dense:
            return None
        rows, columns = np.nonzero(np.tril(self.matrix, -1))
        return SparsePrecision(self.matrix.diagonal(), rows, columns, self.matrix[rows, columns])

    def times(self, u: Floats) -> Floats:
        if not len(self.tied):
            return u @ self.matrix
        product = np.zeros_like(u)
        product[:, self.free] = u[:, self.free] @ self.matrix
        return product

    def gather(self, sides: Floats) -> None:
        """B' times each row, in place, with zeros for the tied levels."""
        for rows in _panels(sides):
            rows[:, self.free] += rows[:, self.tied] @ self.weights
            rows[:, self.tied] = 0

    def spread(self, sides: Floats) -> None:
        """B times each row, in place."""
        for rows in _panels(sides):
            rows[:, self.tied] = rows[:, self.free] @ self.weights.T

    def add_to(self, block: Floats) -> None:
        """Add it to these levels' gathered part of H. A tied level gets a 1, and so drops out."""
        if not len(self.tied):
            block += self.matrix.T
            return
        for first in range(0, len(self.free), _PANEL):
            block.T[self.free[first : first + _PANEL, None], self.free] += self.matrix[first : first + _PANEL]
        block[self.tied, self.tied] = 1


def _panels(array: Floats) -> Iterator[Floats]:
    return (array[first : first + _PANEL] for first in range(0, len(array), _PANEL))


class KnownMatrix(LevelCovariance):
    """The caller's matrix, for the observed levels in their order."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix

    def diagonal(self) -> Floats:
        return self._matrix.diagonal()

    @property
    def rank(self) -> int:
        return len(self.precision.free)

    def times(self, vector: Floats) -> Floats:
        return self._matrix @ vector

    def dense(self) -> Floats:
        return self._matrix

    @cached_property
    def precision(self) -> DensePrecision:
        return _definite(self._matrix) or _semidefinite(self._matrix)

    def root(self) -> Floats:
        try:
            return np.asarray(np.linalg.cholesky(self._matrix), dtype=np.float64)
        except np.linalg.LinAlgError:
            variances, axes = np.linalg.eigh(self._matrix)
            return axes * np.sqrt(np.maximum(variances, 0))


def _definite(known: Floats) -> DensePrecision | None:
    root, levels = known.copy().T, np.arange(len(known))
    if not dense.factor(root):
        return None
    precision = _inverted(root, levels, levels[:0], np.empty((0, len(known))))
    return precision if (precision.matrix.diagonal() * known.diagonal()).max() < 1 / _TIED else None


def _semidefinite(known: Floats) -> DensePrecision:
    """Pivoting takes the levels in the order of the share of their variance that is left."""
    scale = np.sqrt(np.where(known.diagonal() > 0, known.diagonal(), 1.0))
    correlation = known / scale
    correlation /= scale[:, None]
    root, pivots, rank, _ = lapack.dpstrf(correlation.T, _TIED, lower=True, overwrite_a=True)
    order = pivots.astype(np.intp) - 1
    root *= scale[order, None]
    top = np.asfortranarray(np.triu(root.T[:rank, :rank]).T)
    weights = solve_triangular(top, root[rank:, :rank].T, trans="T", lower=True, check_finite=False).T
    return _inverted(top, order[:rank], order[rank:], weights)


def _inverted(root: Floats, free: Integers, tied: Integers, weights: Floats) -> DensePrecision:
    log_det = -2 * np.log(root.diagonal()).sum()
    dense.invert(root)
    dense.mirror(root)
    return DensePrecision(root.T, log_det, free, tied, weights)
