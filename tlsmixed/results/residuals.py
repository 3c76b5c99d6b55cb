"""Residuals, given the random effects."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.response import INTERVAL
from tlsmixed.results.inference import Inference
from tlsmixed.targets import rows

_MOST_REPEATED = 1_000_000


def response_residuals(fit: Fit, pearson: bool) -> pd.Series:
    """The response minus its fitted mean, over its SD if `pearson`."""
    likelihood, family = fit.likelihood, fit.likelihood.family
    fitted = rows.fitted_rows(likelihood.design)
    mean, values = rows.distribution(
        likelihood, fit.x, fitted, rows.effects_at(likelihood, fitted, fit.blups)
    )
    gap = family.scaled(likelihood.design.response) - family.expectation(mean, values)
    if pearson:  # a mean on an edge of its range fits its row exactly, and has no variance
        gap = gap / np.sqrt(np.where(gap == 0, 1.0, family.variance(mean, values)))
    return pd.Series(gap, fitted.index)


def quantile_residuals(inference: Inference, seed: Any) -> tuple[Floats, Floats]:
    """Fitted values and randomised quantile residuals (Dunn and Smyth 1996), at the BLUPs or at one draw.

    They are sorted, so that a seed gives one answer for any row order. A row counts as often as a whole
    frequency weight says.
    """
    likelihood, rng = inference.likelihood, np.random.default_rng(seed)
    family, response, at = likelihood.family, likelihood.design.response, rows.fitted_rows(likelihood.design)
    x, by_level = inference.points(with_effects=True)
    draw = rng.integers(len(x))
    effects = rows.effects_at(likelihood, at, [each[draw] for each in by_level])
    mean, values = rows.distribution(likelihood, x[draw], at, effects)
    below, through = family.cdf(response.value, mean, values)
    if (cens := response.cens) is not None:
        end = through
        if response.upper is not None:
            end = family.cdf(np.where(cens == INTERVAL, response.upper, response.value), mean, values)[1]
        below = np.select([cens == -1, cens > 0], [0.0, through], below)
        through = np.where(cens == 1, 1.0, end)
    table = np.array(np.broadcast_arrays(family.expectation(mean, values), below, through))
    counts = None if family.precision_weights else response.weights
    if counts is not None and not (counts % 1).any() and counts.sum() <= _MOST_REPEATED:
        table = np.repeat(table, counts.astype(int), axis=1)
    fitted, below, through = table[:, np.lexsort(table.astype(np.float32))]
    drawn = below + (through - below) * rng.random(len(fitted))
    return fitted, special.ndtri(np.clip(drawn, 1e-15, 1 - 1e-15))
