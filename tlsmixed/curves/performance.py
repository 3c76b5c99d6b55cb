"""What every thermal performance curve provides.

A module of this package that ends with ``CURVE = ItsClass`` adds that curve to `tpc`.
"""

import functools
import importlib
import pkgutil
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Curve, Values
from tlsmixed.curves.links import LOG, LOGIT, Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.data.temperature import CELSIUS, TempUnit
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import TINY, Functions, Numeric
from tlsmixed.numerics.roots import implicit_root

#: How many plausible steps of a temperature make up the assayed range.
STEPS_IN_RANGE = 8
#: How far from its peak a curve is followed, in degrees Celsius.
WIDEST = 128.0
_FALL = 5.0  # the degrees Celsius past a limit over which a signed curve falls by the height of its peak
_NEAR_PEAK = np.exp(-1 / 8)  # the share of the peak above which flexTPC's own breadth lies
_CLIFF = 1e-9  # the degrees from a curve's end within which its fall is a cliff
#: Shares of the way from a peak to an end. They crowd towards both, since a fall may be very steep at either.
_SHARES = np.r_[0, functions.expit(np.arange(-24, 25, 1.5)), 1]


class Rates(NamedTuple):
    """The rows from which a curve guesses its starts.

    Attributes
    ----------
    fixed, mixed
        The values of the parameters that are held, and the names of those with random effects.
    span
        The range of the whole assay's temperatures, of which these rows may be one group's.
    """

    temp: Floats
    rate: Floats
    weight: Floats
    fixed: Mapping[str, float]
    mixed: set[str]
    span: float

    def across(self, first: float, last: float, count: int) -> Floats:
        """Evenly spaced temperatures, between two shares of the way from the coolest row to the hottest."""
        return self.temp.min() + (np.ptp(self.temp) or self.span) * np.linspace(first, last, count)


