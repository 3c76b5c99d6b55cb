"""Injury and survival under a record of temperatures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.durations import one_hour
from tlsmixed.data.temperature import TEMP_UNITS, celsius_concerns, temp_unit_of
from tlsmixed.data.trace import Trace, read_trace
from tlsmixed.data.trace_checks import Assayed
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DesignWarning, Diagnostic, IdentificationWarning, diagnostics_frame, listing, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.injury.accumulation import (
    LEEWAY,
    Course,
    Progress,
    assayed,
    death_time,
    injury_parameters,
    knots_for,
)
from tlsmixed.models.tls.injury.dose import expose
from tlsmixed.models.tls.injury.injury_band import Band
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.plots.injury_plot import plot_injury
from tlsmixed.storage import Saveable
from tlsmixed.targets.quantities import NOT_ESTIMABLE
from tlsmixed.targets.settings import Settings

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

_OUTCOMES = ("dose", "survival", "survival_lower", "survival_upper")
# A temperature of repair that is this many degrees above the hottest assay, and above 50, is not Celsius.
_TOO_HOT_TO_REPAIR = 15.0
# Extrapolated damage matters from this share of a lethal dose, or of all the damage if that is more.
_MATTERS = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Injury(Displayed, Saveable, kind="injury"):
    """Dose and survival along a trace.

    Attributes
    ----------
    frame : DataFrame
        One row for each group and time: the group's covariates, then `time`, `temp`, `dose` (1 is the lethal
        dose), `survival`, `survival_lower` and `survival_upper`.
    diagnostics : DataFrame
        One row for each concern, with the columns `code`, `message` and `action`.
    groups : tuple of str
        The groups' labels, in the order of the frame.
    trace : Trace
        The readings, cleaned and sorted.
    """

    frame: pd.DataFrame
    diagnostics: pd.DataFrame
    groups: tuple[str, ...]
    alpha: float
    cutoff: float | None
    assayed: tuple[float, float]
    time_unit: str | None
    trace: Trace
    temp_unit: str | None = None

    @property
    def final(self) -> pd.DataFrame:
        """Each group's last row."""
        count = len(self.trace.time)
        return self.frame.iloc[count - 1 :: count].reset_index(drop=True)

    def _card(self) -> Card:
        return Card(
            f"Injury after {len(self.trace.time):,} readings", self.final, list(self.diagnostics["message"])
        )

    plot = plot_injury


def heat_injury(
    self: "Results",
    trace: pd.Series,
    at: Mapping[str, Any] | None = None,
    cutoff: float | None = None,
    repair: Repair | None = None,
    alpha: float = 0.05,
    *,
    time_unit: str | None = None,
    gaps: str = "raise",
    max_gap: Any = None,
    valid: tuple[float, float] | None = None,
    exact: bool = False,
) -> Injury:
    """The dose that a record of temperatures delivers, and the survival that it leaves, under heat or cold.

    Temperature is taken as linear between readings. Random effects are at zero, as for a typical colony.

    Parameters
    ----------
    trace : Series
        One logger's temperatures, in the assay's unit, indexed by datetimes, timedeltas or numbers, in any
        order. Missing readings are left out.
    at : mapping, optional
        A value, or a list of values, for any covariates. Other factors take every observed combination of
        levels, and other numeric covariates their means.
    cutoff : float, optional
        No damage is done below this temperature; under cold, above it.
    repair : Repair, optional
        The rate at which dose is repaired. A model that is not in degrees Celsius must know its
        `temp_unit`.
    alpha : float
        The bands are pointwise, with the confidence ``1 - alpha`` and the fit's calibration.
    time_unit : {None, "seconds", "minutes", "hours", "days"}
        The unit of a numeric index.
    gaps : {"raise", "linear", "skip"}
        Whether a gap raises, is crossed by a straight line, or counts as doing neither damage nor repair.
    max_gap : str, timedelta or float, optional
        The longest step that is not a gap: by default 2 hours or four median steps, whichever is longer.
    valid : pair of float, optional
        The range of real readings. Others, such as a logger's -999, count as missing. Without it, a reading
        far from the assayed temperatures raises.
    exact : bool
        Whether the trace is right as it stands, as the corners of a programme are. No step is then a gap, two
        readings at one time are a jump, and no logger's fault is looked for.

    Returns
    -------
    Injury
        With `frame`, `final`, `diagnostics` and `plot()`. Each diagnostic is also a warning.

    Raises
    ------
    DataError
        If the trace cannot give the dose: it mixes loggers, holds error codes, has gaps, or is too coarse to
        follow the day, as daily means are.
    """
    reading = {"time_unit": time_unit, "gaps": gaps, "max_gap": max_gap, "valid": valid, "exact": exact}
    estimate = partial(_estimate, self.fit, alpha, {})
    concerns = [concern for concern in self.concerns if concern.code == "not_converged"]
    return follow_trace(self, estimate, concerns, trace, at, cutoff, repair, alpha, reading)


