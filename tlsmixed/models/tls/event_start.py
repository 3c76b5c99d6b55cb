"""Starting values and design diagnostics for knockdown and death times."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tlsmixed.curves.survival import DeathTime
from tlsmixed.errors import DataError, Diagnostic
from tlsmixed.families import Family
from tlsmixed.families.censored.censoring import EXACT, ends_of, flags_of
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.models.tls import assay_checks, survival_start

_CONCERNS = ("few_temperatures", "no_deaths", "no_survivors", "never_crosses_half", "extrapolated")


def event_start(design: Design, curve: DeathTime, family: Family, fixed: Mapping[str, float]) -> Start:
    """Regress log time on temperature and the fixed terms of CTmax, taking censored times at face value."""
    response, terms = design.response, design.fixed[curve.critical]
    log_time, load = family.columns(response)["y"], curve.sign * design.covariates["temp"]
    root = np.sqrt(np.ones(design.nobs) if response.weights is None else response.weights)
    x = np.column_stack([load - load.mean(), np.ones(design.nobs), terms.matrix])
    slope = np.linalg.lstsq(x * root[:, None], log_time * root)[0][0]
    if slope > 0:
        _check_direction(design, curve, log_time)
    z = fixed.get("z") or float(np.clip(-1 / slope if slope < -1e-9 else 4.0, 0.3, 25))
    own = curve.sign * (load + z * (log_time - np.log10(curve.tref)))  # each row's own critical temperature
    critical = project(terms, own)
    spread = float(np.std(own - critical)) / z
    if spread < 1e-9 and "sigma" not in fixed and (flags_of(response) == EXACT).all():
        raise DataError(f"The line fits {response.name!r} exactly, so its scatter cannot be estimated.")
    sigma = spread if spread > 1e-9 else 0.2
    return Start({curve.critical: critical, "z": z, "sigma": sigma}, {curve.critical: min(max(z, 1.0), 5.0)})


def _check_direction(design: Design, curve: DeathTime, log_time: np.ndarray) -> None:
    """Raise if times clearly lengthen with stress, within groups."""
    columns = [log_time, curve.sign * design.covariates["temp"], design.fixed[curve.critical].matrix]
    table = pd.DataFrame(np.column_stack(columns))
    groups = table.groupby(design.random[0].codes if design.random else np.zeros(design.nobs))
    y, load, *others = (table - groups.transform("mean")).to_numpy().T
    if survival_start.partial_t(y, load, others, groups.ngroups) > survival_start.CLEAR_T:
        direction, other = ("lengthens", "cold") if curve.stress == "heat" else ("shortens", "heat")
        raise DataError(
            f"{design.response.name!r} {direction} as {design.covariate_names['temp']!r} rises, under "
            f"stress={curve.stress!r}. For a {other} assay pass stress={other!r}. Otherwise, check that the "
            "response is the time to failure, not the time to recovery."
        )


def event_concerns(fit: Fit, curve: DeathTime) -> list[Diagnostic]:
    """The checks of a survival assay that apply, from the share unaffected at the first and the last look."""
    design, weights = fit.likelihood.design, fit.likelihood.frequencies
    groups = assay_checks.Groups(design, curve)
    lower, upper = ends_of(design.response)
    temp_codes, temps = pd.factorize(design.covariates["temp"])
    codes, series = pd.factorize(groups.codes * len(temps) + temp_codes)
    owners = series // len(temps)
    at_first, at_last = (
        np.bincount(codes, weights * unaffected) / np.bincount(codes, weights)
        for unaffected in (lower > 0, np.isinf(upper))
    )
    found = [
        *assay_checks.sparseness(groups, series, owners, temps, 1),
        *assay_checks.span(
            groups, groups.extremes(owners, at_last)[0], groups.extremes(owners, at_first)[1], (0, 1)
        ),
        *assay_checks.extrapolation(fit, curve, groups, *groups.extremes(owners, temps[series % len(temps)])),
    ]
    return [concern for concern in found if concern.code in _CONCERNS]
