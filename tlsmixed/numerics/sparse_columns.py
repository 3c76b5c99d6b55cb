"""Columns that are combinations of sparse ones, as the whitened indicators of a factor's levels are.

Whitening fills a design in. Kept as the sparse design and its triangular transform, the same columns cost a
few entries a row, and the transform is applied to the sums over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.linalg import block_diag

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics import dense
from tlsmixed.numerics.jit import compiled

#: A matrix is worth compressing from so many columns and entries, if no more than this share is not zero.
_LEAST_COLUMNS, _LEAST_ENTRIES, _MOST_FILLED = 64, 50_000, 0.1
_PANEL = 128  # columns

#: A design matrix: an array, or scipy's `csr_array` if it is large and mostly zeros.
Coded = Any
#: The columns of a design, one a row: an array, or `SparseColumns`.
Columns = Any


def gains_by_compression(rows: int, columns: int, entries: int) -> bool:
    """Whether a matrix is large and empty enough, with so many `entries` that are not zero."""
    size = rows * columns
    return columns >= _LEAST_COLUMNS and size >= _LEAST_ENTRIES and entries <= _MOST_FILLED * size


def filled(matrix: Coded) -> Floats:
    """The matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray("F")


def compressed(matrix: Floats) -> Coded:
    """The matrix as a `csr_array` if it gains by that, and otherwise as it is."""
    rows, columns = matrix.shape
    if not gains_by_compression(rows, columns, 0):
        return matrix
    from scipy.sparse import csr_array

    order: Any = "F" if matrix.flags.f_contiguous else "C"
    flat = matrix.ravel(order)
    if not gains_by_compression(rows, columns, int(np.count_nonzero(is_entry := flat != 0))):
        return matrix
    at = np.flatnonzero(is_entry)
    return csr_array((flat[at], np.unravel_index(at, matrix.shape, order)), matrix.shape)


def some_columns(matrix: Coded, kept: Integers) -> Coded:
    """Those columns of a matrix, compressed if they gain by that."""
    if isinstance(matrix, np.ndarray):
        return compressed(matrix.take(kept, axis=1))
    part = matrix[:, kept]
    return part if gains_by_compression(part.shape[0], len(kept), part.nnz) else filled(part)


def entries_by_row(matrix: Coded) -> tuple[Integers, Floats]:
    """The columns and the values of each row's entries, padded with zeros to the same number."""
    if isinstance(matrix, np.ndarray):
        return np.indices(matrix.shape)[1], matrix
    matrix, counts = matrix.sorted_indices(), np.diff(matrix.indptr)
    is_entry = np.arange(counts.max(initial=0)) < counts[:, None]
    places, values = np.zeros(is_entry.shape, np.intp), np.zeros(is_entry.shape)
    places[is_entry], values[is_entry] = matrix.indices, matrix.data
    return places, values


def row_keys(matrix: Coded) -> Floats:
    """An array of few columns, whose rows are equal just where the matrix's are."""
    return matrix if isinstance(matrix, np.ndarray) else np.hstack(entries_by_row(matrix))


@compiled
def _add_products(
    out: Floats, starts: Integers, places: Integers, values: Floats, which: Integers, weights: Floats
) -> None:
    """out[j, k] += x[j] * x[k] * weights[which[j], which[k]], summed over compressed rows."""
    for i in range(len(starts) - 1):
        for a in range(starts[i], starts[i + 1]):
            j = places[a]
            for b in range(starts[i], starts[i + 1]):
                out[j, places[b]] += values[a] * values[b] * weights[which[j], which[places[b]], i]


