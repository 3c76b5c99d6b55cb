"""Algebra on stacks of very small matrices. Where LAPACK would raise for one of them, it gets NaN."""

import numpy as np

from tlsmixed.arrays import Floats


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return product(matrices, vectors[..., None])[..., 0]


def product(first: Floats, second: Floats) -> Floats:
    """Each product. For matrices this small, ``@`` is several times slower."""
    total = first[:, :, :1] * second[:, :1]
    for k in range(1, second.shape[1]):
        total += first[:, :, k, None] * second[:, None, k]
    return total


def solve(matrices: Floats, sides: Floats) -> Floats:
    """Each system, by elimination without pivoting."""
    if (size := matrices.shape[1]) == 1:
        return sides / matrices
    both = np.concatenate([matrices, sides], axis=2)
    for k in range(size):
        row = both[:, k] / both[:, k, k, None]
        both -= both[:, :, k, None] * row[:, None]
        both[:, k] = row
    return both[:, :, size:]


def cholesky(matrices: Floats) -> Floats:
    """Each lower root."""
    if matrices.shape[1] == 1:
        return np.sqrt(matrices)
    rest, roots = matrices.copy(), np.zeros(matrices.shape)
    for k in range(matrices.shape[1]):
        roots[:, k:, k] = rest[:, k:, k] / np.sqrt(rest[:, k, k, None])
        rest -= roots[:, :, k, None] * roots[:, None, :, k]
    return roots


def log_det(matrices: Floats) -> Floats:
    """The log of the size of each determinant."""
    return np.log(np.abs(matrices[:, 0, 0])) if matrices.shape[1] == 1 else np.linalg.slogdet(matrices)[1]


def semidefinite_part(matrices: Floats) -> Floats:
    """Each symmetric matrix without its negative eigenvalues."""
    if matrices.shape[1] == 1:
        return np.maximum(matrices, 0)
    roots, vectors = np.linalg.eigh(matrices)
    return product(vectors * np.maximum(roots, 0)[:, None], vectors.mT)
