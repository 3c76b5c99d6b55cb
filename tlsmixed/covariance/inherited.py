"""``gr(id, cov=A)`` for a pedigree or a tree: effects that are inherited, and so have a sparse precision."""

from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.between_levels import LevelCovariance, LevelPrecision, SparsePrecision
from tlsmixed.data.ancestry import Ancestry
from tlsmixed.numerics.recursion import Recursion

# The least share of a level's variance that is its own, as at the end of a branch of no length. With less,
# rounding would cost more than this does.
_LEAST_OWN = 1e-7


class InheritedPrecision(LevelPrecision):
    """``(I - P)' D^-1 (I - P)``."""

    def __init__(self, recursion: Recursion) -> None:
        self._differences, self._variances = recursion.differences(), recursion.variances
        self.log_det = -np.log(self._variances).sum()

    def times(self, u: Floats) -> Floats:
        return (self._differences.T @ (self._differences @ u.T / self._variances[:, None])).T

    def entries(self) -> SparsePrecision:
        whole = (self._differences.T * (1 / self._variances) @ self._differences).tocoo()
        rows, columns = (each.astype(np.intp) for each in whole.coords)
        below = rows > columns
        return SparsePrecision(whole.diagonal(), rows[below], columns[below], whole.data[below])


class Inherited(LevelCovariance):
    """Every member of an ancestry is a level, in the order of `members`. The first `observed` have data."""

    def __init__(self, ancestry: Ancestry, members: Integers, observed: int) -> None:
        self._observed = observed
        variances, exact = ancestry._variances[members], ancestry._recursion.renumbered(members)
        least = _LEAST_OWN * np.where(variances > 0, variances, variances.mean())
        self.recursion = exact._replace(variances=np.maximum(exact.variances, least))
        self._variances = np.maximum(variances, least)
        copied = exact.parents[:observed][exact.variances[:observed] == 0]
        self._rank = observed - len(copied) + len(np.unique(copied, axis=0))

    def diagonal(self) -> Floats:
        return self._variances

    @property
    def mean_variance(self) -> float:
        return float(self._variances[: self._observed].mean())

    @property
    def rank(self) -> int:
        """Only levels with data count, and tips at no distance from each other count once."""
        return self._rank

    def times(self, vector: Floats) -> Floats:
        return self.recursion.times(vector)

    def root(self) -> Recursion:
        return self.recursion

    def dense(self) -> Floats:
        return self.times(np.eye(len(self._variances)))

    @cached_property
    def precision(self) -> InheritedPrecision:
        return InheritedPrecision(self.recursion)