@dataclass(frozen=True, eq=False)
class SparseColumns(NDArrayOperatorsMixin):
    """The array ``(stored @ transform).T``, with a column of the design in each of its rows.

    Products, scaling by rows of the data, and the choice of rows or of whole predictors keep this form. For
    anything else numpy gets the filled array, which is then kept.

    Attributes
    ----------
    stored
        A `csr_array`, with a row for each row of the data.
    transform
        Where a method takes `which`, the columns that it combines must agree.
    firsts
        For each stored column, the first of these columns that may use it. They never fall. An upper
        triangular transform has 0, 1, 2 and so on, and centred columns have one more stored, of ones.
    """

    stored: Any
    transform: Floats
    firsts: Integers
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.stored.shape[0]

    def __len__(self) -> int:
        return self.transform.shape[1]

    @cached_property
    def _filled(self) -> Floats:
        return np.ascontiguousarray((self.stored @ self.transform).T)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._filled, dtype, copy=copy)

    @property
    def T(self) -> Floats:
        return self._filled.T

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and len(inputs) == 2 and not options:
            other = np.asarray(inputs[1] if inputs[0] is self else inputs[0])
            if ufunc is np.matmul and other.ndim <= 2:
                if inputs[0] is self:
                    return self.transform.T @ (self.stored.T @ other)
                return (self.stored @ (self.transform @ other.T)).T
            if ufunc is np.multiply and other.ndim <= 1:
                return self._scaled(np.broadcast_to(other, self.shape[1]))
        arrays = (each._filled if isinstance(each, SparseColumns) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def _scaled(self, factors: Floats) -> Self:
        stored = self.stored.copy()
        stored.data *= factors[self._rows]
        return type(self)(stored, self.transform, self.firsts)

    @cached_property
    def _rows(self) -> Integers:
        """The row of each stored entry."""
        return np.repeat(np.arange(self.shape[1]), np.diff(self.stored.indptr))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            columns, rows = key
            is_part = isinstance(columns, slice) and np.ndim(rows) == 1
            return self.take(rows)._filled[columns] if is_part else self._filled[key]
        kept = np.arange(len(self))[key]
        if kept.shape == (len(self),) and (np.diff(kept) > 0).all():
            return self
        if np.ndim(kept) != 1 or (np.diff(kept) <= 0).any():
            return self._filled[key]
        chosen, own = self.transform.take(kept, axis=1), np.flatnonzero(np.isin(self.firsts, kept))
        if len(kept) < _LEAST_COLUMNS or np.delete(chosen, own, axis=0).any():
            return np.ascontiguousarray((self.stored @ chosen).T)
        return type(self)(self.stored[:, own], chosen[own], np.searchsorted(kept, self.firsts[own]))

    def take(self, rows: Integers | slice, axis: int = 1) -> Self:
        """The columns at some rows of the data."""
        assert axis == 1
        is_whole = isinstance(rows, slice) and rows == slice(None)
        return self if is_whole else type(self)(self.stored[rows], self.transform, self.firsts)

    def combinations(self, which: Integers, count: int, coefficients: Floats) -> Floats:
        """For each k below `count`, the coefficients times the columns j with ``which[j] == k``."""
        apart = (self.transform @ coefficients)[:, None] * (which[self.firsts, None] == np.arange(count))
        return np.ascontiguousarray((self.stored @ apart).T)

    def sums(self, which: Integers, weights: Floats, codes: Integers | None = None, size: int = 1) -> Floats:
        """Each column j times ``weights[which[j]]``, summed within each of `size` levels."""
        places, rows = self.stored.indices.astype(np.intp, copy=False), self._rows
        terms, count = self.stored.data * weights[which[self.firsts][places], rows], len(self.firsts)
        if codes is not None and len(terms) <= _MOST_FILLED * count * size:  # each level has few columns
            from scipy.sparse import csr_array

            return (csr_array((terms, (codes[rows], places)), (size, count)) @ self.transform).T
        sums = np.bincount(places if codes is None else places * size + codes[rows], terms, count * size)
        return self.transform.T @ sums.reshape(-1, size)

    def products(self, which: Integers, weights: Floats) -> Floats:
        """The cross-products of the columns, those of j and k weighted by ``weights[which[j], which[k]]``."""
        stored, out = self.stored, np.zeros((len(self.firsts),) * 2)
        starts, places = (each.astype(np.intp, copy=False) for each in (stored.indptr, stored.indices))
        _add_products(out, starts, places, stored.data, which[self.firsts], np.ascontiguousarray(weights))
        half, out = compressed(out) @ self.transform, out[: len(self), : len(self)]
        for first in range(0, len(self), _PANEL):  # a triangle of a triangular product, a sixth of the work
            panel, used = slice(first, first + _PANEL), np.searchsorted(self.firsts, first + _PANEL)
            out[panel, first:] = self.transform[:used, panel].T @ half[:used, first:]
        dense.mirror(out.T)
        return out

    def cross_products(self) -> Floats:
        return self.products(np.zeros(len(self), np.intp), np.ones((1, 1, self.shape[1])))


def stacked(parts: Sequence[Columns]) -> Columns:
    """The columns of all the parts, in one array."""
    if not any(isinstance(each, SparseColumns) for each in parts):
        return np.ascontiguousarray(np.concatenate(parts), float)
    from scipy.sparse import csr_array, hstack

    each = [
        part
        if isinstance(part, SparseColumns)
        else SparseColumns(csr_array(part.T), np.eye(len(part)), np.arange(len(part)))
        for part in parts
    ]
    stored = hstack([part.stored for part in each], "csr", float)
    starts = np.cumsum([0, *map(len, each)])
    firsts = np.concatenate([part.firsts + start for part, start in zip(each, starts, strict=False)])
    return SparseColumns(stored, block_diag(*(part.transform for part in each)), firsts)
