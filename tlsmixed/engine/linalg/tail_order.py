"""An order of a factor's dense tail in which most of it stays zero, cut into panels.

Real crossings are seldom random: a student meets the lecturers of a few departments. The tail then has sets
of columns that share their few rows. Each panel begins at a column of least degree, and takes in the columns
that add the fewest rows for as long as that lowers its work for each column.
"""

import numpy as np

from tlsmixed.arrays import Flags, Integers
from tlsmixed.numerics.jit import compiled

# A panel's overheads, as in the cube of a dense block's size: for each pair of its later rows, and in all.
_A_PAIR, _A_PANEL = 30.0, 1.5e6
_LOOK_AHEAD = 60  # columns
_NEARLY_ALL = 0.9
#: The share of the whole tail's work above which panels are not worth their copying.
_WORTHWHILE = 0.7


@compiled
def _join_rows(starts: Integers, rows: Integers, joined: Flags) -> None:
    """Mark the pairs of the tail's rows that share a sparse column, in the upper triangle."""
    head = len(starts) - 1
    for column in range(head):
        own = rows[starts[column] + 1 : starts[column + 1]]
        if len(own) and own[0] >= head:  # otherwise a later column has all these rows
            for k in range(len(own)):
                marks = joined[own[k] - head]
                for i in range(k, len(own)):
                    marks[np.uintp(own[i] - head)] = True


@compiled
def _grow_panel(joined: Flags, is_left: Flags, outside: Integers, taken: Integers) -> int:
    """List columns in `taken`, and say how many of them are best. `outside` begins as their degrees."""
    size, reached, least, best = len(joined), 0, np.inf, 0
    is_new = is_left.copy()
    for width in range(1, len(taken) + 1):
        taken[width - 1] = column = np.argmin(outside)
        for row in range(size):
            if joined[column, row] and is_new[row]:
                is_new[row], reached, marks = False, reached + 1, joined[row]
                for other in range(size):
                    outside[other] -= marks[other]
        outside[column], later = 2 * size, reached - width
        work = (reached**3 - later**3 + _A_PAIR * later**2 + _A_PANEL) / width
        if work < least:
            least, best = work, width
        if width == best + _LOOK_AHEAD:
            break
    return best


@compiled
def _join_all(joined: Flags, among: Flags, is_left: Flags, degrees: Integers) -> None:
    """Make these rows a clique, as a panel's update does, and count their entries that are left."""
    for row in range(len(joined)):
        if among[row]:
            marks, count = joined[row], np.int32(0)
            for other in range(len(marks)):
                marks[other] = (marks[other] | among[other]) & is_left[other]
                count += marks[other]
            degrees[row] = count


def tail_panels(
    starts: Integers, sparse_rows: Integers, rows: Integers, columns: Integers, size: int
) -> tuple[Integers, list[tuple[int, int, Integers]]] | None:
    """New places for all columns, and each panel's bounds and later rows; None if that would save little.

    The sparse columns have these `starts` and `sparse_rows`, and keep their places. The matrix's own entries
    are at ``(rows, columns)``.
    """
    head = len(starts) - 1
    joined, is_left = np.zeros((size - head,) * 2, bool), np.ones(size - head, bool)
    _join_rows(starts, sparse_rows, joined)
    joined[columns[columns >= head] - head, rows[columns >= head] - head] = True
    joined |= joined.T
    degrees, found, work = joined.sum(axis=1, dtype=np.int32), [], 0.0
    while left := np.count_nonzero(is_left):
        taken = np.empty(left, np.intp)
        taken = taken[: _grow_panel(joined, is_left, degrees.copy(), taken)]
        reached = joined[taken].any(axis=0) & is_left
        if np.count_nonzero(reached) > _NEARLY_ALL * left:
            taken, reached = np.flatnonzero(is_left), is_left.copy()
        is_left[taken], reached[taken], degrees[taken] = False, False, 3 * len(joined)
        _join_all(joined, reached, is_left, degrees)
        found.append((taken, later := np.flatnonzero(reached)))
        work += (len(taken) + len(later)) ** 3 - len(later) ** 3 + _A_PAIR * len(later) ** 2 + _A_PANEL
    if work > _WORTHWHILE * len(joined) ** 3:
        return None
    places = head + np.argsort(np.concatenate([taken for taken, _ in found]))
    panels = [(places[taken[0]], places[taken[-1]] + 1, np.sort(places[later])) for taken, later in found]
    return np.append(np.arange(head), places), panels
