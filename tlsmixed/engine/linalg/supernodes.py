"""Runs of a factor's columns that are nearly alike, and so can be worked on as one dense panel.

A panel's rows are the run's own and some later ones. They hold the rows of all its columns, and the factor
has an entry for every pair of the later ones. The store is laid out as `cholesky` says.
"""

import numpy as np
from scipy.linalg import blas

from tlsmixed.arrays import Floats, Indices, Integers
from tlsmixed.numerics import dense
from tlsmixed.numerics.jit import compiled

_PADDING = (1.2, 16)  # the most that a column may grow by in a panel: a factor, and then a number of entries
_WORTHWHILE = 30_000  # sparse operations, from which a panel is quicker
_NARROWEST = 3


@compiled
def _run_ends(counts: Integers, parent: Integers, factor: float, more: int) -> Integers:
    """For each column, the end of its run. A run grows downwards, by columns whose parent is in it."""
    stops, last = np.empty(len(counts), np.intp), len(counts) - 1
    for column in range(len(counts) - 1, -1, -1):
        if parent[column] > last or counts[last] + last - column > factor * counts[column] + more:
            last = column
        stops[column] = last + 1
    return stops


def supernodes(counts: Integers, parent: Integers) -> list[tuple[int, int]]:
    """The runs of columns that are worth a panel, from each column's entries and its parent."""
    stops, begins = np.unique(_run_ends(counts, parent, *_PADDING), return_index=True)
    work = np.append(0, np.cumsum(counts**2))
    worth = (work[stops] - work[begins] > _WORTHWHILE) & (stops - begins >= _NARROWEST)
    return list(zip(begins[worth].tolist(), stops[worth].tolist(), strict=True))


@compiled
def seek(rows: Indices, slot: int, end: int, row: int) -> int:
    """The slot of `row` in the rest of a column, which is most often next, or in an unbroken run of rows."""
    if rows[slot] == row:
        return slot
    high = min(slot + row - rows[slot], end - 1)
    if rows[high] == row:
        return high
    while high - slot > 8:
        middle = (slot + high) >> 1
        slot, high = (middle, high) if rows[middle] <= row else (slot, middle)
    while rows[slot] != row:
        slot += 1
    return slot


@compiled
def _copy_panel(
    starts: Integers, rows: Integers, store: Floats, begin: int, places: Integers, panel: Floats, back: bool
) -> None:
    """Copy a run's columns to the rows of `panel`, or `back`. The factor's rows have `places` in it."""
    for j in range(len(panel)):
        for k in range(starts[begin + j], starts[begin + j + 1]):
            if back:
                store[k] = panel[j, places[rows[k]]]
            else:
                panel[j, places[rows[k]]] = store[k]


@compiled
def _visit_pairs(
    starts: Integers, rows: Integers, store: Floats, tail: int, later: Integers, block: Floats, subtract: bool
) -> None:
    """Read the entries among the `later` rows into `block`'s upper triangle, or `subtract` it from them.

    Neighbouring columns often have the same rows. The slots of one then follow from those of the one before.
    """
    head, slots = len(starts) - 1, np.empty(len(later), np.intp)
    for j in range(len(later)):
        target, shift, values = later[j], 0, block[j]
        if target >= head:
            shift, slots = starts[head] + (target - head) * tail - head, later
        else:
            slot, end = starts[target], starts[target + 1]
            growth = end - starts[later[j - 1] + 1] if j else 0
            for i in range(j, len(later)):
                guess = slots[i] + growth if j else slot
                slot = (
                    guess
                    if slot <= guess < end and rows[guess] == later[i]
                    else seek(rows, slot, end, later[i])
                )
                slots[i] = slot
        for i in range(np.uintp(j), np.uintp(len(later))):
            if subtract:
                store[np.uintp(shift + slots[i])] -= values[i]
            else:
                values[i] = store[np.uintp(shift + slots[i])]


@compiled
def _put_columns(out: Floats, places: Integers, values: Floats) -> None:
    """``out[:, places] = values``, which numpy does column by column, and far more slowly."""
    for j in range(len(out)):
        for i in range(len(places)):
            out[j, np.uintp(places[i])] = values[j, i]


