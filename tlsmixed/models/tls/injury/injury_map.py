"""Maps of dose and survival.

If nothing mends and the curve's shape does not depend on temperature, a cell needs only its dose and the mean
temperature at which that was done. Both are sums over time. Otherwise each cell is followed as one trace is.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.trace import Trace
from tlsmixed.data.trace_grid import CellRules, Grid
from tlsmixed.data.trace_periods import Periods
from tlsmixed.engine.dose import UNHURT
from tlsmixed.engine.grid_sums import ValueLine, add_dose_sums
from tlsmixed.errors import warn
from tlsmixed.models.field.cell_sums import TimeIntegrals, is_covered
from tlsmixed.models.field.maps import mapped
from tlsmixed.models.tls.assayed_range import temperature_dependent
from tlsmixed.models.tls.fixed_groups import group_label, with_label
from tlsmixed.models.tls.injury.group_injury import GroupInjury
from tlsmixed.models.tls.injury.injury_band import SurvivalBand
from tlsmixed.models.tls.injury.injury_checks import group_diagnostics
from tlsmixed.models.tls.injury.injury_course import OUTCOMES, InjuryCourse, with_limits
from tlsmixed.models.tls.injury.period_doses import PeriodDoses, over_periods
from tlsmixed.models.tls.lethal_time import death_time_curve, has_repair, survival_parameters
from tlsmixed.numerics import complex_step

#: Values (readings, cells), the steps between them, and the period of each step.
Run = tuple[Floats, Floats, Integers]

_SUMS_AT_ONCE = 50_000  # so that they stay in the processor's cache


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
        self._floor = -np.inf if cutoff is None else self._base + self._slope * cutoff

    def sums(self, runs: Iterable[Run], rules: CellRules, periods: int, cells: int) -> Floats:
        """As periods by 2 by cells."""
        base, slope = self._base + self._slope * rules.shift, self._slope * rules.scale
        line, sums = ValueLine(base, slope, rules.least, rules.most), np.zeros((periods, 2, cells))
        for values, steps, period in runs:
            add_dose_sums(sums, values, steps, line, self._floor, period)
        return sums

    @np.errstate(all="ignore")
    def _over_periods(self, sums: Floats) -> tuple[Floats, ...]:
        """Survival, the mean log rate at which its loss was done, the mean argument, and any classes."""
        response, (doses, moments) = self._response, sums.transpose(1, 2, 0)
        arguments = np.fmax(response.k * np.log10(np.ascontiguousarray(doses)), UNHURT)
        logs = np.where(arguments > UNHURT, moments / doses, self._base)
        if len(sums) == 1:
            return response.at_argument(arguments[:, 0]), logs[:, 0], arguments[:, 0]
        survival, weights, periods = over_periods(response, arguments)
        return survival, np.einsum("cp,cp->c", weights, logs), *periods

    @np.errstate(all="ignore")
    def outcomes(self, sums: Floats) -> Floats:
        """From the `sums` of cells that lack no value."""
        response, band = self._response, self._band
        parts = np.array_split(sums, -(-sums.size // _SUMS_AT_ONCE), axis=2)
        survival, logs, argument, *classes = map(
            np.concatenate, zip(*map(self._over_periods, parts), strict=True)
        )
        periods = PeriodDoses(argument, *classes) if classes else None
        of_log_dose = self._of_line[0] + np.outer((logs - self._base) / self._slope, self._of_line[1])
        jacobian = response.k / np.log(10) * of_log_dose + np.outer(argument, self._of_log_k)
        limits, _ = band.limits_at(argument, jacobian * (argument > UNHURT)[:, None], periods)
        return with_limits(sums[-1, 0], survival, *limits)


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
            found[g] = line.sums([(values, steps, np.zeros(len(steps), np.intp))], rules, 1, values.shape[1])[
                0
            ]
        return found.reshape(self.width, -1).T

    def outcomes(self, hours: Floats, sums: Floats) -> Floats:
        found = np.full((len(OUTCOMES), self.width // 2, len(sums)), np.nan)
        for g, line in self._lines.items():
            found[:, g] = line.outcomes(sums.T[None, 2 * g : 2 * g + 2])
        return found

    def with_resets(
        self, pieces: Sequence[Floats], periods: Periods, rules: CellRules, found: Floats
    ) -> Flags:
        """Fill in the outcomes of the whole traces that lack no value, and say which those are."""
        complete, count = np.ones(found.shape[2], bool), int(periods.is_end[:-1].sum()) + 1
        for g, line in self._lines.items():
            sums = line.sums(periods.runs(pieces), rules, count, len(complete))
            if (complete := ~np.isnan(sums[:, 0].sum(axis=0))).any():
                found[:, g, complete] = line.outcomes(sums if complete.all() else sums[..., complete])
        return complete


def _cell_by_cell(
    course: InjuryCourse,
    sums: DoseSums | None,
    pieces: Sequence[Floats],
    time: pd.Index,
    hours: Floats,
    rules: CellRules,
) -> Floats:
    """The outcomes of whole traces. With `sums`, the cells that lack no value are taken together."""
    found = np.full((len(OUTCOMES), len(course.settings), pieces[0].shape[1]), np.nan)
    steps, alone = rules.counted(np.diff(hours)), np.arange(found.shape[2])
    if sums is not None and (periods := course.periods(time, steps)) is not None and steps.sum() > 0:
        alone = alone[~sums.with_resets(pieces, periods, rules, found)]
    alone = alone[np.any([rules.usable(piece.take(alone, axis=1)).any(axis=0) for piece in pieces], axis=0)]
    for cell in alone:
        values = np.concatenate([piece[:, cell] for piece in pieces])
        own = rules.usable(values)
        counted = rules.counted(np.diff(hours[own]))
        if counted.sum() > 0 and is_covered(hours[own][0], hours[own][-1], hours, rules):
            temp = rules.scale * values[own].astype(float) + rules.shift
            found[..., cell] = course.along(Trace(time[own], temp, counted, ()), only_last=True)[0][..., 0]
    return found
