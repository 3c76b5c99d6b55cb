"""The parameters and the lethal time as functions of temperature, with the other covariates set."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import DeathTime
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import ONE_ROW
from tlsmixed.models.tls.injury.accumulation import assayed
from tlsmixed.models.tls.lethal_time import log_lethal_time, survival_at
from tlsmixed.numerics.functions import Numeric

#: How many degrees beyond the assays a root is sought: the first at which every formula can be evaluated.
_REACHES = (25.0, 5.0, 0.0)
_KNOTS = 1_001
_STEP = 1e-100


class Along:
    """The parameters `names` for a typical group at the covariate values `at`.

    Those in `varying` follow the temperature. Coding a design row is slow, so their rows are coded once, on a
    fine grid, and a cubic spline gives the rest: exactly, for terms up to cubics.

    Coordinates have the shape (..., P). Temperatures, and what is returned, have the shape (..., n).
    """

    def __init__(
        self, likelihood: Likelihood, names: Sequence[str], at: Mapping[str, Any], varying: Sequence[str] = ()
    ) -> None:
        assert isinstance(likelihood.curve, DeathTime)
        self.likelihood, self.curve, self.varying = likelihood, likelihood.curve, tuple(varying)
        designs = likelihood.design.fixed
        self._rows = {
            name: ONE_ROW if designs[name].constant else designs[name].at([at])
            for name in names
            if name not in varying
        }
        self.assayed = assayed(likelihood.design, {}, ())
        self._ranges = {name: assayed(likelihood.design, at, designs[name].variables) for name in varying}
        self.estimable = all(rows.estimable[0] for rows in self._rows.values())
        self._splines: dict[str, Any] = {}
        for self._reach in _REACHES if varying else ():
            try:
                self._tabulate(at)
                break
            except ValueError:  # a spline basis or a logarithm does not reach so far
                if not self._reach:
                    raise

    def _tabulate(self, at: Mapping[str, Any]) -> None:
        from scipy.interpolate import CubicSpline

        design = self.likelihood.design
        knots = np.linspace(self.assayed[0] - self._reach, self.assayed[1] + self._reach, _KNOTS)
        settings = [{**at, design.covariate_names["temp"]: knot} for knot in knots.tolist()]
        for name in self.varying:
            matrix, offset, estimable = design.fixed[name].at(settings)
            table = np.column_stack([matrix, np.zeros(_KNOTS) if offset is None else offset])
            self._splines[name] = CubicSpline(knots, table)
            self.estimable &= bool(estimable.all())

    def steady(self, x: Numeric) -> dict[str, Numeric]:
        """The parameters that do not follow the temperature."""
        return {name: self.likelihood.predictors[name].working(x, rows) for name, rows in self._rows.items()}

    def values(self, x: Numeric, temp: Numeric) -> dict[str, Numeric]:
        return self.steady(x) | self._moving(x, temp)

    def held(self, x: Numeric, temp: Floats) -> dict[str, Numeric]:
        """As heat injury takes them: constant beyond the assays, and `up` that of the mildest throughout."""
        values = self.steady(x)
        for name, ends in self._ranges.items():
            own = np.array([ends[self.curve.sign < 0]]) if name == "up" else np.clip(temp, *ends)
            values[name] = self._value(name, x, own)
        return values

    def _moving(self, x: Numeric, temp: Numeric) -> dict[str, Numeric]:
        return {name: self._value(name, x, temp) for name in self.varying}

    def _value(self, name: str, x: Numeric, temp: Numeric) -> Numeric:
        predictor, spline = self.likelihood.predictors[name], self._splines[name]
        rows = spline(np.real(temp))
        if np.iscomplexobj(temp):
            rows = rows + 1j * temp.imag[..., None] * spline(temp.real, 1)
        eta = (rows[..., :-1] @ predictor.coefficients(x)[..., None])[..., 0] + rows[..., -1]
        return predictor.parameter.link.inverse(eta)

    def log_time(self, values: Mapping[str, Numeric], temp: Numeric, survival: float | None) -> Numeric:
        """log10 LT."""
        return log_lethal_time(self.curve, self.likelihood.family, values, temp, survival)

    @np.errstate(all="ignore")
    def temperature(self, x: Numeric, time: float, survival: float | None) -> Numeric:
        """The temperature whose lethal time is `time`, with the shape (...); NaN where there is none."""
        if not self.varying:
            values = self.steady(x)
            spare = self.log_time(values, values[self.curve.critical], survival) - np.log10(time)
            return (values[self.curve.critical] + self.curve.sign * values["z"] * spare)[..., 0]

        def surplus(x: Numeric, steady: Mapping[str, Numeric], temp: Numeric) -> Numeric:
            # Unlike log LT, survival is finite and smooth even where `survival` passes an asymptote.
            values = {**steady, **self._moving(x, temp)}
            excess = np.log10(time) - self.log_time(values, temp, None)
            if survival is None:
                return -excess
            return survival_at(self.curve, self.likelihood.family, values, excess) - survival

        real = np.real(x)
        steady = self.steady(real)
        mild, harsh, root = self._bracket(surplus(real, steady, self._grid))
        for _ in range(60):  # Newton's method, kept inside the bracket
            stepped = surplus(real, steady, root + 1j * _STEP)
            gap, slope = stepped.real, stepped.imag / _STEP
            if not (np.abs(gap / slope) > 1e-10).any():
                break
            mild, harsh = np.where(gap > 0, root, mild), np.where(gap > 0, harsh, root)
            trial = root - gap / slope
            root = np.where((trial - mild) * (trial - harsh) <= 0, trial, (mild + harsh) / 2)
        # One more step, at complex coordinates, carries the implicit derivative.
        return (root - surplus(x, self.steady(x), root) / slope)[..., 0]

    @cached_property
    def _grid(self) -> Floats:
        """Where roots are bracketed, from mild to harsh."""
        (least, most), beyond = self.assayed, self._reach * np.linspace(0, 1, 33) ** 2
        return np.unique([*(least - beyond), *np.linspace(least, most, 65), *(most + beyond)])[
            :: self.curve.sign
        ]

    def _bracket(self, surplus: Floats) -> tuple[Floats, Floats, Floats]:
        """The ends of the falling crossing that is nearest the assays' centre, and a guess between them."""
        grid, falls = self._grid, (surplus[..., :-1] > 0) & (surplus[..., 1:] <= 0)
        distance = np.where(falls, np.abs(grid[:-1] - np.mean(self.assayed)), np.inf)
        at = distance.argmin(axis=-1)[..., None]
        before, after = (np.take_along_axis(surplus, at + k, -1) for k in (0, 1))
        mild = np.where(falls.any(axis=-1, keepdims=True), grid[at], np.nan)
        return mild, grid[at + 1], mild + (grid[at + 1] - mild) * before / (before - after)
