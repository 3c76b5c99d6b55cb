"""Residuals, given the random effects."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.kernels.row_density import Density, derivatives
from tlsmixed.families import Family
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Observed
from tlsmixed.formula.response import INTERVAL
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics.functions import TINY
from tlsmixed.results.inference import Inference
from tlsmixed.targets import rows

_MOST_REPEATED = 1_000_000
_MOST_STEPS = 200


def _distribution(fit: Fit) -> tuple[Floats, dict[str, Floats]]:
    likelihood = fit.likelihood
    fitted = rows.fitted_rows(likelihood.design)
    return rows.distribution(likelihood, fit.x, fitted, rows.effects_at(likelihood, fitted, fit.blups))


def response_residuals(fit: Fit, pearson: bool) -> pd.Series:
    """The response minus its fitted mean, over its SD if `pearson`."""
    design, family = fit.likelihood.design, fit.likelihood.family
    mean, values = _distribution(fit)
    gap = family.scaled(design.response) - family.expectation(mean, values)
    if pearson:  # a mean on an edge of its range fits its row exactly, and has no variance
        gap = gap / np.sqrt(np.where(gap == 0, 1.0, family.variance(mean, values)))
    return pd.Series(gap, design.index)


@np.errstate(all="ignore")
def deviance_residuals(fit: Fit) -> pd.Series:
    """Each row's own best mean is found by Newton's method, on a row kernel."""
    design, family = fit.likelihood.design, fit.likelihood.family
    if family.name == "gaussian" and design.response.cens is None:
        return response_residuals(fit, pearson=True)
    density, eta, data = _free_means(fit)
    kernel, count = kernel_for(density, 2), len(eta)
    settings = density.settings((False, *[True] * (count - 1)))

    def at(eta: Floats, data: Floats) -> Floats:
        """The log density, and its first two derivatives in the mean's predictor."""
        output = np.empty((len(derivatives(count, density.random, 2)), eta.shape[1]))
        kernel(eta, data, settings, output)
        return output[[0, 1, 1 + count]]

    fitted = at(eta, data)
    best, reach, climbing = fitted.copy(), np.ones(design.nobs), np.arange(design.nobs)
    for _ in range(_MOST_STEPS):
        height, slope, bend = best[:, climbing]
        step = reach[climbing] * slope / np.maximum(np.abs(bend), 1e-3 * slope**2)
        if not (goes_on := slope * step > 1e-14).any():
            break
        climbing, trial = climbing[goes_on], eta.take(climbing[goes_on], axis=1)
        trial[0] += step[goes_on]
        found = at(trial, data.take(climbing, axis=1))
        rose = found[0] > height[goes_on]
        eta[0, climbing[rose]], best[:, climbing[rose]] = trial[0, rose], found[:, rose]
        reach[climbing] = np.where(rose, np.minimum(2 * reach[climbing], 1), reach[climbing] / 4)
    side = sum(probabilities(family, design.response, *_distribution(fit))) - 1 if family.reads else fitted[1]
    return pd.Series(np.sign(side) * np.sqrt(2 * (best[0] - fitted[0])), design.index)


def _free_means(fit: Fit) -> tuple[Density, Floats, Floats]:
    """A density whose first predictor can give a row any mean, with its fitted predictors and its data.

    It is that of the family's plain GLM, unless the family reads the curve's own parameters.
    """
    likelihood, family = fit.likelihood, fit.likelihood.family
    if family.reads:
        fitted, density = rows.fitted_rows(likelihood.design), likelihood.problem.density
        effects, columns = rows.effects_at(likelihood, fitted, fit.blups), list(likelihood.data.columns[:-1])
        predictors = list(rows.working_values(likelihood, fit.x, fitted, effects).values())
    else:
        (mean, values), link = _distribution(fit), family.with_link(family.links[0])[1]
        own, (lower, upper) = family.columns(likelihood.design.response), link.limits
        density, columns = Density(Linear(), link, family, tuple(own), 0, ()), list(own.values())
        predictors = [link.forward(np.clip(mean, lower + TINY, np.nextafter(upper, 0)))]
        predictors += [values[each.name] for each in family.parameters]
    data = np.array([*columns, np.ones(likelihood.design.nobs)], dtype=float)
    return density, np.array(np.broadcast_arrays(*predictors)), data


def probabilities(family: Family, response: Observed, mean: Floats, values: Any) -> tuple[Floats, Floats]:
    """The chances of a response below each row's, and of one no higher. A censored row spans a range."""
    below, through = family.cdf(response.value, mean, values)
    if (cens := response.cens) is None:
        return below, through
    end = through
    if response.upper is not None:
        end = family.cdf(np.where(cens == INTERVAL, response.upper, response.value), mean, values)[1]
    return np.select([cens == -1, cens > 0], [0.0, through], below), np.where(cens == 1, 1.0, end)


def _table(likelihood: Likelihood, mean: Floats, values: Any) -> Floats:
    """Each row's fitted value and its two `probabilities`."""
    family, response = likelihood.family, likelihood.design.response
    ends = probabilities(family, response, mean, values)
    return np.array(np.broadcast_arrays(family.expectation(mean, values), *ends))


def _normal_scores(table: Floats, rng: np.random.Generator) -> Floats:
    """Randomised quantile residuals (Dunn and Smyth 1996). A seed gives the same ones for any row order."""
    shares = np.empty(table.shape[1])
    shares[np.lexsort(table.astype(np.float32))] = rng.random(len(shares))
    return special.ndtri(np.clip(table[1] + (table[2] - table[1]) * shares, 1e-15, 1 - 1e-15))


def row_quantile_residuals(fit: Fit) -> pd.Series:
    scores = _normal_scores(_table(fit.likelihood, *_distribution(fit)), np.random.default_rng(0))
    return pd.Series(scores, fit.likelihood.design.index)


def quantile_residuals(inference: Inference, seed: Any) -> tuple[Floats, Floats]:
    """Fitted values and quantile residuals for a plot, sorted, at the BLUPs or at one draw.

    A row counts as often as a whole frequency weight says.
    """
    likelihood, rng = inference.likelihood, np.random.default_rng(seed)
    family, response, at = likelihood.family, likelihood.design.response, rows.fitted_rows(likelihood.design)
    x, by_level = inference.points(with_effects=True)
    draw = rng.integers(len(x))
    effects = rows.effects_at(likelihood, at, [each[draw] for each in by_level])
    table = _table(likelihood, *rows.distribution(likelihood, x[draw], at, effects))
    counts = None if family.precision_weights else response.weights
    if counts is not None and not (counts % 1).any() and counts.sum() <= _MOST_REPEATED:
        table = np.repeat(table, counts.astype(int), axis=1)
    table = table[:, np.lexsort(table.astype(np.float32))]
    return table[0], _normal_scores(table, rng)
