"""Correlation matrices: read off a covariance, and built from partial correlations."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.numerics.functions import Numeric


def correlation(matrix: Numeric, a: int, b: int) -> Numeric:
    return standardised(matrix[..., a, b], matrix[..., a, a], matrix[..., b, b])


@np.errstate(all="ignore")
def standardised(covariance: Numeric, first: Numeric, second: Numeric) -> Numeric:
    """A correlation, which counts as 0 where either variance is."""
    ratio = np.where(first.real * second.real > 1e-150, covariance / np.sqrt(first * second), 0.0)
    return np.where(np.abs(ratio.real) > 1 - 1e-13, ratio - ratio.real + np.sign(ratio.real), ratio)


def semidefinite_root(matrix: Numeric) -> Numeric:
    """Cholesky's factor, with a column of zeros wherever the matrix is singular. It may have leading axes."""
    rest, root = matrix.copy(), np.zeros_like(matrix)
    for k in range(matrix.shape[-1]):
        is_positive = rest[..., k, k].real > 1e-13 * matrix[..., k, k].real
        pivot = np.sqrt(np.where(is_positive, rest[..., k, k], 1.0))
        root[..., k:, k] = rest[..., k:, k] * (is_positive / pivot)[..., None]
        rest -= root[..., :, k, None] * root[..., None, :, k]
    return root


class Vine:
    """Cholesky's factor of a correlation matrix, from partial correlations that are each free in (-1, 1).

    The rows are built in turn, and each has length 1. A row first takes what its `held` correlations with
    earlier rows demand. Each other earlier row then takes a share of what is left, which is the partial
    correlation of the two given the rows before. With nothing held this is the C-vine of Lewandowski,
    Kurowicka and Joe (2009). Held correlations that no matrix can have give NaN.

    Attributes
    ----------
    pairs, given
        The rows (a, b) of each partial correlation, and the number of other rows that it is given.
    """

    def __init__(self, size: int, held: Mapping[tuple[int, int], float]) -> None:
        self.size, self._held = size, held
        self.pairs = [pair for pair in combinations(range(size), 2) if pair not in held]
        self._earlier = [
            [a for a in range(b) if (a, b) in held] + [a for a in range(b) if (a, b) not in held]
            for b in range(size)
        ]
        self.given = [self._earlier[b].index(a) for a, b in self.pairs]
        self._places = {pair: j for j, pair in enumerate(self.pairs)}

    def _axes(self, rows: Numeric, b: int) -> list[Numeric] | None:
        """The earlier rows, made orthonormal in the order that row b takes them. None for the usual axes."""
        if self._earlier[b] == list(range(b)):
            return None
        axes: list[Numeric] = []
        for a in self._earlier[b]:
            rest = rows[..., a, :b]
            for axis in axes:
                rest = rest - _dot(rest, axis) * axis
            axes.append(rest / _dot(rest, rest) ** 0.5)
        return axes

    def factor(self, partials: Numeric) -> Numeric:
        rows = np.zeros((*partials.shape[:-1], self.size, self.size), partials.dtype)
        for b in range(self.size):
            axes, left = self._axes(rows, b), 1.0  # the squared length that is still to be shared out
            for k, a in enumerate(self._earlier[b]):
                axis = np.eye(b)[k] if axes is None else axes[k]
                if (a, b) in self._held:
                    other = rows[..., a, :b]
                    share = (self._held[a, b] - _dot(rows[..., b, :b], other)) / _dot(axis, other)
                    left = left - share * share
                else:
                    partial = partials[..., self._places[a, b], None]
                    share, left = partial * left**0.5, left * (1 - partial) * (1 + partial)
                if axes is None:
                    rows[..., b, k : k + 1] = share
                else:
                    rows[..., b, :b] = rows[..., b, :b] + share * axis
            rows[..., b, b : b + 1] = left**0.5
        return rows

    @np.errstate(all="ignore")
    def partials(self, rows: Floats) -> Floats:
        """The inverse of `factor`. A partial correlation is 0 where nothing is left to share."""
        partials = np.empty((*rows.shape[:-2], len(self.pairs)))
        for b in range(self.size):
            axes, own = self._axes(rows, b), rows[..., b, :b]
            shares = own if axes is None else np.concatenate([_dot(own, axis) for axis in axes], axis=-1)
            for k, a in enumerate(self._earlier[b]):
                if (a, b) not in self._held:
                    left = (shares[..., k:] ** 2).sum(axis=-1) + rows[..., b, b] ** 2
                    partials[..., self._places[a, b]] = shares[..., k] / np.sqrt(left)
        return np.clip(np.nan_to_num(partials), -1, 1)


def _dot(first: Numeric, second: Numeric) -> Numeric:
    return (first * second).sum(axis=-1, keepdims=True)


def clique_order(members: Sequence[int], held: Mapping[tuple[int, int], float]) -> list[int]:
    """An order for a `Vine` in which the earlier rows that a row is held to are held to each other too.

    All its partial correlations are then valid. Maximum cardinality search finds one if there is one.
    """
    order: list[int] = []
    while rest := [e for e in members if e not in order]:
        order.append(max(rest, key=lambda e: sum((min(e, f), max(e, f)) in held for f in order)))
    return order
