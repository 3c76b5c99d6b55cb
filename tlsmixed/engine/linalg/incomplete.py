"""An incomplete Cholesky factor of the H of crossed factors, and its derivative.

The latents are ordered level by level. The *head* is the largest factor, or a nest of the largest ones, and
eliminating it leaves the Schur complement S on the *tail*. The factor L is exact on the head. Of S it keeps
only each level's own block, so it has no more entries than H, and exists whenever H is positive definite. It
leaves ``L^-1 H L^-T = diag(I, T)``, where T has a unit diagonal, and is near I if levels have many rows.

Storage is by columns, each beginning with the reciprocal of its diagonal. Vectors are bundles of `lanes`.
"""

import math

import numpy as np

from tlsmixed.arrays import Floats, Indices, Integers
from tlsmixed.engine.linalg.supernodes import seek
from tlsmixed.numerics import lanes
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.lanes import each, read, total, write
from tlsmixed.numerics.ordering import group_order


@compiled
def _updated(starts: Indices, rows: Indices, head: int, k: int, end: int, slots: Indices) -> int:
    """List the slots that a column's entry `k` updates, with it and each later one. Returns their number.

    Two levels meet in all their latents or in none, so those in a block of the tail follow one another.
    """
    slot, stop = starts[rows[k]], starts[rows[k] + 1]
    count = end - k if rows[k] < head else stop - slot
    for m in range(count):
        slots[m] = seek(rows, slot + m, stop, rows[k + m]) if rows[k] < head else slot + m
    return count


@compiled
def _eliminate(starts: Indices, rows: Indices, store: Floats, head: int) -> bool:
    """Factor in place. A pivot that is not positive is replaced."""
    definite, slots = True, np.empty(len(starts), np.uintp)
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        if not store[first] > 0:
            store[first], definite = max(1.0, -store[first]), False
        store[first] = reciprocal = 1 / math.sqrt(store[first])
        for k in range(first + 1, end):
            store[k] *= reciprocal
        for k in range(first + 1, end):
            for m in range(_updated(starts, rows, head, k, end, slots)):
                store[slots[m]] -= store[k] * store[k + m]
    return definite


@compiled
def _reverse(starts: Indices, rows: Indices, store: Floats, head: int, slopes: Floats) -> None:
    """Turn a gradient in L into one in the matrix, in place, and add that of the log determinant."""
    slots = np.empty(len(starts), np.uintp)
    for column in range(len(starts) - 2, -1, -1):
        first, end = starts[column], starts[column + 1]
        for k in range(first + 1, end):
            for m in range(_updated(starts, rows, head, k, end, slots)):
                slopes[k] -= slopes[slots[m]] * store[k + m]
                slopes[k + m] -= slopes[slots[m]] * store[k]
        in_pivot = slopes[first] + 2 * store[first]
        for k in range(first + 1, end):
            slopes[k] *= store[first]
            in_pivot -= store[k] * slopes[k]
        slopes[first] = in_pivot * store[first] / 2


@compiled
def _forward(starts: Indices, rows: Indices, store: Floats, bundle: Floats, begin: int) -> None:
    """Overwrite a bundle, whose first row is that of the column `begin`, with ``L^-1`` times it."""
    for column in range(begin, len(starts) - 1):
        solved = read(bundle, column - begin) * each(store[starts[column]])
        write(bundle, column - begin, solved)
        for k in range(np.uintp(starts[column] + 1), np.uintp(starts[column + 1])):
            write(bundle, rows[k] - begin, read(bundle, rows[k] - begin) - each(store[k]) * solved)


@compiled
def _backward(starts: Indices, rows: Indices, store: Floats, bundle: Floats) -> None:
    """Overwrite a bundle with ``L^-T`` times it."""
    for column in range(len(starts) - 2, -1, -1):
        rest = read(bundle, column)
        for k in range(np.uintp(starts[column] + 1), np.uintp(starts[column + 1])):
            rest -= each(store[k]) * read(bundle, rows[k])
        write(bundle, column, rest * each(store[starts[column]]))


