"""Where a Cholesky factor fills in, and an order of the columns in which it fills in little.

A matrix is given by the `rows` and `columns` of its lower triangle, with the whole diagonal.
"""

from typing import NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Integers
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.ordering import group_order

_HUB = 10  # times the root of the size: the entries from which a row goes last, as in AMD


@compiled
def trace_fill(
    order: Integers,
    row_starts: Integers,
    columns: Integers,
    ends: Integers,
    rows: Integers,
    slots: Integers,
    parent: Integers,
    most: int,
) -> bool:
    """Walk the elimination tree row by row, advancing `ends` by one for each entry of a sparse column.

    There are as many sparse columns as `ends`. With an empty `rows` the entries are only counted, and the
    walk gives up beyond the `most`. Otherwise they are written, with the slots of the matrix's own.
    The tree's `parent`s are filled in where they equal the size.
    """
    size, head, writing = len(row_starts) - 1, len(ends), len(rows) > 0
    seen, total = np.full(size, size, np.intp), 0
    for row in range(size):
        for entry in order[row_starts[row] : row_starts[row + 1]]:
            column = columns[entry]
            while column < head and column <= row and seen[column] != row:
                if writing:
                    rows[ends[column]] = row
                ends[column] += 1
                total += 1
                seen[column] = row
                if parent[column] == size and column < row:
                    parent[column] = row
                column = parent[column]
            if writing and columns[entry] < head:
                slots[entry] = ends[columns[entry]] - 1
        if not writing and total > most:
            return False
    return True


class Fill(NamedTuple):
    """Each column's `counts` of entries in the factor and its `parent` in the elimination tree.

    Both are unfinished unless the factor `is_small` enough. `by_row` sorts the matrix's entries by row.
    """

    counts: Integers
    parent: Integers
    is_small: bool
    by_row: tuple[Integers, Integers]

    @classmethod
    def of(cls, size: int, rows: Integers, columns: Integers, most: int) -> Self:
        by_row, counts, parent = (
            group_order(rows, size),
            np.zeros(size, np.intp),
            np.full(size, size, np.intp),
        )
        is_small = trace_fill(*by_row, columns, counts, counts[:0], counts[:0], parent, most)
        return cls(counts, parent, is_small, by_row)


def minimum_degree(size: int, rows: Integers, columns: Integers, movable: int) -> Integers:
    """A new place for each column, by SuperLU's multiple minimum degree (Liu 1985). The first `movable` move.

    scipy gives that order only with a factor, so it is asked for an incomplete one that drops every entry.
    """
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spilu

    degrees = np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size)
    is_first = degrees <= 4  # two neighbours at most, as have tips and animals without offspring
    is_last = (degrees > _HUB * np.sqrt(size)) | (np.arange(size) >= movable)
    is_placed = is_first | is_last  # SuperLU is far slower with those
    kept = (rows == columns) | ~(is_placed[rows] | is_placed[columns])
    rows, columns = rows[kept].astype(np.intc), columns[kept].astype(np.intc)
    matrix = csc_array((np.where(rows == columns, 1.0, 1e-9), (rows, columns)), (size, size))
    factor = spilu(matrix, 1.0, 1, permc_spec="MMD_AT_PLUS_A", relax=1, options={"SymmetricMode": True})
    return np.argsort(np.argsort(np.where(is_last, size + np.arange(size), factor.perm_c - size * is_first)))


@compiled
def postorder(parent: Integers, movable: int) -> Integers:
    """New places, with the same fill, that make each subtree of the first `movable` columns a run."""
    sizes, places, ends = (
        np.ones(movable + 1, np.intp),
        np.arange(len(parent)),
        np.empty(movable + 1, np.intp),
    )
    for column in range(movable):
        sizes[min(parent[column], movable)] += sizes[column]
    ends[movable] = movable
    for column in range(movable - 1, -1, -1):
        above = min(parent[column], movable)
        places[column] = ends[column] = ends[above] - 1
        ends[above] -= sizes[column]
    return places


def moved(rows: Integers, columns: Integers, places: Integers) -> tuple[Integers, Integers]:
    """The lower triangle, once each row and column has gone to its place."""
    return np.maximum(places[rows], places[columns]), np.minimum(places[rows], places[columns])
