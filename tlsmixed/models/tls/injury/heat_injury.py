"""Injury and survival under a record of temperatures, from a fit or from a posterior's draws."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.durations import one_hour
from tlsmixed.data.temperature import TEMP_UNITS
from tlsmixed.data.trace import Trace, read_trace
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.errors import Diagnostic, diagnostics_frame, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.assayed_range import assayed_range
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tls.injury.group_injury import GroupInjury, exposure_of, knots_for
from tlsmixed.models.tls.injury.injury_band import SurvivalBand
from tlsmixed.models.tls.injury.injury_checks import check_repair, extrapolated_damage, group_diagnostics
from tlsmixed.models.tls.injury.injury_result import Injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.lethal_time import death_time_curve, survival_parameters
from tlsmixed.targets.settings import Settings

_OUTCOMES = ("dose", "survival", "survival_lower", "survival_upper")
# The draws that are integrated at one time, which bounds the memory for their complex arrays.
_BATCH = 50


def heat_injury(
    fit: Fit,
    trace: pd.Series,
    at: Mapping[str, Any] | None,
    cutoff: float | None,
    repair: Repair | None,
    alpha: float,
    *,
    temp_unit: str | None,
    draws: Floats | None = None,
    diagnostics: Sequence[Diagnostic] = (),
    **reading: Any,
) -> Injury:
    """Take each group through a trace. The results' method of this name describes the user's arguments.

    Parameters
    ----------
    temp_unit
        The model's stated unit of temperature.
    draws
        Coordinates from a posterior, for medians and credible bands in place of the fit's own.
    diagnostics
        Those of the fit that apply to the injury too.
    **reading
        The options of `read_trace`.
    """
    check_alpha(alpha)
    likelihood, curve = fit.likelihood, death_time_curve(fit.likelihood)
    one_hour(likelihood.design.time_unit, "heat_injury")
    assayed = assayed_range(likelihood.design)
    assays = Assayed(*assayed, curve.sign, TEMP_UNITS[temp_unit or "C"])
    of_repair = check_repair(repair, assays, temp_unit, curve.stress)
    if cutoff is not None and not assays.plausible[0] < cutoff < assays.plausible[1]:
        raise ValueError(f"cutoff must be a temperature on the assay's scale, not {cutoff!r}.")
    record = read_trace(trace, assays, **reading)

    names, settings = _groups(likelihood, at or {})
    knots = knots_for(likelihood, settings, record.temp)
    exposure = exposure_of(record, knots, curve.sign, cutoff, repair, assays.unit)
    groups = [GroupInjury(likelihood, setting, knots, exposure) for setting in settings]
    labels = tuple(map(group_label, names))
    outcomes, details = _outcomes(fit, draws, alpha, dict(zip(groups, labels, strict=True)))

    found = [*record.concerns, *group_diagnostics(details), *of_repair, *diagnostics]
    warn(found)
    frame, time_unit = _frame(names, record, outcomes), reading.get("time_unit")
    return Injury(
        frame, diagnostics_frame(found), labels, alpha, cutoff, assayed, time_unit, record, temp_unit
    )


def evenly_spaced(x: Floats, count: int) -> Floats:
    """Up to `count` of a posterior's pooled draws, evenly spaced along the chains."""
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"draws must be a whole number from 2 up, not {count!r}.")
    return x[np.linspace(0, len(x) - 1, min(count, len(x))).astype(int)]


def _groups(
    likelihood: Likelihood, at: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What names each group, and the value of all its covariates but temperature."""
    reader, parameters = Settings(likelihood.design), survival_parameters(death_time_curve(likelihood))
    variables = [each for each in reader.variables(parameters) if each.name != reader.temperature]
    if not isinstance(at, Mapping):
        raise ValueError(f"at must map covariates to values, as in {{'sex': 'F'}}, not {at!r}.")
    names = [variable.name for variable in variables]
    for name in (name for name in at if name not in names):
        raise ValueError(
            f"at= cannot set {name!r}. The trace gives the temperature, random effects are at zero, and the "
            f"curve's other covariates are: {', '.join(names) or 'none'}."
        )
    choices = [
        [reader.value(name, each) for each in (value if pd.api.types.is_list_like(value) else [value])]
        for name, value in at.items()
    ]
    if not all(choices):
        raise ValueError("at= needs at least one value for each covariate that it names.")
    distinct = dict.fromkeys(
        tuple(setting[name] for name in names)
        for chosen in product(*choices)
        for _, setting in reader.complete(dict(zip(at, chosen, strict=True)), parameters)
    )
    settings = [dict(zip(names, values, strict=True)) for values in distinct]
    shown = [each.name for each in variables if each.levels is not None or each.name in at]
    return [{name: setting[name] for name in shown} for setting in settings], settings


def _outcomes(
    fit: Fit, draws: Floats | None, alpha: float, labels: Mapping[GroupInjury, str]
) -> tuple[Floats, dict[str, list[str]]]:
    """An array of outcomes by groups by readings, and the groups' details for each diagnostic's code."""
    readings = len(next(iter(labels)).exposure.stops)
    outcomes = np.full((len(_OUTCOMES), len(labels), readings), np.nan)
    details: dict[str, list[str]] = {}
    profiled: dict[bytes, float] = {}
    for g, (group, label) in enumerate(labels.items()):
        found = [("not_estimable", "")]
        if group.estimable:
            accumulated = group.accumulate(fit.x)
            found = list(extrapolated_damage(group, accumulated))
            if draws is None:
                band = SurvivalBand(fit, alpha, group, accumulated, profiled)
                survival, (lower, upper, determined) = group.survival(fit.x, accumulated), band.limits()
                outcomes[:, g] = (
                    accumulated.dose,
                    survival,
                    np.minimum(lower, survival),
                    np.maximum(upper, survival),
                )
                found += [] if determined else [("dose_not_determined", "")]
            else:
                outcomes[:, g] = _posterior_outcomes(group, draws, alpha)
        for code, detail in found:
            details.setdefault(code, []).append(with_label(detail, label))
    return outcomes, details


def _posterior_outcomes(group: GroupInjury, draws: Floats, alpha: float) -> list[Floats]:
    doses, survivals = np.empty((2, len(draws), len(group.exposure.stops)))
    for batch in (slice(first, first + _BATCH) for first in range(0, len(draws), _BATCH)):
        accumulated = group.accumulate(draws[batch])
        doses[batch], survivals[batch] = accumulated.dose, group.survival(draws[batch], accumulated)
    limits = np.quantile(survivals, [0.5, alpha / 2, 1 - alpha / 2], axis=0, overwrite_input=True)
    return [np.median(doses, axis=0, overwrite_input=True), *limits]


def _frame(groups: Sequence[Mapping[str, Any]], trace: Trace, outcomes: Floats) -> pd.DataFrame:
    group, reading = np.divmod(np.arange(outcomes[0].size), len(trace.time))
    columns = {"time": trace.time.take(reading), "temp": trace.temp[reading]}
    columns |= dict(zip(_OUTCOMES, outcomes.reshape(len(_OUTCOMES), -1), strict=True))
    named = {
        f"at_{name}" if name in columns else name: pd.Index([each[name] for each in groups]).take(group)
        for name in groups[0]
    }
    return pd.DataFrame(named | columns, copy=False)
