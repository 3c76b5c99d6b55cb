"""Factor a sparse symmetric matrix as L D L', with a dense tail that LAPACK handles.

With effects ordered by falling number of levels, one grouping factor or a nest of them gives independent
small blocks and no tail. Crossed factors fill in once the largest is eliminated. That part is stored as
dense, though `tail_order` may find panels in it that leave most of it zero.
A pedigree or a tree has no such order, and is given one by `fill`. It fills in at many places, which are
worked on as `supernodes`. The same storage yields the inverse on the matrix's own pattern (Takahashi, Fagan
and Chen 1973).

Storage is one array: the sparse columns, each beginning with its diagonal, then the tail column by column.
"""

import math
import threading
import weakref
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.known import DensePrecision
from tlsmixed.engine.linalg import fill
from tlsmixed.engine.linalg.supernodes import Panel, Supernode, seek, supernodes
from tlsmixed.engine.linalg.tail_order import tail_panels
from tlsmixed.errors import DataError
from tlsmixed.numerics import dense
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.ordering import group_order

#: The most effects in the dense part. Its factor and inverse then take about 2 GiB each.
MAX_DENSE = 16_000
_RUN = 200_000_000  # sparse operations in one compiled call
_LARGE = 2**24  # bytes, from which a factor's store may be freed
_BUDGET = 2**30  # bytes, of all the large stores that are kept
_SHORT_COLUMN = 32  # entries; a factor with no longer column stays wholly sparse
_LITTLE_FILL = 2  # entries of the factor to one of the matrix, up to which no other order is sought
_ORDERED = range(500, 3_000)  # the sizes of a tail in which zeros are sought
_DENSE_SPEED = 40  # dense operations in the time of a sparse one
# What is added to the diagonal of the dense part, in turn, until it is positive definite.
_SHIFTS = (0.0, *(10.0**power for power in range(13)))


@compiled
def _eliminate(
    starts: Integers, rows: Integers, store: Floats, tail: int, begin: int, stop: int
) -> tuple[float, bool]:
    """Factor a run of sparse columns, and update the rest. A pivot that is not positive is replaced."""
    head = len(starts) - 1
    log_det, product, definite = 0.0, 1.0, True
    for column in range(begin, stop):
        first, end = starts[column], starts[column + 1]
        if not store[first] > 0:
            store[first], definite = max(1.0, -store[first]), False
        product *= store[first]
        if not 1e-100 < product < 1e100:
            log_det, product = log_det + math.log(product), 1.0
        store[first] = 1 / store[first]
        for k in range(first + 1, end):
            multiplier, target = store[k] * store[first], rows[k]
            if target < head:
                slot = starts[target] - 1
                for i in range(k, end):
                    slot = seek(rows, slot + 1, starts[target + 1], rows[i])
                    store[slot] -= multiplier * store[i]
            else:
                slot = starts[head] + (target - head) * tail - head
                for i in range(np.uintp(k), np.uintp(end)):
                    store[np.uintp(slot + rows[i])] -= multiplier * store[i]
            store[k] = multiplier
    return log_det + math.log(product), definite


@compiled
def _substitute(starts: Integers, rows: Integers, store: Floats, sides: Floats, forward: bool) -> None:
    head = len(starts) - 1
    for index in range(len(sides)):
        side = sides[index]
        if forward:
            for column in range(head):
                solved = side[column]
                for k in range(np.uintp(starts[column] + 1), np.uintp(starts[column + 1])):
                    side[np.uintp(rows[k])] -= store[k] * solved
                side[column] = solved * store[starts[column]]
        elif starts[head] > head:
            for column in range(head - 1, -1, -1):
                rest = side[column]
                for k in range(np.uintp(starts[column] + 1), np.uintp(starts[column + 1])):
                    rest -= store[k] * side[np.uintp(rows[k])]
                side[column] = rest


