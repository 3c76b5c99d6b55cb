"""The precision that a known covariance K between levels implies, even if K is singular.

Some levels of a singular K are *tied*: their effects are fixed combinations of those of the *free* levels,
``u[tied] = C u[free]``. The density of u is then that of the free levels. With B the map from them to all,
H becomes ``B' H B``, and its inverse becomes ``B (B' H B)^-1 B'``: still the covariance of u given the data.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics import dense

# A level is tied if the others leave less than this share of its variance. Its precision would be so large
# that rounding cost more than the tie does.
_TIED = 1e-8
_PANEL = 512  # rows at a time, which keeps temporary arrays small


@dataclass(frozen=True, eq=False)
class Precision:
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

    def times(self, u: Floats) -> Floats:
        if not len(self.tied):
            return u @ self.matrix
        pull = np.zeros_like(u)
        pull[:, self.free] = u[:, self.free] @ self.matrix
        return pull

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


_made: dict[int, Precision] = {}


def precision_of(known: Floats) -> Precision:
    """It is worked out once for all the objectives of a model, and lives as long as the matrix does."""
    if id(known) not in _made:
        _made[id(known)] = _definite(known) or _semidefinite(known)
        weakref.finalize(known, _made.pop, id(known), None)
    return _made[id(known)]


def independent_levels(known: Floats | None, count: int) -> int:
    """How many of `count` levels have effects that the others' do not fix."""
    return count if known is None else len(precision_of(known).free)


def _definite(known: Floats) -> Precision | None:
    root, levels = known.copy().T, np.arange(len(known))
    if not dense.factor(root):
        return None
    precision = _inverted(root, levels, levels[:0], np.empty((0, len(known))))
    return precision if (precision.matrix.diagonal() * known.diagonal()).max() < 1 / _TIED else None


def _semidefinite(known: Floats) -> Precision:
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


def _inverted(root: Floats, free: Integers, tied: Integers, weights: Floats) -> Precision:
    log_det = -2 * np.log(root.diagonal()).sum()
    dense.invert(root)
    dense.mirror(root)
    return Precision(root.T, log_det, free, tied, weights)


def covariance_root(known: Floats) -> Floats:
    """A square R with ``R R' = K``, for drawing effects."""
    try:
        return np.asarray(np.linalg.cholesky(known), dtype=np.float64)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(known)
        return axes * np.sqrt(np.maximum(variances, 0))
