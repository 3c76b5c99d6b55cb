"""A performance curve's rate under loggers' records or on a map."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.temperature import TEMP_UNITS
from tlsmixed.data.trace import Trace, in_hours, read_clock
from tlsmixed.data.trace_grid import CellRules, is_grid
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.engine.grid_sums import ValueLine, running_sums, table_sums
from tlsmixed.errors import DesignWarning, Diagnostic, IdentificationWarning, diagnostics_frame, listing, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.field.cell_sums import TimeIntegrals
from tlsmixed.models.field.followed_groups import groups_at
from tlsmixed.models.field.maps import checked_grid, mapped
from tlsmixed.models.field.sensors import (
    Sensor,
    kept_traces,
    long_frame,
    named,
    read_sensors,
    sensor_concerns,
)
from tlsmixed.models.figure_groups import curve_band
from tlsmixed.models.tls.assayed_range import assayed_range, temperature_dependent
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tpc.rate_table import RateTable, rate_parameters
from tlsmixed.models.tpc.trace_performance import TracePerformance
from tlsmixed.plots.assay_rows import Group
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.quantities import NOT_ESTIMABLE

_SPACING = 0.05  # Celsius degrees between the rows of a table
_BEYOND_SPACING = 5  # rows between those at which the band is read beyond a curve's limits
_MOST_BEYOND = 0.05  # the share of the sum that may lie beyond the assays without a warning
_SIDES = ("", "_lower", "_upper")


class MeanRates(TimeIntegrals):
    """The columns of each group's table, whose rows are at `temps`."""

    def __init__(self, tables: Sequence[RateTable], temps: Floats) -> None:
        self._tables, self._temps = tables, temps
        self._columns = np.hstack([table.columns for table in tables])
        self.width = self._columns.shape[1]

    def sums(self, values: Floats, steps: Floats, rules: CellRules) -> Floats:
        first, spacing = self._temps[0], np.ptp(self._temps) / (len(self._temps) - 1)
        line = ValueLine((rules.shift - first) / spacing, rules.scale / spacing, rules.least, rules.most)
        return table_sums(values, steps, line, self._columns)

    def outcomes(self, hours: Floats, sums: Floats) -> Floats:
        stops = np.cumsum([table.columns.shape[1] for table in self._tables])
        parts = zip(self._tables, np.split(sums / hours[:, None], stops[:-1], axis=1), strict=True)
        return np.stack([table.limits(own) for table, own in parts], axis=1)


def performance(
    estimates: Estimates,
    fit: Fit,
    draws: PosteriorInference | None,
    trace: Any,
    at: Mapping[str, Any] | None,
    alpha: float,
    per: Any,
    freq: str | None,
    reading: Mapping[str, Any],
) -> Any:
    """The results' method of this name describes the arguments. `reading` has the options of `read_trace`."""
    check_alpha(alpha)
    design, reader, per = fit.likelihood.design, estimates.catalogue.settings, in_hours(per, None, "per")
    parameters, temp_unit = rate_parameters(fit.likelihood), estimates.model.options["temp_unit"]
    for name in temperature_dependent(design, parameters):
        raise ValueError(
            f"performance needs one curve for all temperatures, but the formula of {name} reads them."
        )
    assayed = assayed_range(design)
    assays = Assayed(*assayed, 1, TEMP_UNITS[temp_unit or "C"])
    names, settings = groups_at(reader, parameters, at or {}, "typical")
    temps = _table_temps(assays, reading["valid"])
    tables = [RateTable(fit, draws, each, reader.groups.levels(each), temps, alpha) for each in settings]
    bands = [partial(_rate_band, estimates, draws, setting, alpha) for setting in settings]
    for table, band in zip(tables, bands, strict=True):
        if len(rows := table.beyond_limits):
            read = rows[(rows % _BEYOND_SPACING == 0) | ~np.isin(rows + 1, rows) | ~np.isin(rows - 1, rows)]
            table.columns[rows, -1] = np.interp(rows, read, np.nan_to_num(band(temps[read])[2], posinf=1e100))
    found = [each for each in getattr(estimates, "concerns", ()) if each.code == "not_converged"]
    if lacking := [
        group_label(name) for name, table in zip(names, tables, strict=True) if not table.estimable
    ]:
        message = f"Performance is NaN for {listing(lacking)}: {NOT_ESTIMABLE}."
        found.append(
            Diagnostic("not_estimable", message, "Choose observed levels in at=.", IdentificationWarning)
        )

    if is_grid(trace):
        level = f"{100 * (1 - alpha):g}% limit"
        titles = ("Mean rate", f"Mean rate, lower {level}", f"Mean rate, upper {level}")
        variables = {
            f"mean_rate{side}": {"long_name": title} for side, title in zip(_SIDES, titles, strict=True)
        }
        grid = checked_grid(trace, assays, temp_unit, "performance", reading, found)
        return mapped(grid, freq, MeanRates(tables, temps), variables, names)

    sensors, outcomes, finals = read_sensors(trace, assays, freq, reading), [], []
    for _, record in sensors:
        places, (distinct, which) = (
            np.interp(record.temp, temps, np.arange(len(temps))),
            np.unique(record.temp, return_inverse=True),
        )
        elapsed, own = read_clock(record.time, reading["time_unit"])[1] / per, []
        for table, band in zip(tables, bands, strict=True):
            sums = table.limits(running_sums(places, record.steps / per, table.columns))
            own.append([*(band(distinct)[:, which] if table.estimable else sums), *sums])
            finals.append(_final(record, elapsed, per, sums, temps, table.rates))
        outcomes.append(np.array(own).swapaxes(0, 1))
    frame = long_frame(
        sensors, names, [name + side for name in ("rate", "cumulative") for side in _SIDES], outcomes
    )
    keys, final = [named(sensor, group) for sensor in sensors for group in names], pd.DataFrame(finals)
    final = pd.concat(
        [pd.DataFrame(keys).rename(columns={n: f"at_{n}" for n in [*final, "time", "temp", "rate"]}), final],
        axis=1,
    )
    ranges = [assayed_range(design, setting, setting) for setting in settings]
    found = [*sensor_concerns(sensors), *_extrapolated(sensors, names, ranges, outcomes), *found]
    warn(found)
    labels, traces = tuple(map(group_label, keys)), kept_traces(sensors)
    return TracePerformance(
        frame,
        final,
        diagnostics_frame(found),
        labels,
        alpha,
        assayed,
        reading["time_unit"],
        traces,
        temp_unit,
    )