@compiled
def _multiply(starts: Indices, columns: Indices, values: Floats, bundle: Floats, out: Floats) -> None:
    """out = a matrix that is stored by rows, times a bundle."""
    for row in range(len(out)):
        product = each(0.0)
        for k in range(starts[row], starts[row + 1]):
            product += each(values[k]) * read(bundle, columns[k])
        write(out, row, product)


@compiled
def add_outer(
    out: Floats, rows: Indices, columns: Indices, left: Floats, weights: Floats, right: Floats
) -> None:
    """Add the weighted sum of the outer products of two bundles' vectors, at some entries only."""
    factor = read(weights, 0)
    for k in range(len(out)):
        out[k] += total(read(left, rows[k]) * factor * read(right, columns[k]))


class IncompletePattern:
    """The entries of L and of the tail's rows of H, from the lower triangle of H at ``(rows, columns)``.

    `levels` numbers each latent's level, and the first `head` latents are the head.
    Entries in rows beyond the `levels` are passed over.
    """

    def __init__(self, rows: Integers, columns: Integers, levels: Integers, head: int) -> None:
        self.size, self.head = size, _ = len(levels), head
        inside = np.flatnonzero(rows < size)
        by_row = inside[group_order(rows[inside], size)[0]]
        in_tail = by_row[columns[by_row] >= head]
        is_kept = rows < size
        is_kept[in_tail] = levels[rows[in_tail]] == levels[columns[in_tail]]
        kept = by_row[is_kept[by_row]]
        order, starts = group_order(columns[kept], size)
        #: For each entry of L, the entry of H that is in its place.
        self.sources = kept[order]
        self.starts, self.rows = starts, rows[self.sources].astype(np.uint32)
        blocks = self.sources[starts[head] :]
        #: The rows and columns of the tail's entries of L, counted from the tail's start.
        self.blocks = (rows[blocks] - head).astype(np.uint32), (columns[blocks] - head).astype(np.uint32)

        lower, upper = by_row[rows[by_row] >= head], in_tail[rows[in_tail] > columns[in_tail]]
        order, starts = group_order(np.concatenate([rows[lower], columns[upper]]) - head, size - head)
        self.tail_sources, self.tail_starts = np.concatenate([lower, upper])[order], starts.astype(np.uintp)
        self.tail_columns = np.concatenate([columns[lower], rows[upper]])[order].astype(np.uint32)


class IncompleteFactor:
    """L for the `entries` of H. If `definite` is false, H is not positive definite."""

    def __init__(self, pattern: IncompletePattern, entries: Floats) -> None:
        self.pattern, self._store = pattern, entries[pattern.sources]
        self._arrays = pattern.starts, pattern.rows, self._store
        self._tail_rows = pattern.tail_starts, pattern.tail_columns, entries[pattern.tail_sources]
        self.definite = _eliminate(*self._arrays, pattern.head)

    def pivots(self) -> Floats:
        """The squares of the diagonal."""
        return self._store[self.pattern.starts[:-1]] ** -2

    def forward(self, bundle: Floats) -> None:
        _forward(*self._arrays, bundle, 0)

    def backward(self, bundle: Floats) -> None:
        _backward(*self._arrays, bundle)

    def extended(self, tail: Floats) -> tuple[Floats, Floats]:
        """For a bundle y on the tail: ``x = L^-T (0, y)``, for which ``x' H x = y' T y``, and ``T y``."""
        whole, product = lanes.zeros(self.pattern.size), lanes.zeros(len(tail))
        whole[self.pattern.head :] = tail
        self.backward(whole)
        _multiply(*self._tail_rows, whole, product)
        _forward(*self._arrays, product, self.pattern.head)
        return whole, product

    def times(self, tail: Floats) -> Floats:
        """T times a bundle."""
        return self.extended(tail)[1]

    def add_gradient(self, out: Floats, in_blocks: Floats) -> None:
        """Add the gradient of ``log det(L L') + f(L)`` in H, halved off the diagonal, as an inverse is.

        f depends on the tail's blocks alone, and has the gradient `in_blocks`.
        """
        slopes = np.zeros(len(self._store))
        slopes[len(slopes) - len(in_blocks) :] = in_blocks
        _reverse(*self._arrays, self.pattern.head, slopes)
        slopes[self.pattern.starts[:-1]] *= 2
        out[self.pattern.sources] += slopes / 2
