"""The base of structures whose theta has one coordinate for each entry of Lambda."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.correlations import semidefinite_root
from tlsmixed.covariance.declarations import Coordinate, Entries
from tlsmixed.covariance.structure import CovarianceStructure
from tlsmixed.numerics.functions import Numeric


def triangle(size: int) -> Entries:
    return tuple((row, column) for column in range(size) for row in range(column, size))


class Entrywise(CovarianceStructure):
    """Each entry of Lambda is free. The engine knows these coordinates, and climbs fastest in them.

    An entry that is alone in its column enters the covariance only through its square. That square is its
    coordinate, bounded below by zero: the limit is then reached exactly, and is accepted only if the gradient
    in the variance agrees. The other entries are coordinates as they are, without bounds.
    """

    is_entrywise = True

    def _place(self, entries: Entries, held: Mapping[int, float]) -> None:
        """Lay out theta. `held` has the values of some entries, by their positions in the list."""
        sizes, self.entries, self.coordinates = Counter(column for _, column in entries), entries, []
        for j, (row, column) in enumerate(entries):
            power, is_first = 1 + (sizes[column] == 1), j == 0 or entries[j - 1][1] != column
            lower, value = 0.0 if power == 2 else -np.inf, held[j] ** power if j in held else None
            self.coordinates.append(Coordinate(power, row, float(is_first), lower, held=value))
        self._rows, self._columns = np.array(entries).T
        self._squared = np.array([each.power == 2 for each in self.coordinates])

    def _filled(self, values: Numeric) -> Numeric:
        filled = np.zeros((*values.shape[:-1], self.size, self.entries[-1][1] + 1), values.dtype)
        filled[..., self._rows, self._columns] = values
        return filled

    def factor(self, theta: Numeric) -> Numeric:
        return self._filled(np.sqrt(theta, out=theta.copy(), where=self._squared))

    def inner_matrix(self, theta: Numeric) -> Numeric:
        return self._filled(theta) @ self._filled(np.where(self._squared, 1.0, theta)).swapaxes(-1, -2)

    def covariance(self, a: int, b: int, theta: Numeric) -> Numeric:
        if not self.effects.by_trait:
            return super().covariance(a, b, theta)
        if (a, b) not in self._products:  # traits are many and are not mixed, so two rows of Lambda suffice
            i, j = self.order.index(a), self.order.index(b)
            joined = (self._rows == i)[:, None] & (self._rows == j)
            left, right = np.nonzero(joined & (self._columns[:, None] == self._columns))
            self._products[a, b] = left, right, self.transform[a, i] * self.transform[b, j]
        left, right, unit = self._products[a, b]
        return unit * (theta[..., left] * np.where(self._squared[left], 1.0, theta[..., right])).sum(axis=-1)

    @cached_property
    def _products(self) -> dict[tuple[int, int], tuple[Integers, Integers, float]]:
        return {}

    def other_starts(self, theta: Floats, variance: float) -> Iterator[Floats]:
        """None: the search itself looks for maxima at other variances."""
        return iter(())

    def admits(self, other: CovarianceStructure) -> bool:
        return True

    def _theta_at(self, values: Floats) -> Floats:
        """The theta of these values of the `entries`."""
        return np.where(self._squared, values**2, values)

    def nearest(self, inner_matrix: Floats) -> Floats:
        return self._theta_at(semidefinite_root(inner_matrix)[..., self._rows, self._columns])
