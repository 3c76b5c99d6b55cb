"""Maps of dose and survival.

If nothing mends and the curve's shape does not depend on temperature, a cell needs only its dose and the mean
temperature at which that was done. Both are sums over time. Otherwise each cell is followed as one trace is.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.trace import Trace
from tlsmixed.data.trace_grid import CellRules, Grid
from tlsmixed.engine.dose import UNHURT
from tlsmixed.engine.grid_sums import ValueLine, dose_sums
from tlsmixed.errors import warn
from tlsmixed.models.field.cell_sums import TimeIntegrals, is_covered
from tlsmixed.models.field.maps import mapped
from tlsmixed.models.tls.assayed_range import temperature_dependent
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tls.injury.group_injury import GroupInjury
from tlsmixed.models.tls.injury.injury_band import SurvivalBand
from tlsmixed.models.tls.injury.injury_checks import group_diagnostics
from tlsmixed.models.tls.injury.injury_course import OUTCOMES, InjuryCourse, with_limits
from tlsmixed.models.tls.injury.period_doses import PeriodDoses
from tlsmixed.models.tls.lethal_time import death_time_curve, has_repair, survival_parameters
from tlsmixed.numerics import complex_step

_LEAST_LOG_RATE = -700.0  # whose exponential is still a number


def injury_map(course: InjuryCourse, grid: Grid, freq: str | None, names: Sequence[Mapping[str, Any]]) -> Any:
    likelihood, curve = course.fit.likelihood, death_time_curve(course.fit.likelihood)
    course.periods(grid.time, np.diff(grid.hours))  # which refuses a bad `reset` now, and not in a worker
    # An hour's ramp across the assays shows what holds for every cell, and runs any profile just once.
    hour = pd.Index([0, 1]) if course.time_unit else pd.to_timedelta([0, 1], "h")
    probe = Trace(hour, np.array(course.assays[:2]), np.ones(1), ())
    details: dict[str, list[str]] = {}
    for name, found in zip(names, course.along(probe, True)[1], strict=True):
        for code in {"not_estimable", "dose_not_determined"}.intersection(dict(found)):
            details.setdefault(code, []).append(with_label("", group_label(name)))
    warn(group_diagnostics(details))

    method: Any = partial(_cell_by_cell, course, None)
    mends = course.repair is not None or has_repair(curve)
    is_shaped = temperature_dependent(likelihood.design, survival_parameters(curve))
    if not (mends or is_shaped or course.is_averaged or course.draws is not None):
        sums = DoseSums(course, probe)
        method = sums if course.reset is None else partial(_cell_by_cell, course, sums)
    level, last = f"{100 * (1 - course.alpha):g}%", "" if course.reset is None else " in the last period"
    titles = (
        f"Lethal doses{last}",
        "Survival",
        f"Survival, lower {level} limit",
        f"Survival, upper {level} limit",
    )
    variables = {
        name: {"long_name": title, "units": "1"} for name, title in zip(OUTCOMES, titles, strict=True)
    }
    return mapped(grid, freq, method, variables, names)


class _StraightLine:
    """A group whose log rate of damage is one line in temperature."""

    def __init__(self, group: GroupInjury, band: SurvivalBand, cutoff: float | None) -> None:
        self._band, self._response = band, group.dose_response(band.x)
        # The log rate at 0 degrees and its slope, from those at the outer knots.
        to_line = np.linalg.inv(np.vander(group.knots[[0, -1]], increasing=True))
        self._base, self._slope = to_line @ group.log_rate(band.x)[[0, -1]]
        self._of_line = to_line @ complex_step.jacobian(group.log_rate, band.x)[[0, -1]]
        self._of_log_k = complex_step.gradient(lambda x: np.log(group.dose_response(x).k[..., 0]), band.x)
        self._floor = max(-np.inf if cutoff is None else self._base + self._slope * cutoff, _LEAST_LOG_RATE)

    def sums(self, values: Floats, steps: Floats, rules: CellRules, period: Integers) -> Floats:
        base, slope = self._base + self._slope * rules.shift, self._slope * rules.scale
        return dose_sums(values, steps, ValueLine(base, slope, rules.least, rules.most), self._floor, period)

    @np.errstate(all="ignore")
    def outcomes(self, doses: Floats, moments: Floats) -> Floats:
        """From the two sums, each as cells by periods."""
        response, band = self._response, self._band
        arguments = np.fmax(response.k * np.log10(doses), UNHURT)
        temps = np.where(arguments > UNHURT, (moments / doses - self._base) / self._slope, 0.0)
        survival = response.up * np.prod(response.at_argument(arguments) / response.up, axis=1)
        periods = PeriodDoses.of(response, arguments) if doses.shape[1] > 1 else None
        weights, argument = (1.0, arguments[:, 0]) if periods is None else periods[:2]
        of_log_dose = self._of_line[0] + np.outer((weights * temps).sum(axis=1), self._of_line[1])
        jacobian = response.k / np.log(10) * of_log_dose + np.outer(argument, self._of_log_k)
        limits, _ = band.limits_at(argument, jacobian * (argument > UNHURT)[:, None], periods)
        return with_limits(doses[:, -1], survival, *limits)


class DoseSums(TimeIntegrals):
    """Two sums for each group."""

    def __init__(self, course: InjuryCourse, probe: Trace) -> None:
        self._lines = {
            g: _StraightLine(group, course.band(group, course.levels[g]), course.cutoff)
            for g, group in enumerate(course.groups(probe))
            if group is not None
        }
        self.width = 2 * len(course.settings)

    def sums(self, values: Floats, steps: Floats, rules: CellRules) -> Floats:
        found = np.zeros((self.width // 2, 2, values.shape[1]))
        for g, line in self._lines.items():
            found[g] = line.sums(values, steps, rules, np.zeros(len(steps), np.intp))[0]
        return found.reshape(self.width, -1).T

    def outcomes(self, hours: Floats, sums: Floats) -> Floats:
        found = np.full((len(OUTCOMES), self.width // 2, len(sums)), np.nan)
        for g, line in self._lines.items():
            found[:, g] = line.outcomes(sums[:, 2 * g, None], sums[:, 2 * g + 1, None])
        return found

    def with_resets(self, values: Floats, steps: Floats, rules: CellRules, period: Integers) -> Floats:
        """The outcomes of whole traces, whose steps lie in these periods."""
        found = np.full((len(OUTCOMES), self.width // 2, values.shape[1]), np.nan)
        for g, line in self._lines.items():
            found[:, g] = line.outcomes(*line.sums(values, steps, rules, period).transpose(1, 2, 0))
        return found


def _cell_by_cell(
    course: InjuryCourse,
    sums: DoseSums | None,
    values: Floats,
    time: pd.Index,
    hours: Floats,
    rules: CellRules,
) -> Floats:
    """The outcomes of whole traces. With `sums`, the cells that lack no value are taken together."""
    found = np.full((len(OUTCOMES), len(course.settings), values.shape[1]), np.nan)
    steps = rules.counted(np.diff(hours))
    periods = course.periods(time, steps)
    usable = rules.usable(values)
    alone = usable.any(axis=0)
    if (
        sums is not None
        and periods is not None
        and (complete := usable.all(axis=0)).any()
        and steps.sum() > 0
    ):
        filled = periods.filled(values if complete.all() else values.compress(complete, axis=1))
        found[..., complete] = sums.with_resets(filled, periods.steps, rules, np.cumsum(periods.is_end[:-1]))
        alone &= ~complete
    for cell in np.flatnonzero(alone):
        own = usable[:, cell]
        counted = rules.counted(np.diff(hours[own]))
        if counted.sum() > 0 and is_covered(hours[own][0], hours[own][-1], hours, rules):
            temp = rules.scale * values[own, cell].astype(float) + rules.shift
            found[..., cell] = course.along(Trace(time[own], temp, counted, ()), only_last=True)[0][..., 0]
    return found
