"""A block that is a Gaussian model's residual, which gives each row an effect of its own.

Its effects leave little or nothing to sigma, so the data pin them down and no chain could move them. They are
integrated out instead. One level's residuals are then jointly normal, with the covariance
``Lambda Lambda' + diag(sigma^2 / weight)`` among the rows that it has. The effects are drawn afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler.effect_loops import invert_cholesky
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.numerics.jit import compiled


class ResidualRows(NamedTuple):
    """The rows of such a block. Levels of one *pattern* have the same effects observed, with equal weights.

    Attributes
    ----------
    cells
        The row of each level's effects, or -1 where there is none.
    patterns, examples
        Each level's pattern, and the `cells` of one level of each pattern.
    """

    response: Floats
    weights: Floats
    cells: Integers
    patterns: Integers
    examples: Integers

    @classmethod
    def of(cls, likelihood: Likelihood, block: Block) -> "ResidualRows":
        design, (response, weights) = block.design, likelihood.data.columns[:2]
        cells = np.full((design.n_levels, design.matrix.shape[1]), -1, np.intp)
        rows, effects = design.matrix.nonzero()
        cells[design.codes[rows], effects] = rows
        _, firsts, patterns = np.unique(np.where(cells < 0, 0, weights[cells]), True, True, axis=0)
        return cls(response, weights, cells, patterns.ravel(), cells[firsts])


def residual_block(likelihood: Likelihood) -> Block | None:
    """The block that is the residual, if there is one."""
    return next((block for block in likelihood.blocks if block.design is likelihood.design.residual), None)


@compiled
def _whiteners(rows: ResidualRows, log_sigma: Floats, root: Floats) -> Floats:
    """L^-1 of each pattern's covariance. An absent row counts as independent, with the variance 1."""
    count, size = rows.examples.shape
    covariances, inverses = np.zeros((size, size, count)), np.empty((size, size, count))
    for p in range(count):
        for a in range(size):
            row = rows.examples[p, a]
            covariances[a, a, p] = 1.0 if row < 0 else math.exp(2 * log_sigma[row]) / rows.weights[row]
            for b in range(a + 1):
                if row >= 0 and rows.examples[p, b] >= 0:
                    for k in range(root.shape[1]):
                        covariances[a, b, p] += root[a, k] * root[b, k]
    invert_cholesky(covariances, inverses)
    return inverses


@compiled
def log_density(eta: Floats, out: Floats, rows: ResidualRows, root: Floats, in_root: Floats) -> None:
    """Fill in `out` as a row kernel does, from the means and log sigmas in `eta`, and set `in_root`."""
    size, inverses = len(root), _whiteners(rows, eta[1], root)
    precisions = np.zeros((len(rows.examples), size, size))
    for p in range(len(precisions)):
        for m in range(size):
            for a in range(m + 1):
                for b in range(m + 1):
                    precisions[p, a, b] += inverses[m, a, p] * inverses[m, b, p]
    residuals, scores, in_covariance = np.empty(size), np.empty(size), np.zeros((size, size))
    for level in range(len(rows.cells)):
        p, cells = rows.patterns[level], rows.cells[level]
        for a in range(size):
            residuals[a] = 0.0 if cells[a] < 0 else rows.response[cells[a]] - eta[0, cells[a]]
        for a in range(size):
            scores[a] = 0.0
            for b in range(size):
                scores[a] += precisions[p, a, b] * residuals[b]
        for a in range(size):
            row = cells[a]
            if row >= 0:
                variance = math.exp(2 * eta[1, row]) / rows.weights[row]
                out[0, row] = math.log(inverses[a, a, p]) - residuals[a] * scores[a] / 2
                out[1, row], out[2, row] = scores[a], (scores[a] ** 2 - precisions[p, a, a]) * variance
                for b in range(size):
                    in_covariance[a, b] += scores[a] * scores[b] - precisions[p, a, b]
    for a in range(size):
        for k in range(root.shape[1]):
            in_root[a, k] = 0.0
            for b in range(size):
                in_root[a, k] += in_covariance[a, b] * root[b, k]


def draw_effects(
    rows: ResidualRows, residuals: Floats, root: Floats, sigmas: Floats, rng: np.random.Generator
) -> Floats:
    """The block's effects (..., levels, effects), given draws of the rows' residuals and of the parameters.

    A draw from the prior is corrected by its regression on the residuals that it misses.
    """
    covariance = root @ root.swapaxes(-1, -2)
    effects = rng.standard_normal((*root.shape[:-2], len(rows.cells), root.shape[-1])) @ root.swapaxes(-1, -2)
    for pattern, example in enumerate(rows.examples):
        levels, seen = np.flatnonzero(rows.patterns == pattern), np.flatnonzero(example >= 0)
        sds = sigmas[..., None, seen] / np.sqrt(rows.weights[example[seen]])
        missed = residuals[..., rows.cells[levels][:, seen]] - effects[..., levels[:, None], seen]
        missed -= sds * rng.standard_normal(missed.shape)
        total = covariance[..., seen[:, None], seen] + sds**2 * np.eye(len(seen))
        effects[..., levels, :] += missed @ np.linalg.solve(total, covariance[..., seen, :])
    return effects