class Panel:
    """The tail's columns from `begin` up to `stop`, which are zero below that but for the `later` rows.

    The sparse columns before the tail have these `starts` and `rows`.
    """

    def __init__(
        self, starts: Integers, rows: Integers, tail: int, begin: int, stop: int, later: Integers
    ) -> None:
        self._columns, self._tail, self._begin, self._width = (starts, rows), tail, begin, stop - begin
        self._later = later

    def _in_tail(self, store: Floats) -> tuple[Floats, slice, Integers]:
        """The panel's columns as the rows of an array, and the places there of its own and later rows."""
        head = len(self._columns[0]) - 1
        own = slice(self._begin - head, self._begin - head + self._width)
        return store[-(self._tail**2) :].reshape(self._tail, -1)[own], own, self._later - head

    def _read(self, store: Floats) -> tuple[Floats, Floats]:
        """The square on the diagonal, and what is below it."""
        columns, own, later = self._in_tail(store)
        return columns[:, own].copy().T, columns.take(later, axis=1).T

    def _write(self, store: Floats, square: Floats, below: Floats) -> None:
        columns, own, later = self._in_tail(store)
        columns[:, own] = square.T
        _put_columns(columns, later, below.T)

    def _read_factor(self, store: Floats) -> tuple[Floats, Floats]:
        return self._read(store)

    def _write_factor(self, store: Floats, square: Floats, below: Floats) -> None:
        self._write(store, square, below)

    def eliminate(self, store: Floats) -> float | None:
        """Factor the run, update the rest, and give the log of its pivots. None, if one is not positive."""
        square, below = self._read(store)
        if not dense.factor(square):
            return None
        if len(below):
            below = blas.dtrsm(1.0, square, below, side=True, lower=True, trans_a=True, overwrite_b=True)
            update = blas.dsyrk(1.0, below, lower=True)
            _visit_pairs(*self._columns, store, self._tail, self._later, update.T, True)
        self._write_factor(store, square, below)
        return 2 * np.log(square.diagonal()).sum()

    def invert(self, store: Floats, inverse: Floats) -> None:
        """Fill the run's columns of `inverse`. All after it are in place."""
        own, below = self._read_factor(store)
        if len(below):
            multipliers = blas.dtrsm(1.0, own, below, side=True, lower=True, overwrite_b=True)
        dense.invert(own)
        if len(below):
            known = np.empty((len(below),) * 2, order="F")
            _visit_pairs(*self._columns, inverse, self._tail, self._later, known.T, False)
            below = blas.dsymm(-1.0, known, multipliers, lower=True)
            own = blas.dgemm(-1.0, multipliers, below, 1.0, own, trans_a=True, overwrite_c=True)
        self._write(inverse, own, below)


class Supernode(Panel):
    """A panel of the sparse columns, which hold the factor as L D L'."""

    def __init__(self, starts: Integers, rows: Integers, tail: int, begin: int, stop: int) -> None:
        super().__init__(starts, rows, tail, begin, stop, rows[starts[stop - 1] + 1 : starts[stop]])

    def _copy(self, store: Floats, panel: Floats, back: bool) -> Floats:
        places = np.empty(len(self._columns[0]) + self._tail, np.intp)
        places[np.append(self._begin + np.arange(self._width), self._later)] = np.arange(len(panel))
        _copy_panel(*self._columns, store, self._begin, places, panel.T, back)
        return panel

    def _read(self, store: Floats) -> tuple[Floats, Floats]:
        panel = self._copy(store, np.zeros((self._width + len(self._later), self._width), order="F"), False)
        return np.asfortranarray(panel[: self._width]), np.asfortranarray(panel[self._width :])

    def _write(self, store: Floats, square: Floats, below: Floats) -> None:
        self._copy(store, np.ascontiguousarray(np.hstack([square.T, below.T])).T, True)

    def _read_factor(self, store: Floats) -> tuple[Floats, Floats]:
        square, below = self._read(store)
        roots = square.diagonal() ** -0.5
        np.fill_diagonal(square, 1)
        return square * roots, below * roots

    def _write_factor(self, store: Floats, square: Floats, below: Floats) -> None:
        roots = square.diagonal()
        np.fill_diagonal(unit := square / roots, roots**-2)
        self._write(store, unit, below / roots)
