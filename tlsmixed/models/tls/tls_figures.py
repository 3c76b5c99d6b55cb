"""What the figures of a thermal-load-sensitivity model show: the grids, and the estimates on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import DeathTime
from tlsmixed.data.durations import has_unit, read_time
from tlsmixed.formula import NewRows
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.figure_groups import curve_band, in_own_levels, observations, split_rows, whose_curves
from tlsmixed.models.tls.lethal_time import death_time_curve, log_lethal_time, survival_at
from tlsmixed.models.tls.moving.mending import log_unrepaired
from tlsmixed.models.tls.moving.moving_curves import MovingLine
from tlsmixed.models.tls.moving.static_equivalent import static_equivalent
from tlsmixed.plots import assay_rows
from tlsmixed.plots.assay_rows import AssayScales, Group
from tlsmixed.plots.canvas import FittedLine
from tlsmixed.plots.surface import draw_surface
from tlsmixed.plots.survival_curves import OTHER_AXIS, CurveLevel, draw_survival
from tlsmixed.plots.tdt import draw_tdt
from tlsmixed.results.inference import Inference
from tlsmixed.results.prediction import parameters_at
from tlsmixed.targets import rows
from tlsmixed.targets.catalogue import Catalogue

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE_POINTS, _LINE_POINTS, _SURFACE_POINTS = 60, 25, 80
_EVENT_LEVELS = special.expit(np.linspace(-6, 6, 41))
_FAR = 1e30  # a factor that takes a limit out of any view
# Up to this many assayed values each have a curve.
_NEVER_POOLED = 10
# Values that share a curve span at most this much in log10 of the dose, a factor of 4 / 3, unless a panel
# would then have more curves than this.
_WIDEST, _MOST_CURVES = 0.125, 30


@dataclass(frozen=True, eq=False)
class AssayFigures:
    """The figures of one fit or posterior, for the groups that `by` and `at` select."""

    inference: Inference
    catalogue: Catalogue
    temp_unit: str | None
    by: str | Sequence[str] | None
    at: Mapping[str, Any] | None

    @cached_property
    def _data(self) -> pd.DataFrame:
        """A row that moves is shown as the static assay that gives the same dose, by the estimates."""
        likelihood, curve = self.catalogue.likelihood, self._curve
        design, family = likelihood.design, likelihood.family
        if isinstance(curve, MovingLine) and design.moves:
            assert curve.supplied
            names, fitted = curve.supplied.parameters, rows.fitted_rows(design)
            estimates = self.inference.expected(
                lambda x, _: np.stack([parameters_at(likelihood, x, fitted, {})[name] for name in names], 1)
            )
            design = static_equivalent(design, family, curve.paths, dict(zip(names, estimates, strict=True)))
        return observations(design, family).assign(moves=moving_rows(design.covariates))

    @cached_property
    def _groups(self) -> list[Group]:
        return split_rows(self.catalogue, self._data, self.by, self.at)

    @property
    def _curve(self) -> DeathTime:
        return death_time_curve(self.catalogue.likelihood)

    @property
    def _scales(self) -> AssayScales:
        time_unit = self.catalogue.likelihood.design.time_unit
        return AssayScales(time_unit, self.temp_unit, getattr(self.catalogue.likelihood.curve, "scale", 1.0))

    def survival(
        self, x: str | None, levels: Sequence[float] | None, effects: str | None, alpha: float, ax: Any
    ) -> "Figure":
        """Survival along the axis `x`, with a curve for each of some `levels` of the other."""
        check_alpha(alpha)
        design, events = self.catalogue.likelihood.design, "cens" in self._data
        x = x or "time"
        other, offered = _other_axis(x, events), ("typical",) if events else ("marginal", "typical")
        effects, whose = whose_curves(self.catalogue, self._groups, effects, offered)
        shown = pd.concat([group.data for group in self._groups])
        shown = self._data if assay_rows.exposed(shown).empty else shown
        if levels is None:
            curves = self._assayed_curves(assay_rows.exposed(shown), other)
        else:
            curves = _chosen_curves(levels, other, design.time_unit)
        if x == "time":
            grid = assay_rows.time_grid(shown, _CURVE_POINTS)
        else:
            grid = np.linspace(*assay_rows.temperatures(shown), _CURVE_POINTS)

        def line(group: Group, value: float) -> FittedLine:
            if events:
                points = ((value, level) for level in _EVENT_LEVELS)
                return FittedLine(_EVENT_LEVELS, *self._lethal_times(group, points, alpha, "wald"))
            where = {x: grid, other: np.full(len(grid), value)}
            # The axes are set directly, since the formula may give them as expressions.
            new = replace(self._rows_at(group, where["temp"]), covariates=where)
            return FittedLine(grid, *curve_band(self.inference, self.catalogue, group, new, effects, alpha))

        def lines(group: Group) -> dict[CurveLevel, FittedLine]:
            if levels is not None or assay_rows.exposed(group.data).empty:
                return {curve: line(group, curve.value) for curve in curves}
            assayed = {curve: curve.rows(group, other)[other] for curve in curves}
            return {curve: line(group, values.median()) for curve, values in assayed.items() if len(values)}

        fitted = [lines(group) for group in self._groups]
        return draw_survival(self._groups, fitted, curves, x, grid, whose, self._scales, ax)

    def tdt(self, survival: float | None, alpha: float, method: str, ax: Any) -> "Figure":
        """The time to a level of survival, over each group's assayed temperatures."""
        if method not in ("wald", "profile"):
            raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
        tref, lines = self._curve.tref, []
        for group in self._groups:
            has_range = assay_rows.exposed(group.data)["temp"].nunique() > 1
            temps = np.linspace(
                *assay_rows.temperatures(group.data if has_range else self._data), _LINE_POINTS
            )
            lines.append(
                FittedLine(temps, *self._lethal_times(group, ((t, survival) for t in temps), alpha, method))
            )
        if all(np.isnan(line.estimate).all() for line in lines):
            where = " of some draws" * (self.inference.kind == "credible")
            raise ValueError(
                f"survival={survival} lies outside the fitted asymptotes{where}, so no time attains it."
            )
        assays = [self._assays(group, survival) for group in self._groups] if "survival" in self._data else []
        times = assay_rows.time_grid(self._data, 2)
        return draw_tdt(self._groups, lines, assays, times, survival, tref, self._scales, ax)

    def surface(self, ax: Any) -> "Figure":
        """Survival over the assayed temperatures and times, and a little beyond."""
        curve, family = self._curve, self.catalogue.likelihood.family
        coolest, warmest = assay_rows.temperatures(self._data)
        margin = 0.04 * (warmest - coolest)
        temps = np.linspace(coolest - margin, warmest + margin, _SURFACE_POINTS)
        times = assay_rows.time_grid(self._data, _SURFACE_POINTS)

        def survival(values: Mapping[str, Floats]) -> Floats:
            values = {name: value[:, None] for name, value in values.items()}
            log_dose = log_unrepaired(values, curve.tref, times[:, None])
            log_dose = log_dose - log_lethal_time(curve, family, values, temps)
            return survival_at(curve, family, values, log_dose)

        surfaces = [self._typical(survival, group, temps) for group in self._groups]
        return draw_surface(self._groups, temps, times, surfaces, self._scales, ax)

    def _rows_at(self, group: Group, temps: Floats) -> NewRows:
        """The designs of a typical member of a group, at each temperature."""
        exog = group.setting | {str(self.catalogue.settings.temperature): temps}
        return self.catalogue.likelihood.design.new_rows(exog, groups=False, covariates=False)

    def _typical(
        self, function: Callable[[Mapping[str, Floats]], Floats], group: Group, temps: Floats
    ) -> Floats:
        """The estimate of a function of the parameters at those rows. NaN where they are not estimable."""
        likelihood, new = self.catalogue.likelihood, self._rows_at(group, temps)
        own, is_named = (
            in_own_levels(self.catalogue, group, new),
            self.catalogue.settings.groups.terms(group.setting),
        )

        def at(x: Floats, by_level: list[Floats]) -> Floats:
            effects = rows.effects_at(likelihood, own, by_level) if by_level else {}
            return function(parameters_at(likelihood, x, new, effects))

        estimate = self.inference.expected(at, bool(is_named))
        return np.where(rows.estimable(new), estimate, np.nan)

    @np.errstate(all="ignore")
    def _lethal_times(
        self, group: Group, points: Iterable[tuple[float, float | None]], alpha: float, method: str
    ) -> Floats:
        """LT, its lower and its upper limits, at pairs of temperature and survival.

        An open or unknown limit is put far out of view, so that weak data get a wide band rather than none.
        """
        targets = []
        for temp, survival in points:
            keys = {"temp": str(temp)} | ({} if survival is None else {"survival": str(survival)})
            setting = group.setting | {str(self.catalogue.settings.temperature): temp}
            targets.append(self.catalogue.target("LT", "LT", setting, keys))
        estimate, lower, upper = np.transpose(
            [row[:3] for row in self.inference.intervals(targets, alpha, method)]
        )
        estimate = np.where((estimate > 0) & (estimate < np.inf), estimate, np.nan)
        limits = np.fmax(lower, estimate / _FAR), np.fmin(upper, estimate * _FAR)
        return np.where(np.isnan(estimate), np.nan, [estimate, *limits])

    def _assays(self, group: Group, survival: float | None) -> pd.DataFrame:
        """A group's pooled assays, and whether survival in each was `below` this level, or halfway."""
        if (exposed := assay_rows.exposed(group.data)).empty:
            return exposed
        cells = pd.concat(
            assay_rows.pooled(part, ["temp", "time"]).assign(moves=moves)
            for moves, part in exposed.groupby("moves")
        )
        if survival is not None:
            return cells.assign(below=cells["survival"] < survival)
        halfway = self._typical(
            lambda values: (values["low"] + values["up"]) / 2, group, cells["temp"].to_numpy()
        )
        return cells.assign(below=cells["survival"] < halfway)

    def _assayed_curves(self, data: pd.DataFrame, axis: str) -> list[CurveLevel]:
        """A curve for each value on this axis, or for each run of values that give nearly one dose."""
        values, width = data[axis].to_numpy(), _WIDEST
        if axis == "time":
            values = np.log10(values)
        else:
            ends = np.array(assay_rows.temperatures(data))
            width *= np.fmin.reduce(
                np.ravel([self._typical(lambda values: values["z"], group, ends) for group in self._groups])
            )
        # A z that the data do not determine may be anything.
        width = np.fmax(np.fmin(width, np.ptp(values) / _NEVER_POOLED), np.ptp(values) / 1000)
        members = [data.index.isin(group.data.index) | group.data.empty for group in self._groups]
        while True:
            codes = assay_rows.classes(values, _NEVER_POOLED, width)
            if max(len(np.unique(codes[rows])) for rows in members) <= _MOST_CURVES:
                break
            width *= 1.1
        return [
            CurveLevel(*row) for row in data[axis].groupby(codes).agg(["median", "min", "max"]).to_numpy()
        ]


def _other_axis(x: str, events: bool) -> str:
    if x not in OTHER_AXIS:
        raise ValueError(f"x must be 'time' or 'temp', not {x!r}.")
    if events and x == "temp":
        raise ValueError(
            "Event times have no set durations to draw against temperature. Use x='time' or plot_tdt."
        )
    return OTHER_AXIS[x]


def _chosen_curves(levels: Any, axis: str, unit: str | None) -> list[CurveLevel]:
    given = list(levels) if pd.api.types.is_list_like(levels) else [levels]
    if axis == "time":
        given = [read_time(each, unit, "levels") if has_unit(each) else each for each in given]
    wanted = np.unique(np.asarray(given, dtype=float))
    if not (len(wanted) and np.isfinite(wanted).all()) or (axis == "time" and wanted[0] <= 0):
        kind = "temperatures" if axis == "temp" else "positive durations"
        raise ValueError(f"levels must be a list of finite {kind}, not {levels!r}.")
    return [CurveLevel(value, value - 1e-9 * abs(value), value + 1e-9 * abs(value)) for value in wanted]
