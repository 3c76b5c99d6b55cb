"""Further starts for random effects, whose likelihood can have a second maximum when data are few."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tlsmixed.covariance.structure import Factors
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.maxima import FEW_ROWS
from tlsmixed.likelihood import Start

_MOST_LEVELS = 60
_FEW_LEVELS = 10
#: The standard errors from zero at which a diagonal entry of Lambda leaves no room for another maximum.
_CLEAR = 2.0


def variance_starts(fit: Fit, first: Start) -> Iterator[Start]:
    """Other sizes for all the variances. A few rows can fit both like groups and very unlike ones."""
    if fit.likelihood.blocks and not fit.optimum.converged:
        yield from (replace(first, variance=variance) for variance in (1.0, 0.003))
    is_small = fit.likelihood.design.nobs <= FEW_ROWS
    if fit.likelihood.blocks and is_small and (fit.penalty or not fit.likelihood.is_linear):
        yield replace(first, variance=3.0)


def singular_starts(fit: Fit, first: Start) -> Iterator[Start]:
    """For each weakly determined block, nearly singular covariances along several axes."""
    problem = fit.likelihood.problem
    for term, block in enumerate(fit.likelihood.blocks):
        if not block.structure.pairs or block.structure.held or block.design.by_trait:
            continue
        if block.design.n_levels > _MOST_LEVELS:
            continue
        covariance, span = problem.covariance, problem.covariance.span(term)
        theta, errors = (
            each[problem.n_fixed :][span] for each in (fit.x, np.sqrt(fit.covariance.diagonal()))
        )
        is_clear = np.abs(theta) * covariance.power[span] > _CLEAR * errors
        is_full_rank = (is_clear & (theta != 0))[covariance.is_pivot[span]].all()
        if is_full_rank and block.design.n_levels > _FEW_LEVELS:
            continue
        size = np.sqrt(max(covariance.matrix(term, fit.x[problem.n_fixed :]).trace(), first.variance))
        for first_share in (-0.2, 0.2, -1.5, 1.5):
            axis = size * np.r_[first_share, np.ones(len(block.effects) - 1)]
            axis /= np.hypot(first_share, 1)
            rest = 0.01 * size**2 * (block.transform**2).sum(axis=1)
            yield replace(
                first, tiers={**first.tiers, block.design: Factors((block.transform @ axis)[:, None], rest)}
            )