def _table_temps(assays: Assayed, valid: Any) -> Floats:
    """Even steps across all that a trace can hold. Whole degrees are among them."""
    (least, most), step = assays.plausible, _SPACING * (1 if assays.unit.degree == 1 else 2)
    if np.shape(valid) == (2,):
        least, most = np.clip(valid[0], least - 500, least), np.clip(valid[1], most, most + 500)
    return step * np.arange(np.floor(np.nan_to_num(least) / step) - 1, np.nan_to_num(most) / step + 2)


def _rate_band(
    estimates: Estimates, draws: PosteriorInference | None, at: dict[str, Any], alpha: float, temps: Floats
) -> Floats:
    """The rate and its limits, as `plot_performance` draws them."""
    catalogue, design = estimates.catalogue, estimates.model.design
    usual = {
        name: each.mean if each.levels is None else each.levels[0] for name, each in design.variables.items()
    }
    rows = design.new_rows(usual | at | {design.covariate_names["temp"]: temps}, groups=False)
    effects = "conditional" if catalogue.settings.groups.terms(at) else "typical"
    return curve_band(
        draws or estimates._inference, catalogue, Group(at, "", pd.DataFrame()), rows, effects, alpha
    )


@np.errstate(all="ignore")
def _final(
    trace: Trace, elapsed: Floats, per: float, sums: Floats, temps: Floats, rates: Floats
) -> dict[str, float]:
    """One row of `final`, from the running sum and its limits. `elapsed` is in units of `per` hours."""
    means = sums[:, -1] * per / trace.steps.sum()
    # Two temperatures give any rate. This is the one on the same side of the peak as the trace's mean.
    peak, usual = rates.argmax(), (trace.temp[:-1] + trace.temp[1:]) / 2 @ trace.steps / trace.steps.sum()
    side = slice(peak, None, -1 if usual <= temps[peak] else 1)
    constant = _reaching(-rates[side], -means[0], temps[side]) if means[0] > 1e-9 * rates[peak] else np.nan
    times = [_reaching(each, 1.0, elapsed) for each in sums[[0, 2, 1]]]
    columns = {
        "mean_rate": means,
        "constant_temp": [constant],
        "cumulative": sums[:, -1],
        "development_time": times,
    }
    return {
        name + side: value for name, own in columns.items() for side, value in zip(_SIDES, own, strict=False)
    }


def _reaching(values: Floats, level: float, places: Floats) -> float:
    """Where a broken line first rises to a level; NaN if it never does."""
    if not (values >= level).any():
        return np.nan
    first = (values >= level).argmax()
    pair = slice(max(first - 1, 0), first + 1)
    return float(np.interp(level, values[pair], places[pair]))


def _extrapolated(
    sensors: Sequence[Sensor],
    names: Sequence[Mapping[str, Any]],
    ranges: Sequence[tuple[float, float]],
    outcomes: Sequence[Floats],
) -> Iterator[Diagnostic]:
    """Report the groups for which much of the sum may come from beyond their assays."""
    details = []
    for sensor, own in zip(sensors, outcomes, strict=True):
        middle = (sensor.trace.temp[:-1] + sensor.trace.temp[1:]) / 2
        for name, (coolest, hottest), upper in zip(names, ranges, own[2], strict=True):
            gained = np.nan_to_num(upper[:-1] + upper[1:], posinf=1e100) * sensor.trace.steps
            if (
                outside := gained[(middle < coolest) | (middle > hottest)].sum()
            ) > _MOST_BEYOND * gained.sum():
                detail = f"up to {outside / gained.sum():.0%} outside {coolest:g} to {hottest:g} degrees"
                details.append(with_label(detail, group_label(named(sensor, name))))
    if details:
        message = (
            f"Some of the summed rate comes from temperatures that were not assayed: {listing(details)}."
        )
        action = "The bands assume that the curve's form holds there. Try other curves, or assay there."
        yield Diagnostic("rate_extrapolated", message, action, DesignWarning)
