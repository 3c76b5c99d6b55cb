"""Eigenvalues of symmetric matrices, and ways to do without them where a matrix is large.

With a thousand columns, all the eigenvectors take five times as long as an inverse by Cholesky's factor.
"""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.numerics import dense

_SMALL = 24  # columns, up to which nothing is quicker than the plain QR algorithm
_KRYLOV_SIZE = 80


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues in ascending order, and the eigenvectors as columns."""
    return (lapack.dsyev if len(matrix) <= _SMALL else lapack.dsyevd)(matrix)[:2]


def clear_inverse(matrix: Floats, least: float, share: float = 0.0) -> tuple[Floats, Floats] | None:
    """The inverse of a matrix that is not small, and bounds below and above its eigenvalues.

    It is None unless they all clearly exceed `least`, and this `share` of the greatest.
    """
    if len(matrix) <= _SMALL or not dense.factor(inverse := matrix.T.copy(order="F")):
        return None
    dense.invert(inverse)
    dense.mirror(inverse)
    bounds = np.array([1 / np.linalg.norm(inverse), np.linalg.norm(matrix)])
    return (inverse.T, bounds) if bounds[0] > max(least, share * bounds[1]) else None


def eigen_towards(matrix: Floats, vector: Floats) -> tuple[Floats, Floats]:
    """As `eigen`, or for a large matrix, within the span of its first powers times a vector (Lanczos's).

    A smooth function of the matrix, times that vector, is nearly the same from either.
    """
    if len(matrix) <= 3 * _KRYLOV_SIZE:
        return eigen(matrix)
    basis, images = np.zeros((2, _KRYLOV_SIZE, len(matrix)))
    for k in range(_KRYLOV_SIZE):
        rest = vector - (basis[:k] @ vector) @ basis[:k]
        rest -= (basis[:k] @ rest) @ basis[:k]  # a second pass restores the orthogonality that was lost
        if not (length := np.linalg.norm(rest)) > 1e-13 * np.linalg.norm(vector):
            basis, images = basis[: max(k, 1)], images[: max(k, 1)]
            break
        basis[k] = rest / length
        vector = images[k] = matrix @ basis[k]
    roots, vectors = eigen(images @ basis.T)
    return roots, basis.T @ vectors
