"""Which columns of a design repeat earlier ones, and which new rows can still be estimated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats, Integers, cross_products
from tlsmixed.numerics.sparse_columns import Coded, filled

_ROUNDING = 1e-12  # the relative residual below which a column is aliased
_CLEARLY_INDEPENDENT = 1e-8  # the least eigenvalue of the cosines that spares the full test
_ESTIMABLE = 1e-9  # the relative error with which a new row must obey the aliasing
# Shares of a column's square: what keeps aliased cross-products definite, and what may be only that.
_RIDGE, _SUSPECT = 1e-13, 1e-7
_BATCH = 64  # columns whose residuals are held at one time


@dataclass(frozen=True, eq=False)
class Aliasing:
    """With each column divided by its scale, ``X[:, dropped] = X[:, kept] @ weights`` on the fitted rows."""

    kept: Integers
    dropped: Integers
    weights: Floats
    scale: Floats

    def estimable(self, matrix: Coded) -> Flags:
        """The rows that obey the same relations, so that their value does not depend on what was dropped."""
        kept, dropped = matrix[:, self.kept], filled(matrix[:, self.dropped]) / self.scale[self.dropped]
        weights = self.weights / self.scale[self.kept, None]
        size = 1 + np.abs(dropped) + abs(kept) @ np.abs(weights)
        return np.asarray((np.abs(dropped - kept @ weights) <= _ESTIMABLE * size).all(axis=1))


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


def _is_explained(lengths: Any, norms: Any, weights: Floats, others: Floats) -> Flags:
    """Whether residuals are only the rounding of columns with these `norms`, less `weights` on `others`."""
    return lengths <= _ROUNDING * (norms + others @ np.abs(weights))


def _clear_aliasing(matrix: Coded) -> Aliasing | None:
    """The aliasing of a compressed design, if its cross-products and residuals leave no doubt of it."""
    from scipy.sparse import diags_array

    scale = abs(matrix).max(axis=0).toarray().ravel()
    scale[scale == 0] = 1.0
    scaled = matrix @ diags_array(1 / scale)
    gram = filled(scaled.T @ scaled)
    squares = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)
    root, failed = lapack.dpotrf(gram + np.diag(_RIDGE * squares))
    is_kept = root.diagonal() ** 2 > _SUSPECT * squares
    kept, dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    if failed or not (len(kept) and len(dropped) and clearly_full_rank(columns := scaled[:, kept])):
        return None
    root, norms = lapack.dpotrf(gram[kept[:, None], kept])[0], np.sqrt(gram.diagonal())
    weights = np.zeros((len(kept), len(dropped)))
    filled_in = np.flatnonzero(norms[dropped])
    for at in np.array_split(filled_in, 1 + len(filled_in) // _BATCH) if len(filled_in) else ():
        residuals = own = filled(scaled[:, dropped[at]])
        for _ in range(2):  # a second pass restores the digits that the cross-products lose
            weights[:, at] += lapack.dpotrs(root, columns.T @ residuals)[0]
            residuals = own - columns @ weights[:, at]
        weights[:, at] *= kept[:, None] < dropped[at]
        lengths = np.linalg.norm(own - columns @ weights[:, at], axis=0)
        if not _is_explained(lengths, norms[dropped[at]], weights[:, at], norms[kept]).all():
            return None
    return Aliasing(kept, dropped, weights, scale)


def find_aliasing(matrix: Coded) -> Aliasing | None:
    """Go through the columns in order, and drop each that the kept ones explain to within rounding.

    A residual is compared with the size of the combination that produced it, since that sets its rounding
    error. So x + 1e8 stays beside an intercept, and x goes beside both.
    """
    if not isinstance(matrix, np.ndarray) and (clear := _clear_aliasing(matrix)):
        return clear
    matrix = filled(matrix)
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
        if k == size or _is_explained(length, norms[j], weights, norms):
            dropped[j] = weights
            continue
        weights[j] = -1.0
        basis[k], combinations[k] = residual / length, -weights / length
        kept.append(j)
    if not dropped:
        return None
    relations = np.column_stack(list(dropped.values()))[kept]
    return Aliasing(np.array(kept, dtype=np.intp), np.array(list(dropped), dtype=np.intp), relations, scale)
