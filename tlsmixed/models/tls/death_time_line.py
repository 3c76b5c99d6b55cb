"""One group's death time line: the lethal time at any temperature, and the temperature for any time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.assayed_range import assayed_range
from tlsmixed.models.tls.lethal_time import death_time_curve, log_lethal_time, survival_at
from tlsmixed.models.tls.moving.mending import log_repaired, log_unrepaired
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.roots import implicit_root
from tlsmixed.targets.named_levels import ParameterAt

#: How many degrees beyond the assays a root is sought: the first at which every formula can be evaluated.
_MARGINS = (25.0, 5.0)
_SPLINE_KNOTS = 1_001
#: The points at which a root is bracketed: within the assayed range, and in each margin.
_GRID_INSIDE, _GRID_BEYOND = 65, 33


class DeathTimeLine:
    """The line at the setting `at`, from the parameters `names`. The group is typical, unless `at` names one.

    Those in `varying` follow the temperature, and so curve the line. Coding a design row is slow, so their
    rows are coded once, on a fine grid, and a cubic spline gives the rest: exactly, for terms up to cubics.

    Coordinates have the shape (..., P). Temperatures, and what is returned, have the shape (..., n).
    """

    def __init__(
        self, likelihood: Likelihood, names: Sequence[str], at: Mapping[str, Any], varying: Sequence[str] = ()
    ) -> None:
        self._likelihood, self._curve = likelihood, death_time_curve(likelihood)
        self._constant = {name: ParameterAt(likelihood, name, [at]) for name in names if name not in varying}
        self._varying: dict[str, ParameterAt] = {}
        self.estimable = all(each.rows.estimable[0] for each in self._constant.values())
        self._splines: dict[str, Any] = {}
        if varying:
            for margin in _MARGINS:
                with suppress(ValueError):  # a spline basis or a logarithm may not reach so far
                    self._tabulate(varying, at, margin)
                    break
            else:
                self._tabulate(varying, at, 0.0)

    def _tabulate(self, varying: Sequence[str], at: Mapping[str, Any], margin: float) -> None:
        from scipy.interpolate import CubicSpline

        design = self._likelihood.design
        self._assayed, self._margin = assayed_range(design), margin
        knots = np.linspace(self._assayed[0] - margin, self._assayed[1] + margin, _SPLINE_KNOTS)
        settings = [{**at, design.covariate_names["temp"]: knot} for knot in knots.tolist()]
        for name in varying:
            own = self._varying[name] = ParameterAt(self._likelihood, name, settings)
            matrix, (_, offset, estimable) = own.rows.matrix, own.rows
            table = np.column_stack([matrix, own.weights, np.zeros(len(knots)) if offset is None else offset])
            self._splines[name] = CubicSpline(knots, table)
            self.estimable &= bool(estimable.all())

    def _coefficients(self, x: Numeric) -> dict[str, Numeric]:
        """The value of each constant parameter, and the coefficients of each that follows the temperature."""
        return {name: each.working(x) for name, each in self._constant.items()} | {
            name: np.concatenate([each.predictor.coefficients(x), each.effects(x)], axis=-1)
            for name, each in self._varying.items()
        }

    def _values(self, coefficients: Mapping[str, Numeric], temp: Numeric) -> dict[str, Numeric]:
        return {
            **coefficients,
            **{name: self._value(name, coefficients[name], temp) for name in self._splines},
        }

    def _value(self, name: str, coefficients: Numeric, temp: Numeric) -> Numeric:
        predictor, spline = self._likelihood.predictors[name], self._splines[name]
        rows = complex_step.extend(
            temp[..., None], lambda t: spline(t[..., 0]), lambda t, _: spline(t[..., 0], 1)
        )
        eta = (rows[..., :-1] @ coefficients[..., None])[..., 0] + rows[..., -1]
        return predictor.parameter.link.inverse(eta)

    def log_time(self, x: Numeric, temp: Numeric, survival: float | None, repaired: bool = True) -> Numeric:
        """log10 of the lethal time. Unless it is `repaired`, that is on the straight line."""
        values = self._values(self._coefficients(x), temp)
        log_time = log_lethal_time(self._curve, self._likelihood.family, values, temp, survival)
        return log_repaired(values, self._curve.tref, log_time) if repaired else log_time

    @np.errstate(all="ignore")
    def log_reserve(self, x: Numeric, temp: Numeric, time: float, survival: float | None) -> Numeric:
        """log10 of the lethal dose over that of this exposure. Under repair too, it is finite and smooth."""
        values = self._values(self._coefficients(x), temp)
        log_time = log_lethal_time(self._curve, self._likelihood.family, values, temp, survival)
        return log_time - log_unrepaired(values, self._curve.tref, time)

    def net_repair(self, x: Numeric, temp: Numeric, survival: float | None) -> Numeric:
        """Repair less damage at the lethal dose, in lethal doses: positive where no exposure reaches it."""
        values, tref = self._values(self._coefficients(x), temp), self._curve.tref
        log_time = log_lethal_time(self._curve, self._likelihood.family, values, temp, survival)
        return -np.expm1(-values["repair"] * tref) - tref * np.exp(-np.log(10) * log_time)

    @np.errstate(all="ignore")
    def temperature(self, x: Numeric, time: float, survival: float | None, repaired: bool = True) -> Numeric:
        """The temperature whose lethal time is `time`, with the shape (...); NaN where there is none."""
        curve, family, given = self._curve, self._likelihood.family, self._coefficients(x)
        if not self._splines:
            critical = given[curve.critical]
            decades = log_lethal_time(curve, family, given, critical, survival)
            decades = decades - log_unrepaired(given if repaired else {}, curve.tref, time)
            return (critical + curve.sign * given["z"] * decades)[..., 0]

        def surplus(coefficients: Mapping[str, Numeric], temp: Numeric) -> Numeric:
            """Positive where more survive than at the threshold. Unlike log LT, it is finite everywhere."""
            values = self._values(coefficients, temp)
            log_dose = log_unrepaired(values if repaired else {}, curve.tref, time) - log_lethal_time(
                curve, family, values, temp
            )
            return -log_dose if survival is None else survival_at(curve, family, values, log_dose) - survival

        on_grid = surplus({name: np.real(value) for name, value in given.items()}, self._grid)
        return implicit_root(surplus, given, *self._bracket(on_grid))[..., 0]

    @cached_property
    def _grid(self) -> Floats:
        """Where roots are bracketed, from mild to harsh."""
        (least, most), beyond = self._assayed, self._margin * np.linspace(0, 1, _GRID_BEYOND) ** 2
        grid = np.unique([*(least - beyond), *np.linspace(least, most, _GRID_INSIDE), *(most + beyond)])
        return grid[:: self._curve.sign]

    def _bracket(self, surplus: Floats) -> tuple[Floats, Floats]:
        """The ends of the falling crossing that is nearest the assays' centre; NaN if there is none."""
        grid, falls = self._grid, (surplus[..., :-1] > 0) & (surplus[..., 1:] <= 0)
        distance = np.where(falls, np.abs(grid[:-1] - np.mean(self._assayed)), np.inf)
        at = distance.argmin(axis=-1)[..., None]
        return np.where(falls.any(axis=-1, keepdims=True), grid[at], np.nan), grid[at + 1]
