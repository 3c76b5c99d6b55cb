"""Which columns of a design repeat earlier ones, and which new rows can still be estimated."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats, Integers, cross_products
from tlsmixed.numerics.sparse_columns import Coded, filled

_ROUNDING = 1e-12  # the relative residual below which a column is aliased
_CLEARLY_INDEPENDENT = 1e-8  # the least eigenvalue of the cosines that spares the full test
_ESTIMABLE = 1e-9  # the relative error with which a new row must obey the aliasing


@dataclass(frozen=True, eq=False)
class Aliasing:
    """With each column divided by its scale, ``X[:, dropped] = X[:, kept] @ weights`` on the fitted rows."""

    kept: Integers
    dropped: Integers
    weights: Floats
    scale: Floats

    def estimable(self, matrix: Floats) -> Flags:
        """The rows that obey the same relations, so that their value does not depend on what was dropped."""
        scaled = matrix / self.scale
        kept, dropped = scaled[:, self.kept], scaled[:, self.dropped]
        size = 1 + np.abs(dropped) + np.abs(kept) @ np.abs(self.weights)
        return np.asarray((np.abs(dropped - kept @ self.weights) <= _ESTIMABLE * size).all(axis=1))


def clearly_full_rank(matrix: Coded) -> bool:
    """A quick test on the cross-products. Passing it also shows that every entry is finite."""
    with np.errstate(all="ignore"):
        gram = cross_products(matrix.T) if isinstance(matrix, np.ndarray) else filled(matrix.T @ matrix)
        norms = np.sqrt(gram.diagonal())
        cosines = gram / norms / norms[:, None]
    if not np.isfinite(cosines).all():
        return False
    np.fill_diagonal(cosines, 1 - _CLEARLY_INDEPENDENT)
    return len(cosines) < 2 or lapack.dpotrf(cosines, overwrite_a=True)[1] == 0


def find_aliasing(matrix: Floats) -> Aliasing | None:
    """Go through the columns in order, and drop each that the kept ones explain to within rounding.

    A residual is compared with the size of the combination that produced it, since that sets its rounding
    error. So x + 1e8 stays beside an intercept, and x goes beside both.
    """
    scale = np.abs(matrix).max(axis=0)
    scale[scale == 0] = 1.0
    triangle = np.asarray(np.linalg.qr(matrix / scale, mode="r"))
    norms = np.linalg.norm(triangle, axis=0)
    size, count = triangle.shape
    # basis[:k] is orthonormal, and equals combinations[:k] @ triangle.T.
    basis, combinations = np.zeros((size, size)), np.zeros((size, count))
    kept: list[int] = []
    dropped: dict[int, Floats] = {}
    for j in range(count):
        k = len(kept)
        residual, weights = triangle[:, j], np.zeros(count)
        for _ in range(2):  # a second pass restores the orthogonality that cancellation loses
            shares = basis[:k] @ residual
            residual, weights = residual - shares @ basis[:k], weights + shares @ combinations[:k]
        length = np.linalg.norm(residual)
        if k == size or length <= _ROUNDING * (norms[j] + np.abs(weights) @ norms):
            dropped[j] = weights
            continue
        weights[j] = -1.0
        basis[k], combinations[k] = residual / length, -weights / length
        kept.append(j)
    if not dropped:
        return None
    relations = np.column_stack(list(dropped.values()))[kept]
    return Aliasing(np.array(kept, dtype=np.intp), np.array(list(dropped), dtype=np.intp), relations, scale)
