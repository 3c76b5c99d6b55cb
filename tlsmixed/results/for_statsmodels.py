"""What statsmodels' own tools, and its users, read from a model and its result."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood import Likelihood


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


def scale(fit: Fit) -> float:
    """The dispersion of an exponential family, or 1 where there is no single one."""
    likelihood = fit.likelihood
    name = {"gaussian": "sigma", "gamma": "shape"}.get(likelihood.family.name)
    values = likelihood.fixed | dict(zip(likelihood.names, likelihood.params(fit.x).tolist(), strict=True))
    if name not in values or not likelihood.is_scalar(name):
        return 1.0
    if name == "shape":
        return 1 / values[name]
    is_least_squares = not (likelihood.blocks or fit.reml or name in likelihood.fixed)
    return values[name] ** 2 * (fit.n_observations / max(fit.df_resid, 1) if is_least_squares else 1)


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
