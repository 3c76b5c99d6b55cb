"""Values that each follow from a few earlier ones, as in a pedigree, a tree or a time series.

With P the `weights` of each value's `parents` and D the `variances`, ``u = P u + D^(1/2) e`` for standard
normal e. So the covariance of u is ``(I - P)^-1 D (I - P)^-T``, and its inverse ``(I - P)' D^-1 (I - P)`` is
sparse (Henderson 1976).
"""

from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled


@compiled
def _pass_on(order: Integers, parents: Integers, weights: Floats, values: Floats, upwards: bool) -> None:
    """Multiply `values` by the inverse of I - P, or `upwards` by its transpose, in place."""
    for step in range(len(order)):
        child = order[len(order) - 1 - step if upwards else step]
        for k in range(parents.shape[1]):
            if parents[child, k] >= 0:
                into, of = (parents[child, k], child) if upwards else (child, parents[child, k])
                for j in range(values.shape[1]):
                    values[into, j] += weights[child, k] * values[of, j]


class Recursion(NamedTuple):
    """`parents` and `weights` have a row for each value, with -1 where it lacks a parent.

    In `order`, parents come before their children. Vectors and matrices have a row for each value.
    """

    order: Integers
    parents: Integers
    weights: Floats
    variances: Floats

    def __matmul__(self, noise: Floats) -> Floats:
        """The values that this noise gives. A recursion thus serves as a root of its covariance."""
        return self.passed_on((noise.T * np.sqrt(self.variances)).T)

    def passed_on(self, values: Floats, upwards: bool = False) -> Floats:
        """The sums that result when each value is passed on to the children, or `upwards` to the parents."""
        sums = np.array(values.reshape(len(values), -1), np.float64, order="C")
        _pass_on(self.order, self.parents, self.weights, sums, upwards)
        return sums.reshape(values.shape)

    def times(self, values: Floats) -> Floats:
        """The covariance times a vector or a matrix."""
        return self.passed_on((self.passed_on(values, upwards=True).T * self.variances).T)

    def differences(self) -> Any:
        """I - P, as a sparse array."""
        from scipy.sparse import csr_array, eye_array

        size, is_known = len(self.order), self.parents >= 0
        places = (np.nonzero(is_known)[0], self.parents[is_known])
        return eye_array(size, format="csr") - csr_array((self.weights[is_known], places), (size, size))

    def renumbered(self, former: Integers) -> "Recursion":
        """The same recursion, in which value j is the one that was ``former[j]``."""
        numbers = np.append(np.argsort(former), -1)
        return Recursion(
            numbers[self.order], numbers[self.parents[former]], self.weights[former], self.variances[former]
        )
