"""Cholesky factors and inverses of dense blocks, in place.

LAPACK does the work, in one call if the matrix is small. Ctrl-C cannot interrupt a call, so a large matrix is
worked through in panels of columns, by matrix products that each take a small part of a second.
"""

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats

_WHOLE = 3_000  # the most columns that LAPACK gets in one call
_WIDTHS = (64, 256)  # the least and the most columns in a panel
_PANEL_OPERATIONS = 1e10


def _panels(size: int) -> list[tuple[slice, slice]]:
    """Each panel's columns, and the rows below its diagonal block."""
    width = int(np.clip(_PANEL_OPERATIONS / size**2, *_WIDTHS))
    return [(slice(first, first + width), slice(first + width, None)) for first in range(0, size, width)]


def factor(matrix: Floats) -> bool:
    """Overwrite the lower triangle with its Cholesky factor. False if the matrix is not positive definite."""
    if len(matrix) <= _WHOLE:
        return lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1] == 0
    for own, below in _panels(len(matrix)):
        done = matrix[own.start :, : own.start]
        matrix[own.start :, own] -= (done[: own.stop - own.start] @ done.T).T
        try:
            matrix[own, own] = root = np.linalg.cholesky(matrix[own, own])
        except np.linalg.LinAlgError:
            return False
        matrix[below, own] = (np.linalg.inv(root) @ matrix[below, own].T).T
    return True


def invert(root: Floats) -> None:
    """Overwrite a Cholesky factor with the matrix's inverse, of which at least the lower triangle is set."""
    if len(root) <= _WHOLE:
        lapack.dpotri(root, lower=True, overwrite_c=True)
        return
    for own, below in reversed(_panels(len(root))):
        inverse = np.linalg.inv(root[own, own])
        multipliers = inverse.T @ root[below, own].T
        beside = -multipliers @ root[below, below].T
        root[own, own] = inverse.T @ inverse - beside @ multipliers.T
        root[own, below], root[below, own] = beside, beside.T


def mirror(matrix: Floats) -> None:
    """Copy the lower triangle to the upper."""
    for own, below in _panels(len(matrix)):
        matrix[own, own] = np.tril(matrix[own, own]) + np.tril(matrix[own, own], -1).T
        matrix[own, below] = matrix[below, own].T
