"""The effects of a series or a field at times or places that the fit did not see."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.correlated_points import PointCorrelation, Points
from tlsmixed.formula import NewRows, RandomRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block

_MOST_WEIGHTS = 1_000_000  # at one time


def new_points(rows: NewRows) -> Iterator[tuple[int, Integers, Points]]:
    """For each term that has any: its rows at a new point of a known series, and those points."""
    for term, points in rows.points.items():
        codes = rows.random[term].codes
        if codes is not None and len(at := np.flatnonzero((codes < 0) & (points.series >= 0))):
            yield term, at, points.take(at)


def most_neighbours(likelihood: Likelihood, rows: NewRows) -> int:
    """The most fitted effects on which one row's prediction rests."""
    known = (likelihood.blocks[term].design.known for term, _, _ in new_points(rows))
    return max((cast(PointCorrelation, each).neighbours for each in known), default=0)


def correlation_at(block: Block, x: Floats) -> PointCorrelation:
    return cast(PointCorrelation, block.structure.between_at(x[block.span]))


def with_new_points(
    likelihood: Likelihood,
    x: Floats,
    rows: NewRows,
    by_level: Sequence[Floats],
    rng: np.random.Generator | None = None,
) -> tuple[NewRows, list[Floats]]:
    """The rows and the effects (draws, levels, effects), with one more level for each row at a new point.

    Its effect is the mean given the fitted ones or, with `rng`, a draw of its own.
    """
    random, effects = list(rows.random), list(by_level)
    for term, at, points in new_points(rows):
        block, (matrix, codes), seen = likelihood.blocks[term], random[term], effects[term]
        added, size = np.empty((len(x), len(at))), 1 + _MOST_WEIGHTS // most_neighbours(likelihood, rows)
        for draw, point in enumerate(x):
            for batch in (slice(first, first + size) for first in range(0, len(at), size)):
                levels, weights, variance = correlation_at(block, point).kriging(points.take(batch))
                added[draw, batch] = (weights * seen[draw, levels, 0]).sum(axis=1)
                if rng:
                    added[draw, batch] += rng.normal(0, np.sqrt(variance * block.matrix(point)[0, 0]))
        codes = np.array(codes)
        codes[at] = seen.shape[1] + np.arange(len(at))
        random[term], effects[term] = RandomRows(matrix, codes), np.hstack([seen, added[..., None]])
    return replace(rows, random=tuple(random)), effects
