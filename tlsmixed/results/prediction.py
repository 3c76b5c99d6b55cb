"""Point predictions, residuals and simulated responses."""

from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import Survival
from tlsmixed.errors import DataError, Diagnostic, IdentificationWarning, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.parallel import check_count
from tlsmixed.targets import rows

EFFECTS = ("conditional", "typical", "marginal")


def prediction_rows(
    fit: Fit, exog: Any, effects: str | None, allow_new_levels: bool, covariates: bool = True
) -> tuple[NewRows, str]:
    """The rows to predict, and what `effects` comes to for them. It warns of rows that are not estimable."""
    design = fit.likelihood.design
    if effects not in (None, *EFFECTS):
        raise ValueError(f"effects must be one of {', '.join(map(repr, EFFECTS))}, not {effects!r}.")
    if exog is None:
        return rows.fitted_rows(design), effects or "conditional"
    groups = effects in (None, "conditional") and design.has_groups(exog)
    if effects == "conditional" and design.random and not groups:
        raise DataError(
            f"effects='conditional' needs the column {design.random[0].columns[0]!r} in the new data."
        )
    new = design.new_rows(exog, groups=groups, allow_new_levels=allow_new_levels, covariates=covariates)
    if isinstance(fit.likelihood.curve, Survival) and covariates and (new.covariates["time"] < 0).any():
        raise DataError(f"{design.covariate_names['time']!r} is negative in the new data. A control has 0.")
    if count := np.count_nonzero(~rows.estimable(new)):
        message = (
            f"{count} of the rows to predict are not estimable: they need an empty cell or an aliased column."
        )
        warn([Diagnostic("not_estimable", message, "They are NaN.", IdentificationWarning)])
    return new, effects or ("conditional" if groups else "typical")


def in_place(new: NewRows, values: Floats) -> Floats:
    """Values for all the rows that were asked for, with NaN where one is incomplete or not estimable."""
    full = np.full(len(new.complete), np.nan)
    full[new.complete] = np.where(rows.estimable(new), values, np.nan)
    return full


def predict(
    fit: Fit, exog: Any, which: str, effects: str | None, allow_new_levels: bool
) -> pd.Series | pd.DataFrame:
    if which not in ("mean", "parameters"):
        raise ValueError(f"which must be 'mean' or 'parameters', not {which!r}.")
    likelihood = fit.likelihood
    new, effects = prediction_rows(fit, exog, effects, allow_new_levels, covariates=which == "mean")

    def at(random: rows.Effects) -> Floats:
        if which == "mean":
            return rows.expectation(likelihood, fit.x, new, random)[None]
        values = rows.working_values(likelihood, fit.x, new, random)
        return np.array(
            [parameter.natural(values[parameter.name]) for parameter in likelihood.curve.parameters]
        )

    if effects == "marginal":
        nodes = rows.over_groups(*rows.effect_covariance(likelihood, fit.x, new))
        values: Any = sum(weight * at(random) for random, weight in nodes)
    else:
        values = at(rows.effects_at(likelihood, new, fit.blups) if effects == "conditional" else {})
    if which == "mean":
        return pd.Series(in_place(new, values[0]), new.index)
    columns = zip(likelihood.curve.parameters, values, strict=True)
    return pd.DataFrame({parameter.name: in_place(new, column) for parameter, column in columns}, new.index)


def residuals(fit: Fit, pearson: bool) -> pd.Series:
    likelihood, family = fit.likelihood, fit.likelihood.family
    fitted = rows.fitted_rows(likelihood.design)
    mean, values = rows.distribution(
        likelihood, fit.x, fitted, rows.effects_at(likelihood, fitted, fit.blups)
    )
    gap = family.scaled(likelihood.design.response) - family.expectation(mean, values)
    if pearson:  # a mean on an edge of its range fits its row exactly, and has no variance
        gap = gap / np.sqrt(np.where(gap == 0, 1.0, family.variance(mean, values)))
    return pd.Series(gap, fitted.index)


def simulate(fit: Fit, nsim: int, seed: Any, effects: str) -> pd.DataFrame:
    if effects not in ("new", "conditional"):
        raise ValueError(f"effects must be 'new' or 'conditional', not {effects!r}.")
    check_count("nsim", nsim)
    simulator, rng = rows.Simulator(fit.likelihood, fit.x), np.random.default_rng(seed)
    draws = [simulator.response(rng, fit.blups if effects == "conditional" else None) for _ in range(nsim)]
    return pd.DataFrame(np.transpose(draws), fit.likelihood.design.index)
