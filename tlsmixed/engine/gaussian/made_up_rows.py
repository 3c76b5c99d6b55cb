"""A few made-up rows with the same sums of squares as the many rows of a stratified Gaussian model.

Rows of one *type* have the same stratum and the same row of Z. With one grouping factor, those of one level
and type act as their weighted mean, plus deviations that no effect touches. Levels of one *kind* have the
same weight in every type, as do sites at which all traits were measured once. The likelihood is quadratic in
their means, so any levels with the same cross-products will do. Only the determinant needs their number.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.linalg.factorisation import Factorisation
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.problem import Problem
from tlsmixed.engine.shards import repeated_points
from tlsmixed.numerics.ordering import group_order

_LEAST_ROWS, _MOST_KEPT = 3_000, 0.5  # that are worth replacing, and the share of them that may be left
_MOST_MEANS = 2_000  # of one level: types times columns
_ROUNDING = 1e-14  # of a sum of squares
_FAINT = 1e-6  # the share of a column's length that is the least scale for its deviations


class Repeats(NamedTuple):
    """How many real levels each made-up one stands for, and one level of each kind that has been replaced."""

    counts: Floats
    examples: Integers
    missing: Floats  # how many more real levels that kind has than made-up ones

    def determinant(
        self, layout: EffectLayout, entries: Floats, factor: Factorisation
    ) -> tuple[float, Floats]:
        """The real levels' log determinant, and its gradient in the `entries` of the made-up levels' H."""
        size = len(self.counts)
        (rows, levels), columns = np.divmod(layout.h_positions[0], size), layout.h_positions[1] // size
        places = np.full(size, len(self.examples))
        places[self.examples] = np.arange(len(self.examples))
        blocks = np.zeros((len(self.examples) + 1, *[layout.n_latent // size] * 2))
        blocks[places[levels], rows, columns] = blocks[places[levels], columns, rows] = entries
        log_det = factor.log_det + self.missing @ np.linalg.slogdet(blocks[:-1])[1]
        return log_det, factor.inverse() * self.counts[levels]


class MadeUp(NamedTuple):
    """The problem of the made-up rows, with their ``[X r]``, precisions and strata."""

    problem: Problem
    columns: Floats
    precision: Floats
    strata: Integers
    repeats: Repeats


def made_up_rows(problem: Problem, columns: Floats, precision: Floats, strata: Integers) -> MadeUp | None:
    """From ``[X r]``, with a row for each row. None where that is not possible, or would save little."""
    count, width = columns.shape
    if count < _LEAST_ROWS or len(problem.levels) != 1 or problem.has_known_covariance:
        return None
    z = np.concatenate([term.z for term in problem.terms])
    if not (found := repeated_points(np.vstack([strata, z]))):
        return None
    (firsts, types), size = found, problem.levels[0]
    if len(firsts) * width > _MOST_MEANS or len(firsts) * size > 4 * count:
        return None

    cells = problem.codes[0] * len(firsts) + types
    weights: Floats = np.bincount(cells, precision, size * len(firsts)).astype(float)
    shares = precision / weights[cells]
    means: Floats = np.array([np.bincount(cells, shares * each, len(weights)) for each in columns.T], float).T
    deviations = (columns - means[cells]) * np.sqrt(precision)[:, None]
    members = (strata == k for k in range(strata.max() + 1))
    within = [_root(deviations[at], _FAINT * np.sqrt(precision[at] @ columns[at] ** 2)) for at in members]
    weights, means, repeats = _merged(weights.reshape(size, -1), means.reshape(size, -1))

    levels, types = weights.nonzero()
    apart = np.repeat(np.arange(len(within)), list(map(len, within)))
    if len(levels) + len(apart) > _MOST_KEPT * count:
        return None
    columns = np.vstack([means.reshape(*weights.shape, width)[levels, types], *within])
    padding = (0, len(apart))
    own = replace(
        problem,
        design=np.ascontiguousarray(columns.T[:-1]),
        codes=(np.pad(levels, padding),),
        levels=(len(weights),),
        terms=tuple(
            replace(t, z=np.pad(t.z.take(firsts[types], 1), ((0, 0), padding))) for t in problem.terms
        ),
    )
    precision = np.pad(weights[levels, types], padding, constant_values=1)
    return MadeUp(own, columns, precision, np.append(strata[firsts[types]], apart), repeats)


def _merged(weights: Floats, means: Floats) -> tuple[Floats, Floats, Repeats]:
    """The made-up levels' weights and means, from the real ones'. Each has a row for each level."""
    every = np.arange(len(weights))
    firsts, kinds = repeated_points(weights.T) or (every, every)
    order, starts = group_order(kinds, len(firsts))
    is_common = np.diff(starts) > 2 * weights.shape[1]
    rare = np.flatnonzero(~is_common[kinds])
    roots = [_root(means[order[starts[k] : starts[k + 1]]], 0.0) for k in np.flatnonzero(is_common)]
    sizes, real = np.array(list(map(len, roots)), dtype=np.intp), np.diff(starts)[is_common]
    repeats = Repeats(
        np.append((real / sizes).repeat(sizes), np.ones(len(rare))), np.cumsum(sizes) - sizes, real - sizes
    )
    return (
        weights[np.append(firsts[is_common].repeat(sizes), rare)],
        np.vstack([*roots, means[rare]]),
        repeats,
    )


def _root(rows: Floats, least: Floats | float) -> Floats:
    """As few rows as have the same cross-products, and at least one.

    Each column is judged on the scale of its own length, or the `least` if that is more, so in any unit.
    """
    products = rows.T @ rows
    scale = np.maximum(np.sqrt(products.diagonal()), least)
    scale[scale == 0] = 1
    factor, order, rank, _ = lapack.dpstrf(products / scale / scale[:, None], _ROUNDING)
    root = np.zeros((max(rank, 1), len(products)))
    root[:rank, order - 1] = np.triu(factor[:rank])
    return root * scale
