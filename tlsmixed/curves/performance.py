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
from tlsmixed.data.temperature import CELSIUS, TempUnit
from tlsmixed.numerics.functions import Functions, Numeric

#: Stands for 0 in a family that takes the log of its mean.
TINY = 1e-30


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


class Performance(Curve):
    """A rate with one peak, against the column ``temp`` in this `unit`, for a family with `mean_limits`."""

    name: ClassVar[str]
    #: Whether its form depends on the unit of temperature.
    needs_unit: ClassVar[bool] = False
    #: Whether it can keep its peak at or below 1, and so be a probability.
    has_ceiling: ClassVar[bool] = False
    #: The parameters on which ``Topt`` and ``breadth`` depend, if not on all.
    reads: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(
        self, unit: TempUnit = CELSIUS, mean_limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> None:
        self.unit, self.mean_limits = unit, mean_limits

    @property
    def key(self) -> str:
        return f"{super().key} in {self.unit.name}" if self.needs_unit else super().key

    @property
    def held(self) -> dict[str, float]:
        """The values at which it holds parameters, if it is a special case of another curve."""
        return {}

    @property
    def units(self) -> dict[str, float]:
        """A large but plausible change in each linear predictor, where that is not 1. Limits need none."""
        return {}

    @abstractmethod
    def optimum(self, v: Values) -> Numeric:
        """The temperature of the peak; NaN if there is none."""

    @abstractmethod
    def starts(self, rates: Rates) -> list[dict[str, float]]:
        """Natural-scale values to start from, the likeliest first. It may raise a DataError."""


class LimitedPerformance(Performance):
    """One that is zero beyond its `limits`. Fits, profiles and the bootstrap search across their cusps."""

    @property
    def zero(self) -> float:
        return TINY if self.mean_limits[0] == 0 else 0.0

    @property
    def key(self) -> str:
        return f"{super().key} {self.zero}"

    @abstractmethod
    def inside(self, m: Functions, v: Values) -> Numeric:
        """The curve between its limits."""

    @np.errstate(all="ignore")
    def mean(self, m: Functions, v: Values) -> Numeric:
        return self.by_range(m, v, self.inside(m, v) + self.zero, self.zero)

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return {each.name: np.ptp(covariates["temp"]) / 8 for each in self.limits}

    def positive_within(self, covariates: Values) -> dict[str, tuple[Numeric, Numeric]]:
        temp = covariates["temp"]
        return {name: (temp, np.inf) if sign > 0 else (-np.inf, temp) for name, sign, _ in self.limits}

    def by_range(self, m: Functions, v: Values, inside: Numeric, outside: float) -> Numeric:
        """One value between the limits, and another on and beyond them."""
        beyond = (v["temp"] >= v[name] if sign > 0 else v["temp"] <= v[name] for name, sign, _ in self.limits)
        return m.cases(*((condition, outside) for condition in beyond), otherwise=inside)


@functools.cache
def performance_curves() -> dict[str, type[Performance]]:
    """Every curve that `tpc` offers, by name."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = (importlib.import_module(f"{__package__}.{name}") for name in names)
    return {each.CURVE.name: each.CURVE for each in modules if hasattr(each, "CURVE")}
