"""Orthonormal columns that span what a design does."""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, cross_products
from tlsmixed.numerics.sparse_columns import Coded, Columns, SparseColumns, compressed

_RIDGE = 1e-13  # keeps the cross-products of nearly aliased columns positive definite
_WELL_CONDITIONED = 1e-5  # the least share of a column's square that earlier ones leave, for one pass to do


def whiten(matrix: Floats) -> tuple[Floats, Floats]:
    """An upper triangular T such that X T has orthogonal columns with a mean square of 1, and (X T)'."""
    transform, columns = np.eye(matrix.shape[1]), matrix.T
    for _ in range(3 if len(transform) else 0):  # Cholesky QR, repeated where the columns are nearly aliased
        step, is_enough = _cholesky_step(cross_products(columns) / len(matrix))
        transform, columns = transform @ step, (np.dot if len(step) > 1 else np.multiply)(step.T, columns)
        if is_enough:
            break
    return transform, columns


def _cholesky_step(gram: Floats) -> tuple[Floats, bool]:
    """The transform that whitens columns with these mean products, and whether it does so accurately."""
    root = lapack.dpotrf(gram + np.diag(_RIDGE * gram.diagonal()))[0]
    return lapack.dtrtri(root)[0], bool((root.diagonal() ** 2 > _WELL_CONDITIONED * gram.diagonal()).all())


def whiten_design(matrix: Coded) -> tuple[Floats, Columns]:
    """As `whiten`, but a compressed design stays so, unless that would lose digits.

    Its full columns are first whitened among themselves, so a covariate's large mean does no harm.
    """
    if isinstance(matrix, np.ndarray):
        return whiten(matrix)
    from scipy.sparse import csr_array

    rows, count = matrix.shape
    full = np.flatnonzero(2 * np.bincount(matrix.indices, minlength=count) > rows)
    first = np.eye(count)
    first[full[:, None], full] = whiten(matrix[:, full].toarray("F"))[0]
    stored = matrix @ (mixing := csr_array(compressed(first)))
    step, is_enough = _cholesky_step((stored.T @ stored).toarray() / rows)
    step = np.ascontiguousarray(step)
    if not is_enough:
        return whiten(matrix.toarray("F"))
    return mixing @ step, SparseColumns(stored, step, np.arange(count))


def whiten_centred(matrix: Coded, means: Floats) -> tuple[Floats, Columns]:
    """As `whiten_design`, for the columns less their `means`. Those are the columns after an intercept."""
    if isinstance(matrix, np.ndarray):
        return whiten(matrix - means)
    from scipy.sparse import csr_array, hstack

    transform, columns = whiten_design(hstack([csr_array(np.ones((matrix.shape[0], 1))), matrix], "csr"))
    if not isinstance(columns, SparseColumns):
        return transform[1:, 1:].copy(), columns[1:]
    firsts = np.maximum(columns.firsts - 1, 0)
    return transform[1:, 1:].copy(), SparseColumns(columns.stored, columns.transform[:, 1:].copy(), firsts)


def covariance_root(covariance: Floats) -> Floats:
    """A matrix R with ``R R' = covariance``, and a column for each direction in which that is not zero."""
    covariance = np.nan_to_num(covariance)
    errors = np.sqrt(covariance.diagonal().clip(0))
    units = np.where(errors > 0, errors, 1)
    roots, axes = np.linalg.eigh(covariance / units / units[:, None])
    return errors[:, None] * axes[:, roots > 1e-13] * np.sqrt(roots[roots > 1e-13])