@compiled
def _invert(
    starts: Integers, rows: Integers, store: Floats, inverse: Floats, tail: int, begin: int, stop: int
) -> None:
    """Fill a run of sparse columns of `inverse`, from its last to its first. All after it are in place."""
    head = len(starts) - 1
    for column in range(stop - 1, begin - 1, -1):
        first, end = starts[column], starts[column + 1]
        for k in range(first + 1, end):
            inverse[k] = 0.0
        diagonal = store[first]
        for k in range(first + 1, end):
            target, own = rows[k], store[k]
            slot = starts[target] if target < head else starts[head] + (target - head) * tail - head
            total = own * inverse[slot if target < head else slot + target]
            for i in range(np.uintp(k + 1), np.uintp(end)):
                if target < head:
                    slot = seek(rows, slot + 1, starts[target + 1], rows[i])
                known = inverse[np.uintp(slot if target < head else slot + rows[i])]
                total += store[i] * known
                inverse[i] -= own * known
            inverse[k] -= total
            diagonal -= store[k] * inverse[k]
        inverse[first] = diagonal


class Pattern:
    """Where the factor of a matrix with entries at ``(rows, columns)`` is not zero.

    The entries are those of the lower triangle, with the whole diagonal, each given once. To them are added
    the `precisions`, each at its own run of rows and columns. With `reorder`, the factor takes the columns in
    an order of its own if that of the matrix would fill it in. Only its `pivots` show that. `traced`
    is the fill in the matrix's order, if that is known.
    """

    #: An exact factor adds none to the log likelihood.
    noise = None

    def __init__(
        self,
        size: int,
        rows: Integers,
        columns: Integers,
        precisions: Sequence[tuple[slice, DensePrecision]] = (),
        reorder: bool = False,
        traced: fill.Fill | None = None,
    ) -> None:
        first = min((strip.start for strip, _ in precisions), default=size)
        most = MAX_DENSE * MAX_DENSE // 2 + len(rows)
        traced = traced or fill.Fill.of(size, rows, columns, _LITTLE_FILL * len(rows) if reorder else most)
        #: Each column's place in the factor and each place's column, if they differ.
        self.permutation: tuple[Integers, Integers] | None = None
        if reorder and not traced.is_small:
            places = fill.minimum_degree(size, rows, columns, first)
            traced = fill.Fill.of(size, *fill.moved(rows, columns, places), most)
            places = fill.postorder(traced.parent, first)[places]
            rows, columns = fill.moved(rows, columns, places)
            self.permutation = places, np.argsort(places)
            traced = fill.Fill.of(size, rows, columns, most) if traced.is_small else traced
        counts, parent = traced.counts, traced.parent
        counts[first:] = np.arange(size - first, 0, -1)
        panels = supernodes(counts[:first], parent) if self.permutation else []
        if not panels:
            head = min(_cheapest_split(counts), first)
        else:
            head = panels.pop()[0] if panels[-1][1] == size else first
        self.tail = size - head
        #: The work of a factorisation, as far as it is dense.
        self.work = float(self.tail) ** 3
        #: The precisions by their places in the tail. `ties` are those that have tied levels.
        self.precisions = [(slice(at.start - head, at.stop - head), each) for at, each in precisions]
        self.ties = [(at, each) for at, each in self.precisions if len(each.tied)]
        if not traced.is_small or self.tail > MAX_DENSE:
            least = max(self.tail, MAX_DENSE + 1)
            raise DataError(
                f"Crossing or a known covariance joins at least {least:,} of the {size:,} random effects "
                f"in one dense block, which needs {16 * least**2 / 2**30:,.0f} GiB or more. The limit is "
                f"{MAX_DENSE:,} effects. Leave `solver` at 'auto', drop or coarsen the factor with the "
                "second most levels, or give the known covariance fewer effects. From a pedigree, drop the "
                "animals that have neither data nor descendants with data, or the earliest generations."
            )
        self.starts = np.zeros(head + 1, np.intp)
        np.cumsum(counts[:head], out=self.starts[1:])
        self.rows, self.slots = np.empty(self.starts[-1], np.intp), np.empty(len(rows), np.intp)
        fill.trace_fill(*traced.by_row, columns, self.starts[:-1].copy(), self.rows, self.slots, parent, most)
        #: The panels of the tail, unless it is worked on whole.
        self.tail_panels: list[Panel] = []
        may_order = self.tail in _ORDERED and not (self.permutation or precisions)
        if may_order and (ordered := tail_panels(self.starts, self.rows, rows, columns, size)):
            places, parent = ordered[0], np.full(size, size, np.intp)
            self.permutation, (rows, columns) = (
                (places, np.argsort(places)),
                fill.moved(rows, columns, places),
            )
            by_row = group_order(rows, size)
            fill.trace_fill(*by_row, columns, self.starts[:-1].copy(), self.rows, self.slots, parent, most)
            self.tail_panels = [Panel(self.starts, self.rows, self.tail, *each) for each in ordered[1]]
        if self.tail:
            dense_slots = len(self.rows) + (columns - head) * self.tail + rows - head
            self.slots = np.where(columns < head, self.slots, dense_slots)
        #: The sparse columns, in runs that are short enough for Ctrl-C to take effect between them.
        self.runs = [(0, head)]
        #: Those of the runs that are dense panels.
        self.panels = {run: Supernode(self.starts, self.rows, self.tail, *run) for run in panels}
        if panels:
            self.runs = list(pairwise(np.unique([(0, head), *panels]).tolist()))
        elif (work := int(counts[:head] @ counts[:head])) > _RUN:
            edges = np.searchsorted(np.cumsum(counts[:head] ** 2), np.arange(0, work, _RUN))
            self.runs = list(pairwise([*edges.tolist(), head]))

    def block(self, store: Floats) -> Floats:
        """The tail's part of a store, as LAPACK reads it."""
        return store[len(self.rows) :].reshape(self.tail, self.tail).T

    def factor(self, entries: Floats) -> "Cholesky":
        """Factor the matrix, or a positive definite one near it if it is not."""
        size = len(self.rows) + self.tail**2
        if 8 * size < _LARGE:
            return Cholesky(self, *self.factored(entries))
        return _LargeCholesky(self, entries, 8 * size)

    def factored(self, entries: Floats) -> tuple[Floats, float, bool]:
        """The store, the log determinant, and whether the matrix is positive definite."""
        store = np.zeros(len(self.rows) + self.tail**2)
        for shift in _SHIFTS:
            if shift:
                store[:] = 0
            store[self.slots] = entries
            log_det, definite = 0.0, True
            for run in self.runs:
                part, is_definite = self.panels[run].eliminate(store) if run in self.panels else None, True
                if part is None:
                    part, is_definite = _eliminate(self.starts, self.rows, store, self.tail, *run)
                log_det, definite = log_det + part, definite and is_definite
            if not self.tail:
                return store, log_det, definite
            self._add_precisions(self.block(store))
            pivots = store[len(self.rows) :: self.tail + 1]
            pivots += shift
            if self._factor_tail(store):
                return store, log_det + 2 * np.log(pivots).sum(), definite and shift == 0
        store[:] = np.nan
        return store, np.nan, False

    def _factor_tail(self, store: Floats) -> bool:
        if self.tail_panels:
            return all(panel.eliminate(store) is not None for panel in self.tail_panels)
        return dense.factor(self.block(store))

    def _add_precisions(self, block: Floats) -> None:
        if self.ties:
            dense.mirror(block)
        for at, precision in self.ties:
            precision.gather(block[:, at])
            precision.gather(block.T[:, at])
        for at, precision in self.precisions:
            precision.add_to(block[at, at])


