"""Orthonormal columns that span what a design does."""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, cross_products

_RIDGE = 1e-13  # keeps the cross-products of nearly aliased columns positive definite
_WELL_CONDITIONED = 1e-5  # the least share of a column's square that earlier ones leave, for one pass to do


def whiten(matrix: Floats) -> tuple[Floats, Floats]:
    """An upper triangular T such that X T has orthogonal columns with a mean square of 1, and (X T)'."""
    transform, columns = np.eye(matrix.shape[1]), matrix.T
    for _ in range(3 if len(transform) else 0):  # Cholesky QR, repeated where the columns are nearly aliased
        gram = cross_products(columns) / len(matrix)
        root = lapack.dpotrf(gram + np.diag(_RIDGE * gram.diagonal()))[0]
        step = lapack.dtrtri(root)[0]
        transform, columns = transform @ step, (np.dot if len(step) > 1 else np.multiply)(step.T, columns)
        if (root.diagonal() ** 2 > _WELL_CONDITIONED * gram.diagonal()).all():
            break
    return transform, columns


def covariance_root(covariance: Floats) -> Floats:
    """A matrix R with ``R R' = covariance``, and a column for each direction in which that is not zero."""
    covariance = np.nan_to_num(covariance)
    errors = np.sqrt(covariance.diagonal().clip(0))
    units = np.where(errors > 0, errors, 1)
    roots, axes = np.linalg.eigh(covariance / units / units[:, None])
    return errors[:, None] * axes[:, roots > 1e-13] * np.sqrt(roots[roots > 1e-13])
