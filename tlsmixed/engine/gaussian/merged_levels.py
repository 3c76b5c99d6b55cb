"""Merge the levels of a Gaussian linear model that have the same design.

With one grouping factor, a level enters the likelihood through its block of A and through squares and
products of its sums ``Z' W [X r]``. Levels with equal blocks, such as groups of one size, can therefore be
replaced by a few made-up ones with the same sums of squares. Only the determinant needs their number.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Problem
from tlsmixed.numerics.ordering import group_order

_WORTHWHILE = 2_000  # levels


class Merged(NamedTuple):
    """A and the sums of the made-up levels, and how many real levels each stands for."""

    curvature: Floats
    sums: Floats
    counts: Floats


def merge_levels(problem: Problem, curvature: Floats, sums: Floats) -> Merged | None:
    """None where that is not possible, or would save little."""
    if len(problem.levels) != 1 or problem.levels[0] < _WORTHWHILE:
        return None
    if problem.has_known_covariance or any(term.width > 8 for term in problem.terms):
        return None
    (levels,) = problem.levels
    blocks, columns = curvature.reshape(-1, levels), sums.reshape(-1, levels)
    keys = (np.sqrt(np.arange(len(blocks)) + np.pi) @ blocks).astype(np.float32)  # blind to the order of sums
    kinds = np.unique(keys)
    if 4 * len(kinds) * len(columns) > levels:
        return None
    order, starts = group_order(np.searchsorted(kinds, keys), len(kinds))
    firsts, counts = order[starts[:-1]], np.diff(starts)
    typical = blocks[:, firsts].repeat(counts, axis=1)
    if (np.abs(blocks.take(order, axis=1) - typical) > 1e-13 * np.abs(typical).max(axis=0)).any():
        return None
    squares = np.array(
        [each @ each.T for each in np.split(columns.take(order, axis=1), starts[1:-1], axis=1)]
    )
    roots, vectors = np.linalg.eigh(squares)
    made_up = (vectors * np.sqrt(np.maximum(roots, 0))[:, None]).transpose(1, 0, 2)
    return Merged(
        blocks[:, firsts].repeat(len(columns), axis=1).ravel(),
        np.ascontiguousarray(made_up).reshape(len(sums), -1),
        (counts / len(columns)).repeat(len(columns)),
    )
