"""Adjustments for many comparisons: their p-values, and the levels of intervals that cover all at once.

Tukey's and Dunnett's both need the chance that the largest of some correlated t statistics passes a value.
For normal statistics it is tabulated, as a multiple of one statistic's chance. That multiple is then averaged
over the estimate of the standard error.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.numerics.roots import find_root

ADJUSTMENTS = ("holm", "tukey", "dunnett", "bonferroni", "sidak", "fdr_bh", "fdr_by", "none")

_VALUES = np.linspace(0, 12, 161)  # of a normal statistic, at which the multiple is tabulated
_SHARED = np.arange(-15, 15, 0.05) + 0.025  # nodes for the normal variable that the statistics share
_ERRORS = np.arange(-24, 8, 0.2)  # nodes for the log of the standard error, in its own SDs
_MOST_LOADING, _LOADING_STEP = 0.998, 0.02  # the second on the scale of arcsin, within which they are pooled
_LOADING_ROUNDS = 60


class LargestT(NamedTuple):
    """The largest in size of `number` t statistics. `log_multiple` is the table of the module's docstring."""

    number: int
    log_multiple: Callable[[Floats], Floats]

    def multiple(self, t: Floats, df: Floats) -> Floats:
        """The chance that the largest passes `t`, over the chance that any given one does."""
        t, df = np.abs(t)[:, None], np.minimum(df, 1e8)[:, None]
        log_error = _ERRORS / np.sqrt(2 * df) - np.log1p(t**2 / df) / 2
        normal = t * np.exp(log_error)
        weights = special.softmax(
            df * (log_error - np.expm1(2 * log_error) / 2) + special.log_ndtr(-normal), axis=1
        )
        return (weights * np.exp(self.log_multiple(np.minimum(normal, _VALUES[-1])))).sum(axis=1)

    def alpha(self, overall: float, df: Floats) -> Floats:
        """The alpha of each interval, at which any of them misses with the chance `overall`."""
        distinct, places = np.unique(df.astype(np.float32).astype(float), return_inverse=True)

        def gap(log_share: Floats) -> Floats:
            t = special.stdtrit(distinct, overall * np.exp(log_share) / 2)
            return log_share + np.log(self.multiple(t, distinct))

        lower, upper = np.outer([-np.log(self.number) - 1, 0.01], np.ones(len(distinct)))
        return overall * np.exp(find_root(gap, lower, upper, 1e-8))[places]


def _tabulated(count: int, given_shared: Floats, nodes: Floats) -> LargestT:
    """From the chance of passing each value, given each node of the shared variable."""
    from scipy.interpolate import CubicSpline

    chance = given_shared @ special.softmax(-(nodes**2) / 2)
    return LargestT(count, CubicSpline(_VALUES, np.log(chance / (2 * special.ndtr(-_VALUES)))))


@lru_cache(64)
@np.errstate(divide="ignore")
def tukey(levels: int) -> LargestT:
    """That of all the differences between independent means. The shared variable is the greatest mean."""
    below = special.log_ndtr(_SHARED)
    far_below = np.exp(special.log_ndtr(_SHARED - np.sqrt(2) * _VALUES[:, None]) - below)
    some_far = -np.expm1((levels - 1) * np.log1p(-far_below))
    return _tabulated(levels * (levels - 1) // 2, levels * np.exp((levels - 1) * below) * some_far, _SHARED)


@np.errstate(divide="ignore")
def dunnett(covariance: Floats) -> LargestT:
    """That of the differences from a control, whose correlations are taken to come from one factor.

    That is exact for independent means and for balanced blocks, and otherwise Hsu's (1992) approximation.
    """
    loadings, nodes = _loadings(covariance), _SHARED[_SHARED > 0]
    pools = np.unique(np.rint(np.arcsin(loadings) / _LOADING_STEP), return_inverse=True)[1]
    counts, log_within = np.bincount(pools), np.zeros((len(_VALUES), len(nodes)))
    for count, loading in zip(counts, np.bincount(pools, loadings) / counts, strict=True):
        own = np.sqrt(1 - loading**2)
        beyond = sum(special.ndtr((side * loading * nodes - _VALUES[:, None]) / own) for side in (-1, 1))
        log_within += count * np.log1p(-np.minimum(beyond, 1))
    return _tabulated(len(loadings), -np.expm1(log_within), nodes)


def _loadings(covariance: Floats) -> Floats:
    """The sizes of the loadings whose products are nearest to the correlations."""
    errors = np.sqrt(covariance.diagonal())
    between = covariance / errors / errors[:, None] - np.eye(len(errors))
    loadings = np.full(len(errors), np.sqrt(0.5))
    for _ in range(_LOADING_ROUNDS):
        fitted = between @ loadings / np.maximum(loadings @ loadings - loadings**2, 1e-12)
        loadings, last = np.clip((loadings + fitted) / 2, -_MOST_LOADING, _MOST_LOADING), loadings
        if np.abs(loadings - last).max() < 1e-7:
            break
    return np.abs(loadings)


@np.errstate(divide="ignore")
def adjusted_pvalues(pvalues: Floats, adjust: str) -> Floats:
    """By an adjustment that needs only the p-values."""
    if adjust == "holm":  # statsmodels' own runs the garbage collector, which takes far longer than the tests
        order = np.argsort(pvalues)
        raised = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
        return np.minimum(raised, 1)[np.argsort(order)]
    from statsmodels.stats.multitest import multipletests

    return multipletests(pvalues, method=adjust)[1]


def adjusted_alpha(alpha: float, count: int, adjust: str) -> float:
    """The alpha of each of `count` intervals. An adjustment by the p-values' ranks leaves it alone."""
    return {"bonferroni": alpha / count, "sidak": -np.expm1(np.log1p(-alpha) / count)}.get(adjust, alpha)
