"""The array types that every stage passes on, and their cross-products."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
#: Indices of any width. Compiled loops read unsigned ones faster, since those cannot count from the end.
Indices = NDArray[np.integer]
Flags = NDArray[np.bool_]


def cross_products(columns: Any) -> Floats:
    """``columns @ columns.T``. For a few long rows, dot products are much faster than a matrix product."""
    if not isinstance(columns, np.ndarray):  # compressed columns know their own
        return columns.cross_products()
    if len(columns) > 8 or columns.shape[1] < 20_000 or not columns.flags.c_contiguous:
        return columns @ columns.T
    products = np.empty((len(columns),) * 2)
    for a, b in zip(*np.triu_indices(len(columns)), strict=True):
        products[a, b] = products[b, a] = columns[a] @ columns[b]
    return products
