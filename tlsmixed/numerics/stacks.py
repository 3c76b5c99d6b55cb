"""Algebra on stacks of very small matrices. Where LAPACK would raise for one of them, it gets NaN."""

import numpy as np

from tlsmixed.arrays import Floats


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return (matrices * vectors[:, None]).sum(axis=-1)


def solve(matrices: Floats, sides: Floats) -> Floats:
    """Each system, by elimination without pivoting."""
    size, both = matrices.shape[1], np.concatenate([matrices, sides], axis=2)
    for k in range(size):
        row = both[:, k] / both[:, k, k, None]
        both -= both[:, :, k, None] * row[:, None]
        both[:, k] = row
    return both[:, :, size:]


def cholesky(matrices: Floats) -> Floats:
    """Each lower root."""
    rest, roots = matrices.copy(), np.zeros(matrices.shape)
    for k in range(matrices.shape[1]):
        roots[:, k:, k] = rest[:, k:, k] / np.sqrt(rest[:, k, k, None])
        rest -= roots[:, :, k, None] * roots[:, None, :, k]
    return roots
