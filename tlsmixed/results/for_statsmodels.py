"""What statsmodels' own tools, and its users, read from a model and its result."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood import Likelihood
from tlsmixed.results.residuals import deviance_residuals

_DISPERSIONS = {"gaussian": "sigma", "gamma": "shape"}


class ModelData(NamedTuple):
    """Where `summary_col` finds the index of `params`."""

    param_names: list[str]


class Coefficients(NamedTuple):
    """What `MICE` pools. Rubin's rules do not suit an SD, which may rest on zero without a standard error."""

    params: Floats
    covariance: Floats

    def cov_params(self) -> Floats:
        return self.covariance.copy()


def exog(likelihood: Likelihood) -> Floats:
    """The column of each coefficient."""
    if likelihood.scored:
        raise AttributeError("A model with lv= has no exog: its slopes are products of parameters.")
    columns = {
        likelihood.label(name, label): column
        for name, own in likelihood.predictors.items()
        for label, column in zip(own.design.names, own.design.matrix.T, strict=True)
    }
    return np.reshape(
        [columns[name] for name in likelihood.coefficient_names], (-1, likelihood.design.nobs)
    ).T


def _dispersion(fit: Fit) -> float | None:
    """The estimate of an exponential family's dispersion, if it has a single one."""
    likelihood = fit.likelihood
    name = _DISPERSIONS.get(likelihood.family.name.removeprefix("censored "), "")
    values = likelihood.fixed | dict(zip(likelihood.names, likelihood.params(fit.x).tolist(), strict=True))
    if name not in values or not likelihood.is_scalar(name):
        return None
    return 1 / values[name] if name == "shape" else values[name] ** 2


def scale(fit: Fit) -> float:
    """The dispersion, or 1 without one. Least squares divides by the residual degrees of freedom."""
    likelihood = fit.likelihood
    if (dispersion := _dispersion(fit)) is None:
        return 1.0
    is_least_squares = likelihood.family.name == "gaussian" and not (
        likelihood.blocks or fit.reml or "sigma" in likelihood.fixed
    )
    return dispersion * (fit.n_observations / max(fit.df_resid, 1) if is_least_squares else 1)


def deviance(fit: Fit) -> float:
    """The sum of the squared deviance residuals, in the units of any dispersion."""
    return float(fit.likelihood.frequencies @ deviance_residuals(fit).to_numpy() ** 2) * (
        _dispersion(fit) or 1.0
    )


def random_effects_cov(fit: Fit) -> dict[Any, pd.DataFrame]:
    """The covariance of each level's effects given the data and the parameters, keyed as `random_effects`."""
    from scipy.linalg import block_diag

    blocks, found = fit.likelihood.blocks, {}
    groups = list(dict.fromkeys(block.group for block in blocks if not block.design.term.is_smooth))
    for group in groups:
        own = {t: block for t, block in enumerate(blocks) if block.group == group}
        places = np.hstack([fit.conditional.places[t] for t in own])
        first, second = np.broadcast_arrays(places[:, None], places[..., None])
        transform = block_diag(*(block.transform for block in own.values()))
        matrices = fit.conditional.covariance(first.ravel(), second.ravel()).reshape(first.shape)
        names = pd.Index([effect for block in own.values() for effect in block.effects])
        levels = next(iter(own.values())).design.levels
        for level, matrix in zip(levels, transform @ matrices @ transform.T, strict=True):
            found[level if len(groups) == 1 else (group, level)] = pd.DataFrame(matrix, names, names)
    return found
