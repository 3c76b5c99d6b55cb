"""The rows that the checks read: all of them, or of large data a sample that ignores the response."""

import numpy as np

from tlsmixed.arrays import Integers
from tlsmixed.engine.problem import Problem

_ENOUGH_LEVELS = 40
_GOLDEN = (5**0.5 - 1) / 2


def sampled_rows(problem: Problem, wanted: int) -> Integers:
    """About this many rows. They are whole levels of a random factor, as far as enough levels remain."""
    count = problem.design.shape[1]
    if not problem.levels:
        return _spread(count, wanted)
    share = wanted / count
    size = min(
        (size for size in problem.levels if size * share >= _ENOUGH_LEVELS), default=max(problem.levels)
    )
    if size <= _ENOUGH_LEVELS:
        return _spread(count, wanted)
    is_kept = np.zeros(size, dtype=bool)
    is_kept[_spread(size, max(_ENOUGH_LEVELS, round(size * share)))] = True
    rows = np.flatnonzero(is_kept[problem.codes[problem.levels.index(size)]])
    return rows[_spread(len(rows), wanted)] if len(rows) > 1.25 * wanted else rows


def _spread(count: int, wanted: int) -> Integers:
    """One position from each of `wanted` equal stretches. No period of a design keeps in step with them."""
    edges = np.arange(wanted + 1) * count // wanted
    return edges[:-1] + (np.arange(wanted) * _GOLDEN % 1 * np.diff(edges)).astype(np.intp)