class Performance(Curve):
    """A rate with one peak, against the column ``temp`` in this `unit`, for a family with `mean_limits`."""

    name: ClassVar[str]
    has_rival_shapes = True
    #: Whether its form depends on the unit of temperature.
    needs_unit: ClassVar[bool] = False
    #: Whether it has the parameter `rmax`, and so can be a probability.
    has_ceiling: ClassVar[bool] = False
    #: How many starts `grid_starts` offers.
    guesses: ClassVar[int] = 4
    #: Its parameters that are temperatures, besides any limits.
    temperatures: ClassVar[tuple[str, ...]] = ()
    #: The paper's constants that other parameters have replaced, with their links. They are targets.
    others: ClassVar[Mapping[str, Link]] = {}
    #: The parameters on which ``Topt`` and ``breadth`` depend, if not on all but `rmax`.
    reads: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(
        self, unit: TempUnit = CELSIUS, mean_limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> None:
        self.unit, self.mean_limits = unit, mean_limits

    @property
    def zero(self) -> float:
        return TINY if self.mean_limits[0] == 0 else 0.0

    @property
    def key(self) -> str:
        return f"{super().key} {self.zero}" + f" in {self.unit.name}" * self.needs_unit

    @property
    def rmax(self) -> Parameter:
        """The height of the peak, which for a probability is at most 1."""
        if self.mean_limits[1] == 1:
            return Parameter("rmax", "logit_rmax", LOGIT, closed=True)
        return Parameter("rmax", "log_rmax", LOG)

    @property
    def held(self) -> dict[str, float]:
        """The values at which it holds parameters, if it is a special case of another curve."""
        return {}

    @property
    def own_names(self) -> set[str]:
        """The names whose meaning differs from one curve to another."""
        shared = {"Topt", "rmax", *(each.name for each in self.limits)}
        own = (each for each in self.parameters if each.name not in shared)
        return {*self.others, *(name for each in own for name in (each.name, each.linked))}

    def units(self, span: float, height: float) -> dict[str, float]:
        """A large but plausible change in each linear predictor, where that is not 1. Limits need none."""
        return dict.fromkeys(self.temperatures, span / STEPS_IN_RANGE)

    def complement(self, m: Functions, v: Values) -> Numeric | None:
        return m.absolute(1 - self.mean(m, v)) + TINY if self.mean_limits[1] == 1 else None

    @abstractmethod
    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        """The temperature of the peak; NaN if there is none."""

    def signed(self, v: Values) -> Numeric:
        """The curve, continued below zero where it is zero, so that a profile can tell which way it rises."""
        return self.mean(functions, v)

    def peak(self, v: Values) -> Numeric:
        """The curve's height at its optimum."""
        return self.mean(functions, {**v, "temp": self.optimum(v)})

    def end(self, v: Values, sign: int) -> Numeric | None:
        """Where it reaches zero below (`sign` -1) or above (1) its optimum, if it does."""
        return next((v[each.name] for each in self.limits if each.sign == sign), None)

    @np.errstate(all="ignore")
    def distance_to(self, v: Values, fraction: float, sign: int) -> Numeric:
        """How far below (`sign` -1) or above (1) its optimum it falls to a `fraction` of its peak.

        The root is sought between two points of a grid, so its error is small beside the width of any fall.
        """
        optimum, end, v = self.optimum(v), self.end(v, sign), {**v, "level": fraction * self.peak(v)}
        peak = np.real(optimum + 0 * v["level"])
        reach = WIDEST * self.unit.degree if end is None else sign * (np.real(end) - peak) - _CLIFF
        grid = peak + sign * np.multiply.outer(_SHARES, reach + 0 * peak)
        real = {name: np.real(value) for name, value in v.items()}
        has_fallen = self.mean(functions, real | {"temp": grid}) < real["level"]
        first = has_fallen.argmax(axis=0)
        inner, outer = np.take_along_axis(grid, np.array([first - 1, first]), axis=0)

        def excess(values: Values, share: Numeric) -> Numeric:
            temp = inner + share * (outer - inner)
            return self.mean(functions, {**values, "temp": temp}) / values["level"] - 1

        root = inner + implicit_root(excess, v, 0.0, 1.0) * (outer - inner)
        is_found = (first > 0) & (reach > 0)
        return sign * (np.where(is_found, root, np.nan if end is None else end) - optimum)

    def breadth(self, v: Values, fraction: float | None) -> Numeric:
        """The length of the range in which it exceeds a `fraction` of its peak, by default 88%."""
        return sum(self.distance_to(v, fraction or _NEAR_PEAK, sign) for sign in (-1, 1))

    def other_values(self, v: Values) -> dict[str, Numeric]:
        """The values of the `others`."""
        return {}

    @abstractmethod
    def starts(self, rates: Rates) -> list[dict[str, float]]:
        """Natural-scale values to start from, the likeliest first. It may raise a DataError."""


class LimitedPerformance(Performance):
    """One that is zero beyond its `limits`. Fits, profiles and the bootstrap search across their cusps."""

    @abstractmethod
    def inside(self, m: Functions, v: Values) -> Numeric:
        """The curve between its limits."""

    def zero_where(self, v: Values) -> list[Numeric]:
        """The conditions under which it is zero: on or beyond a limit, and wherever it is undefined."""
        return [v["temp"] >= v[name] if sign > 0 else v["temp"] <= v[name] for name, sign, _ in self.limits]

    def _by_range(self, m: Functions, v: Values, inside: Numeric, outside: float) -> Numeric:
        return m.cases(*((condition, outside) for condition in self.zero_where(v)), otherwise=inside)

    @np.errstate(all="ignore")
    def mean(self, m: Functions, v: Values) -> Numeric:
        return self._by_range(m, v, self.inside(m, v) + self.zero, self.zero)

    @np.errstate(all="ignore")
    def complement(self, m: Functions, v: Values) -> Numeric | None:
        if self.mean_limits[1] != 1:
            return None
        return self._by_range(m, v, m.absolute(1 - self.inside(m, v)) + TINY, 1.0)

    def signed(self, v: Values) -> Numeric:
        beyond = sum(
            complex_step.clip(sign * (v["temp"] - v[name]), 0, np.inf) for name, sign, _ in self.limits
        )
        return self.mean(functions, v) - v["rmax"] * beyond / (_FALL * self.unit.degree)

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return {each.name: np.ptp(covariates["temp"]) / STEPS_IN_RANGE for each in self.limits}

    def positive_within(self, covariates: Values) -> dict[str, tuple[Numeric, Numeric]]:
        temp = covariates["temp"]
        return {name: (temp, np.inf) if sign > 0 else (-np.inf, temp) for name, sign, _ in self.limits}


class ScaledToPeak(LimitedPerformance):
    """One that its paper writes as a factor times a form. It is fitted by its limits, rmax and its `shape`.

    The factor has no meaning of its own, and trades against all other parameters. The peak's height does not.
    """

    has_ceiling = True
    shape: ClassVar[tuple[Parameter, ...]]

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return *(Parameter(each.name, each.name) for each in self.limits), self.rmax, *self.shape

    @abstractmethod
    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        """The log of the curve without its factor, between the limits."""

    def inside(self, m: Functions, v: Values) -> Numeric:
        return v["rmax"] * m.exp(self.log_form(m, v, v["temp"]) - self.log_form(m, v, self.optimum(v, m)))

    def factor(self, v: Values) -> Numeric:
        return v["rmax"] * np.exp(-self.log_form(functions, v, self.optimum(v)))


@functools.cache
def performance_curves() -> dict[str, type[Performance]]:
    """Every curve that `tpc` offers, by name."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = (importlib.import_module(f"{__package__}.{name}") for name in names)
    return {each.CURVE.name: each.CURVE for each in modules if hasattr(each, "CURVE")}
