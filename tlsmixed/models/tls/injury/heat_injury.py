"""Injury and survival under loggers' records or on a map, from a fit or from a posterior's draws."""

from collections.abc import Mapping, Sequence
from typing import Any

from tlsmixed.data.durations import one_hour
from tlsmixed.data.temperature import TEMP_UNITS
from tlsmixed.data.trace_grid import is_grid
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.errors import Diagnostic, diagnostics_frame, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.field.followed_groups import groups_at
from tlsmixed.models.field.maps import checked_grid
from tlsmixed.models.field.sensors import kept_traces, long_frame, named, read_sensors, sensor_concerns
from tlsmixed.models.tls.assayed_range import assayed_range
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tls.injury.injury_checks import check_repair, group_diagnostics
from tlsmixed.models.tls.injury.injury_course import OUTCOMES, InjuryCourse
from tlsmixed.models.tls.injury.injury_map import injury_map
from tlsmixed.models.tls.injury.injury_result import Injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.lethal_time import death_time_curve, has_repair, survival_parameters
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.settings import Settings


def heat_injury(
    fit: Fit,
    trace: Any,
    at: Mapping[str, Any] | None,
    cutoff: float | None,
    repair: Repair | None,
    alpha: float,
    *,
    temp_unit: str | None,
    reset: Any = None,
    freq: str | None = None,
    effects: str = "typical",
    draws: PosteriorInference | None = None,
    diagnostics: Sequence[Diagnostic] = (),
    **reading: Any,
) -> Any:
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
    reader, time_unit = Settings(likelihood.design), reading["time_unit"]
    names, settings = groups_at(reader, survival_parameters(curve), at or {}, effects)
    levels = [reader.groups.levels(setting) for setting in settings]
    course = InjuryCourse(
        fit, draws, settings, levels, effects, alpha, assays, cutoff, repair, reset, time_unit
    )
    if is_grid(trace):
        grid = checked_grid(trace, assays, temp_unit, curve.stress, reading, [*of_repair, *diagnostics])
        return injury_map(course, grid, freq, names)

    sensors = read_sensors(trace, assays, freq, reading)
    outcomes, of_sensors = zip(*(course.along(sensor.trace) for sensor in sensors), strict=True)
    labels = tuple(group_label(named(sensor, group)) for sensor in sensors for group in names)
    details: dict[str, list[str]] = {}
    for label, of_group in zip(labels, (each for groups in of_sensors for each in groups), strict=True):
        for code, detail in of_group:
            details.setdefault(code, []).append(with_label(detail, label))
    found = [*sensor_concerns(sensors), *group_diagnostics(details), *of_repair, *diagnostics]
    warn(found)
    frame, traces = long_frame(sensors, names, OUTCOMES, outcomes), kept_traces(sensors)
    return Injury(
        frame, diagnostics_frame(found), labels, alpha, cutoff, assayed, time_unit, traces, temp_unit
    )
