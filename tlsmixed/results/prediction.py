"""Predictions at the fitted rows or new ones, and simulated responses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.survival import Survival
from tlsmixed.errors import DataError, Diagnostic, IdentificationWarning, listing, warn
from tlsmixed.families.ordinal import Ordinal
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design, NewRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.parallel import check_count
from tlsmixed.results.inference import Inference
from tlsmixed.results.predicted_rows import PredictedRows, in_place
from tlsmixed.targets import rows
from tlsmixed.targets.new_points import with_new_points

EFFECTS = ("conditional", "typical", "marginal")


#: A word for whose mean is predicted, or the grouping factors whose own effects are added.
Whose = str | Iterable[str] | None


def _named_factors(design: Design, effects: Whose, offered: tuple[str, ...]) -> list[str] | None:
    """The grouping factors that `effects` names; None if it is one of the words that are `offered`."""
    if effects is None or (isinstance(effects, str) and effects in offered):
        return None
    known = {frozenset(block.group.split(":")): block.group for block in design.grouped}
    names = list(effects) if pd.api.types.is_list_like(effects) else [effects]
    if unknown := [name for name in names if frozenset(str(name).split(":")) not in known]:
        factors = f", or a list of grouping factors from {listing(list(known.values()))}" * bool(known)
        raise ValueError(
            f"effects must be one of {', '.join(map(repr, offered))}{factors}, not {unknown[0]!r}."
        )
    return [known[frozenset(str(name).split(":"))] for name in names]


def _read_rows(
    likelihood: Likelihood,
    exog: Any,
    effects: Whose,
    offered: tuple[str, ...],
    allow_new_levels: bool,
    covariates: bool = True,
) -> tuple[NewRows, str]:
    """The rows to predict, and what `effects` comes to for them. It warns of rows that are not estimable."""
    design, named = likelihood.design, _named_factors(likelihood.design, effects, offered)
    word = str(effects or "") if named is None else "conditional" if named else "typical"
    if exog is None:
        new = rows.fitted_rows(design)
        random = (
            own if named is None or block.group in named or block.term.is_smooth else own._replace(codes=None)
            for block, own in zip(design.random, new.random, strict=True)
        )
        return replace(new, random=tuple(random)), word or "conditional"
    groups = named or (word in ("", "conditional") and design.has_groups(exog))
    if word == "conditional" and design.grouped and not groups:
        raise DataError(
            f"effects='conditional' needs the column {design.grouped[0].columns[0]!r} in the new data."
        )
    new = design.new_rows(exog, groups=groups, allow_new_levels=allow_new_levels, covariates=covariates)
    if isinstance(likelihood.curve, Survival) and covariates and np.any(new.covariates.get("time", 0) < 0):
        raise DataError(f"{design.covariate_names['time']!r} is negative in the new data. A control has 0.")
    if count := np.count_nonzero(~rows.estimable(new)):
        message = (
            f"{count} of the rows to predict are not estimable: they need an empty cell or an aliased column."
        )
        warn([Diagnostic("not_estimable", message, "They are NaN.", IdentificationWarning)])
    return new, word or ("conditional" if groups else "typical")


def parameters_at(
    likelihood: Likelihood, x: Floats, new: NewRows, effects: rows.Effects
) -> dict[str, Floats]:
    """Every parameter on its working scale, as an array of draws by rows, even if it is held."""
    shape = (len(x), int(new.complete.sum()))
    values = rows.working_values(likelihood, x, new, effects)
    return {name: np.broadcast_to(value, shape) for name, value in values.items()}


def predict(
    inference: Inference, exog: Any, which: str, effects: Whose, allow_new_levels: bool
) -> pd.Series | pd.DataFrame:
    """The estimate of each row's expected response, or of its curve's parameters."""
    family = inference.likelihood.family
    if which not in ("mean", "linear", "parameters", "probabilities"):
        raise ValueError(f"which must be 'mean', 'linear', 'parameters' or 'probabilities', not {which!r}.")
    if which == "probabilities" and not isinstance(family, Ordinal):
        raise ValueError(f"which='probabilities' is for the ordinal family, not the {family.name}.")
    if which == "linear" and not isinstance(inference.likelihood.curve, Linear):
        raise ValueError("A curve has no one linear predictor. Use which='parameters' or which='mean'.")
    likelihood, parameters = inference.likelihood, inference.likelihood.curve.parameters
    new, effects = _read_rows(
        likelihood, exog, effects, EFFECTS, allow_new_levels, covariates=which != "parameters"
    )

    def given(x: Floats, random: rows.Effects) -> Floats:
        """An array of draws by columns by rows."""
        if which == "mean":
            mean = rows.expectation(likelihood, x, new, random)
            return np.broadcast_to(mean, (len(x), int(new.complete.sum())))[:, None]
        if which == "probabilities" and isinstance(family, Ordinal):
            return family.probabilities(*rows.distribution(likelihood, x, new, random)).swapaxes(0, 1)
        values = parameters_at(likelihood, x, new, random)
        return np.stack([parameter.natural(values[parameter.name]) for parameter in parameters], axis=1)

    def predicted(x: Floats, by_level: list[Floats]) -> Any:
        if effects == "conditional":
            return given(x, rows.effects_at(likelihood, *with_new_points(likelihood, x, new, by_level)))
        smooths = rows.smooth_effects(likelihood, new, by_level)
        if effects == "marginal":
            nodes = rows.over_groups(*rows.effect_covariance(likelihood, x, new))
            return sum(weight * given(x, rows.summed(smooths, random)) for random, weight in nodes)
        return given(x, smooths)

    with_effects = effects == "conditional" or bool(new.smooths)
    columns = [in_place(new, each) for each in inference.expected(predicted, with_effects)]
    if which == "probabilities" and isinstance(family, Ordinal):
        return pd.DataFrame(dict(zip(family.labels, columns, strict=True)), new.index)
    if which != "parameters":
        return pd.Series(columns[0], new.index)
    return pd.DataFrame(
        {each.name: column for each, column in zip(parameters, columns, strict=True)}, new.index
    )


def predict_with_intervals(
    inference: Inference, exog: Any, effects: Whose, allow_new_levels: bool
) -> PredictedRows:
    """What `get_prediction` returns."""
    new, effects = _read_rows(inference.likelihood, exog, effects, (*EFFECTS, "new"), allow_new_levels)
    return inference.prediction(rows_of(effects, new), effects)


def rows_of(effects: str, new: NewRows) -> NewRows:
    """These rows as members of their own groups, of a typical group, or of groups not yet seen."""
    if effects == "typical":
        return rows.of_typical_groups(new)
    return new if effects == "conditional" else rows.of_new_groups(new)


def simulate(fit: Fit, nsim: int, seed: Any, effects: str) -> pd.DataFrame:
    if effects not in ("new", "conditional"):
        raise ValueError(f"effects must be 'new' or 'conditional', not {effects!r}.")
    check_count("nsim", nsim)
    simulator, rng = rows.Simulator(fit.likelihood, fit.x), np.random.default_rng(seed)

    def by_level() -> list[Floats]:
        if effects == "conditional":
            return fit.blups
        smooths = fit.likelihood.design.smooths
        return [fit.blups[t] if t in smooths else each for t, each in enumerate(simulator.effects(rng))]

    draws = [simulator.response(rng, by_level()) for _ in range(nsim)]
    return pd.DataFrame(np.transpose(draws), fit.likelihood.design.index)
