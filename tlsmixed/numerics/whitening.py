"""Orthonormal columns that span what a design does."""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, cross_products


def whiten(matrix: Floats) -> tuple[Floats, Floats]:
    """An upper triangular T that makes the columns orthogonal with a mean square of 1, and them as rows."""
    transform, columns = np.eye(matrix.shape[1]), matrix.T
    for _ in range(3 if len(transform) else 0):  # Cholesky QR, repeated where the columns are nearly aliased
        gram = cross_products(columns) / len(matrix)
        root = lapack.dpotrf(gram + np.diag(1e-13 * gram.diagonal()))[0]
        step = lapack.dtrtri(root)[0]
        transform, columns = transform @ step, (np.dot if len(step) > 1 else np.multiply)(step.T, columns)
        if (root.diagonal() ** 2 > 1e-5 * gram.diagonal()).all():
            break
    return transform, columns