def _cheapest_split(counts: Integers) -> int:
    """How many columns to keep sparse. One of c entries takes c^2 operations, and t dense ones t^3 / 3."""
    if not len(counts) or counts.max() <= _SHORT_COLUMN:
        return len(counts)
    sparse = np.concatenate([[0], np.cumsum(counts.astype(float) ** 2)])
    return int(np.argmin(sparse + np.arange(len(counts), -1.0, -1) ** 3 / (3 * _DENSE_SPEED)))


class Cholesky:
    """A factored matrix. If `definite` is false, it is a positive definite one near the matrix given."""

    def __init__(self, pattern: Pattern, store: Floats, log_det: float, definite: bool) -> None:
        self.pattern, self.log_det, self.definite = pattern, log_det, definite
        self._store: Floats | None = store

    @property
    def store(self) -> Floats:
        assert self._store is not None
        return self._store

    def pivots(self) -> Floats:
        """D for the sparse columns."""
        return 1 / self.store[self.pattern.starts[:-1]]

    def solve(self, sides: Floats) -> Floats:
        """Overwrite each row of `sides` with its solution."""
        if not self.pattern.permutation:
            return self._solve(sides)
        places, columns = self.pattern.permutation
        return self._solve(sides.take(columns, axis=1)).take(places, axis=1, out=sides)

    def _solve(self, sides: Floats) -> Floats:
        pattern, store = self.pattern, self.store
        _substitute(pattern.starts, pattern.rows, store, sides, True)
        if pattern.tail and len(sides):
            tail = sides[:, -pattern.tail :]
            for at, precision in pattern.ties:
                precision.gather(tail[:, at])
            tail[:] = lapack.dpotrs(pattern.block(store), tail.T, lower=True)[0].T
            for at, precision in pattern.ties:
                precision.spread(tail[:, at])
        _substitute(pattern.starts, pattern.rows, store, sides, False)
        return sides

    def inverse(self) -> Floats:
        """The inverse at the entries of the matrix."""
        store = self.store
        return self._inverse(store, np.empty_like(store) if self.pattern.tail_panels else store.copy())

    def _inverse(self, store: Floats, inverse: Floats) -> Floats:
        """Overwrite `inverse`. A tail without panels must be in it already, and is not read from `store`."""
        pattern = self.pattern
        for panel in reversed(pattern.tail_panels):
            panel.invert(store, inverse)
        if pattern.tail and not pattern.tail_panels:
            dense.invert(block := pattern.block(inverse))
            if pattern.ties:
                dense.mirror(block)
            for at, precision in pattern.ties:
                precision.spread(block[:, at])
                precision.spread(block.T[:, at])
        for run in reversed(pattern.runs):
            if run in pattern.panels:
                pattern.panels[run].invert(store, inverse)
            else:
                _invert(pattern.starts, pattern.rows, store, inverse, pattern.tail, *run)
        return inverse[pattern.slots]


