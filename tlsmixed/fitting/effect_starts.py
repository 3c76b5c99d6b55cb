"""Further starts for random effects, whose likelihood can have a second maximum when data are few."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.maxima import FEW_ROWS
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.blocks import Block

_MOST_LEVELS = 60
_FEW_LEVELS = 10
#: The standard errors from zero at which a diagonal entry of Lambda leaves no room for another maximum.
_CLEAR = 2.0
#: The standard error, on its link scale, from which a correlation in time or space may have other maxima.
_VAGUE = 0.4


def variance_starts(fit: Fit, first: Start) -> Iterator[Start]:
    """Other sizes for all the variances. A few rows can fit both like groups and very unlike ones."""
    if fit.likelihood.blocks and not fit.optimum.converged:
        yield from (replace(first, variance=variance) for variance in (1.0, 0.003))
    is_small = fit.likelihood.design.nobs <= FEW_ROWS
    if fit.likelihood.blocks and is_small and (fit.penalty or not fit.likelihood.is_linear):
        yield replace(first, variance=3.0)


def singular_starts(fit: Fit, first: Start) -> Iterator[Start]:
    """The further starts that each weakly determined block's structure offers."""
    for block in fit.likelihood.blocks:
        is_correlated = block.structure.is_correlated and block.structure.size > 1
        if (
            (is_correlated or block.structure.n_between)
            and fit.estimated[block.span].any()
            and _is_weak(fit, block)
        ):
            starts = block.structure.other_starts(fit.x[block.span], first.variance)
            yield from (replace(first, thetas={block.design: theta}) for theta in starts)


def _is_weak(fit: Fit, block: Block) -> bool:
    """Whether a block has few levels, or is not clearly of full rank."""
    problem, span, levels = fit.likelihood.problem, block.span, block.design.n_observed
    if block.structure.n_between:  # however many the levels, a faint or a slow process may have others
        errors = np.sqrt(fit.covariance.diagonal()[span])
        return not (fit.optimum.converged and fit.x[span][0] > _CLEAR * errors[0] and errors[1] < _VAGUE)
    if not block.structure.is_entrywise and (fit.estimated & ~fit.optimum.free)[span].any():
        return True  # other coordinates lose their effect on a limit, which can trap a search with any data
    if not _FEW_LEVELS < levels <= _MOST_LEVELS:
        return levels <= _FEW_LEVELS
    theta, errors = fit.x[span], np.sqrt(fit.covariance.diagonal()[span])
    own = slice(span.start - problem.n_fixed, span.stop - problem.n_fixed)
    is_clear = (np.abs(theta) * problem.covariance.power[own] > _CLEAR * errors) & (theta != 0)
    return not is_clear[problem.covariance.is_pivot[own] & fit.estimated[span]].all()