def follow_trace(
    results: "Results",
    estimate: Callable[[Course, Progress], tuple[Sequence[Floats], bool]],
    concerns: Sequence[Diagnostic],
    trace: pd.Series,
    at: Mapping[str, Any] | None,
    cutoff: float | None,
    repair: Repair | None,
    alpha: float,
    reading: Mapping[str, Any],
) -> Injury:
    """Take each group through a trace.

    From its course and the fit's own progress, `estimate` gives its dose, survival and limits, and whether
    the data determine them.
    """
    check_alpha(alpha)
    if repair is not None and not isinstance(repair, Repair):
        raise ValueError(f"repair must be a Repair, such as tm.Repair(r_ref=0.01), not {repair!r}.")
    fit, likelihood, stated = results.fit, results.fit.likelihood, temp_unit_of(results.model)
    one_hour(likelihood.design.time_unit, "heat_injury")
    sign, ends = death_time(likelihood).sign, assayed(likelihood.design, {}, ())
    assays = Assayed(*ends, sign, TEMP_UNITS[stated or "C"])
    concerns = [*_repair_concerns(repair, assays, stated, death_time(likelihood).stress), *concerns]
    if cutoff is not None and not assays.plausible[0] < cutoff < assays.plausible[1]:
        raise ValueError(f"cutoff must be a temperature on the assay's scale, not {cutoff!r}.")
    record = read_trace(trace, assays, **reading)

    groups, settings = _groups(likelihood, at or {})
    knots = knots_for(likelihood, settings, record.temp)
    exposure = expose(record, knots, sign, cutoff, repair, assays.unit)
    labels = [", ".join(f"{name}={value}" for name, value in group.items()) for group in groups]
    outcomes = np.full((len(_OUTCOMES), len(groups), len(record.time)), np.nan)
    doubts: dict[str, list[str]] = {}
    for g, setting in enumerate(settings):
        found = [("not_estimable", "")]
        if (course := Course(likelihood, setting, knots, exposure)).estimable:
            outcomes[:, g], determined = estimate(course, progress := course.progress(fit.x))
            found = [*_extrapolation(course, progress), *[("dose_not_determined", "")] * (not determined)]
        for code, detail in found:
            doubts.setdefault(code, []).append(f"{detail} [{labels[g]}]".removesuffix(" []").strip())

    concerns = [
        *record.concerns,
        *(_concern(code, listing(each)) for code, each in doubts.items()),
        *concerns,
    ]
    warn(concerns)
    frame, unit = _frame(groups, record, outcomes), reading.get("time_unit")
    return Injury(
        frame, diagnostics_frame(concerns), tuple(labels), alpha, cutoff, ends, unit, record, stated
    )


def _repair_concerns(
    repair: Repair | None, assays: Assayed, stated: str | None, stress: str
) -> list[Diagnostic]:
    """Repair is in degrees Celsius, so the model's unit must be known, and not mistaken for its own."""
    if repair is None or not repair.temperatures:
        return []
    hottest = max(repair.temperatures)
    if stated == "F" and hottest > max(assays.unit.to_celsius(assays.hottest) + _TOO_HOT_TO_REPAIR, 50):
        raise ValueError(
            f"Repair's temperatures are in degrees Celsius whatever the model's unit, but {hottest:g} looks "
            f"like Fahrenheit. Give {assays.unit.to_celsius(hottest):.4g}."
        )
    return celsius_concerns(stated, np.array(assays[:2]), stress, "Repair")


def _groups(
    likelihood: Likelihood, at: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What names each group, and the value of all its covariates but temperature."""
    reader, parameters = Settings(likelihood.design), injury_parameters(likelihood)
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


def _estimate(
    fit: Fit, alpha: float, profiled: dict[bytes, float], course: Course, progress: Progress
) -> tuple[Sequence[Floats], bool]:
    survival = course.survival(fit.x, progress)
    lower, upper, determined = Band(fit, alpha, course, progress, profiled).limits()
    return (progress.dose, survival, np.minimum(lower, survival), np.maximum(upper, survival)), determined


def _extrapolation(course: Course, progress: Progress) -> Iterator[tuple[str, str]]:
    knots, damage = course.knots, progress.by_cell
    if not progress.dose.max() >= _MATTERS:
        return
    coolest, hottest = assayed(course.likelihood.design, course.at, course.at)
    sides = {
        f"below {coolest:g}": knots[1:] <= coolest - LEEWAY,
        f"above {hottest:g}": knots[:-1] >= hottest + LEEWAY,
    }
    for code, side in zip(
        ("milder_than_assayed", "harsher_than_assayed")[:: course.curve.sign], sides, strict=True
    ):
        if (outside := damage[sides[side]].sum()) >= _MATTERS * max(damage.sum(), 1):
            yield code, f"{outside / damage.sum():.0%} {side} degrees"


def _concern(code: str, details: str) -> Diagnostic:
    if code.endswith("_than_assayed"):
        message = f"Some damage is done at temperatures {code.split('_')[0]} than any assayed: {details}."
        mend = "Set a cutoff, state repair, or assay" if code.startswith("milder") else "Assay"
        action = f"The bands assume that the death time line stays straight there. {mend} those temperatures."
        return Diagnostic(code, message, action, DesignWarning)
    message, action = {
        "not_estimable": (f"Injury is NaN for {details}: {NOT_ESTIMABLE}.", "Choose observed levels in at=."),
        "dose_not_determined": (
            f"The data do not determine the dose {details}".strip() + ".",
            "Its estimate is arbitrary. Assay more temperatures and durations.",
        ),
    }[code]
    return Diagnostic(code, message, action, IdentificationWarning)


def _frame(groups: Sequence[Mapping[str, Any]], trace: Trace, outcomes: Floats) -> pd.DataFrame:
    group, reading = np.divmod(np.arange(outcomes[0].size), len(trace.time))
    columns = {"time": trace.time.take(reading), "temp": trace.temp[reading]}
    columns |= dict(zip(_OUTCOMES, outcomes.reshape(len(_OUTCOMES), -1), strict=True))
    named = {
        f"at_{name}" if name in columns else name: pd.Index([each[name] for each in groups]).take(group)
        for name in groups[0]
    }
    return pd.DataFrame(named | columns, copy=False)