class _LargeCholesky(Cholesky):
    """A factor whose store may be freed, since a search holds many points and each has a factor.

    The latest stores are kept, up to a budget. A freed one is computed again on demand, to the same numbers.
    """

    _kept: ClassVar[weakref.WeakKeyDictionary["_LargeCholesky", int]] = weakref.WeakKeyDictionary()
    _lock = threading.RLock()

    def __init__(self, pattern: Pattern, entries: Floats, size: int) -> None:
        self.pattern, self._entries, self._size = pattern, entries, size
        self._factor()

    @property
    def store(self) -> Floats:
        store = self._store
        return self._factor() if store is None else store

    def solve(self, sides: Floats) -> Floats:
        with self._lock:  # another thread could be inverting the store
            return super().solve(sides)

    def inverse(self) -> Floats:
        if 2 * self._size <= _BUDGET or self.pattern.tail_panels:
            return super().inverse()
        with self._lock:  # there is no room for a copy, so the store is used up
            store, self._store = self.store, None
            del self._kept[self]
        return self._inverse(store[: len(self.pattern.rows)].copy(), store)

    def _factor(self) -> Floats:
        with self._lock:
            room = min(_BUDGET, max(_BUDGET // 4, 2 * self._size))
            while sum((kept := dict(self._kept)).values()) + self._size > room and kept:
                oldest = next(iter(kept))
                oldest._store = None
                del self._kept[oldest]
        store, self.log_det, self.definite = self.pattern.factored(self._entries)
        with self._lock:
            self._store, self._kept[self] = store, self._size
        return store

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_store": None}
