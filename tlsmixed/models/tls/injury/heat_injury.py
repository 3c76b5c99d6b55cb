"""Injury and survival under a record of temperatures, from a fit or from a posterior's draws."""

from collections.abc import Callable, Mapping, Sequence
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
from tlsmixed.intervals.own_levels import OwnLevels
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.assayed_range import assayed_range
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tls.injury.average_injury import AverageInjury
from tlsmixed.models.tls.injury.group_injury import GroupInjury, exposure_of, knots_for
from tlsmixed.models.tls.injury.injury_band import SurvivalBand
from tlsmixed.models.tls.injury.injury_checks import check_repair, extrapolated_damage, group_diagnostics
from tlsmixed.models.tls.injury.injury_result import Injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.lethal_time import death_time_curve, has_repair, survival_parameters
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.named_levels import ANY_GROUP, slope_variables
from tlsmixed.targets.settings import Settings
from tlsmixed.targets.target import GroupLevel, with_effects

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
    effects: str = "typical",
    draws: PosteriorInference | None = None,
    diagnostics: Sequence[Diagnostic] = (),
    **reading: Any,
) -> Injury:
    """Take each group through a trace. The results' method of this name describes the user's arguments.

    Parameters
    ----------
    temp_unit
        The model's stated unit of temperature.
    draws
        Those of a posterior, for medians and credible bands in place of the fit's own.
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
    if repair is not None and has_repair(curve):
        raise ValueError(
            "This model has fitted its own repair, which heat_injury follows. Leave repair= out."
        )
    of_repair = check_repair(repair, assays, temp_unit, curve.stress)
    if cutoff is not None and not assays.plausible[0] < cutoff < assays.plausible[1]:
        raise ValueError(f"cutoff must be a temperature on the assay's scale, not {cutoff!r}.")
    record = read_trace(trace, assays, **reading)

    reader = Settings(likelihood.design)
    names, settings = _groups(likelihood, reader, at or {}, effects)
    knots = knots_for(likelihood, settings, record.temp)
    exposure = exposure_of(record, knots, curve.sign, cutoff, repair, assays.unit)
    groups = [GroupInjury(likelihood, setting, knots, exposure) for setting in settings]
    labels = tuple(map(group_label, names))
    levels = [reader.groups.levels(setting) for setting in settings]
    outcomes, details = _outcomes(fit, draws, alpha, effects, list(zip(groups, labels, levels, strict=True)))

    found = [*record.concerns, *group_diagnostics(details), *of_repair, *diagnostics]
    warn(found)
    frame, time_unit = _frame(names, record, outcomes), reading.get("time_unit")
    return Injury(
        frame, diagnostics_frame(found), labels, alpha, cutoff, assayed, time_unit, record, temp_unit
    )


def evenly_spaced(draws: PosteriorInference, count: int) -> PosteriorInference:
    """Up to `count` of a posterior's pooled draws, evenly spaced along the chains."""
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"draws must be a whole number from 2 up, not {count!r}.")
    return draws.thinned(count)


def _groups(
    likelihood: Likelihood, reader: Settings, at: Mapping[str, Any], effects: str
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What names each group, and the value of all its covariates but temperature."""
    design, parameters = likelihood.design, survival_parameters(death_time_curve(likelihood))
    if not isinstance(at, Mapping):
        raise ValueError(f"at must map covariates to values, as in {{'sex': 'F'}}, not {at!r}.")
    if effects not in ("typical", "marginal"):
        raise ValueError(f"effects must be 'typical' or 'marginal', not {effects!r}.")
    named = [name for name in at if name in reader.groups.labels]
    if named and effects == "marginal":
        raise ValueError(f"effects='marginal' averages over groups, so at= cannot name a {named[0]!r}.")
    read = [each.name for each in reader.variables(parameters)]
    read += slope_variables(design.random, parameters) if named or effects == "marginal" else []
    names = [name for name in dict.fromkeys([*read, *reader.groups.labels]) if name != reader.temperature]
    for name in (name for name in at if name not in names):
        raise ValueError(
            f"at= cannot set {name!r}. The trace gives the temperature, and the curve's other covariates and "
            f"groups are: {', '.join(names) or 'none'}."
        )
    choices = [
        [reader.value(name, each) for each in (value if pd.api.types.is_list_like(value) else [value])]
        for name, value in at.items()
    ]
    if not all(choices):
        raise ValueError("at= needs at least one value for each covariate that it names.")
    averaged = {ANY_GROUP: True} if effects == "marginal" else {}
    distinct = dict.fromkeys(
        tuple((name, setting[name]) for name in names if name in setting)
        for chosen in product(*choices)
        for _, setting in reader.complete(dict(zip(at, chosen, strict=True)) | averaged, parameters)
    )
    settings = [dict(pairs) for pairs in distinct]
    if design.smooths and averaged:
        raise ValueError("With a smooth, heat_injury cannot average over groups. Name them in at=.")
    numeric = [name for name, each in design.variables.items() if each.levels is None and name not in at]
    return [{name: value for name, value in each.items() if name not in numeric} for each in settings], [
        each | reader.groups.smooths for each in settings
    ]


def _outcomes(
    fit: Fit,
    draws: PosteriorInference | None,
    alpha: float,
    effects: str,
    groups: Sequence[tuple[GroupInjury, str, Sequence[GroupLevel]]],
) -> tuple[Floats, dict[str, list[str]]]:
    """An array of outcomes by groups by readings, and the groups' details for each diagnostic's code.

    Each group comes with its label, and the levels of random terms that it names.
    """
    readings = len(groups[0][0].exposure.stops)
    outcomes = np.full((len(_OUTCOMES), len(groups), readings), np.nan)
    details: dict[str, list[str]] = {}
    profiled: dict[bytes, float] = {}
    read = survival_parameters(groups[0][0].curve)
    is_averaged = effects == "marginal" and any(
        name in read for b in fit.likelihood.blocks for name in b.parameters
    )
    for g, (group, label, levels) in enumerate(groups):
        found, determined = [("not_estimable", "")], True
        if group.estimable and all(level.code >= 0 for level in levels):
            own = OwnLevels(fit, [levels]) if levels else None
            accumulated = group.accumulate(own.points[0] if own else fit.x)
            found = list(extrapolated_damage(group, accumulated))
            if draws is not None:
                x, course = (
                    with_effects(draws.x, draws.effects, levels),
                    AverageInjury(group) if is_averaged else group,
                )
                outcomes[:, g] = _posterior_outcomes(course.outcomes, x, readings, alpha)
            elif is_averaged:
                outcomes[:, g], determined = AverageInjury(group).with_band(fit, alpha)
            else:
                band = SurvivalBand(fit, alpha, group, accumulated, profiled, own)
                survival, (lower, upper, determined) = group.survival(band.x, accumulated), band.limits()
                outcomes[:, g] = (
                    accumulated.dose,
                    survival,
                    np.minimum(lower, survival),
                    np.maximum(upper, survival),
                )
        for code, detail in found if determined else [*found, ("dose_not_determined", "")]:
            details.setdefault(code, []).append(with_label(detail, label))
    return outcomes, details


def _posterior_outcomes(
    outcomes: Callable[[Floats], Any], draws: Floats, readings: int, alpha: float
) -> list[Floats]:
    doses, survivals = np.empty((2, len(draws), readings))
    for batch in (slice(first, first + _BATCH) for first in range(0, len(draws), _BATCH)):
        doses[batch], survivals[batch] = outcomes(draws[batch])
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
