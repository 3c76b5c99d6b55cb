"""What every thermal performance curve provides.

A module of this package that defines ``PERFORMANCE`` adds a smooth one to `tpc`.
"""

import functools
import importlib
import pkgutil
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Curve, Values
from tlsmixed.data.temperature import TempUnit
from tlsmixed.numerics.functions import Numeric


class Performance(Curve):
    """A rate against the column ``temp``, with one peak."""

    name: str

    @abstractmethod
    def optimum(self, v: Values) -> Numeric:
        """The temperature of the peak; NaN if there is none."""


class SmoothPerformance(Performance):
    """One that is positive and smooth at every temperature, so that an ordinary search serves."""

    #: A large but plausible change in each linear predictor, where that is not 1.
    units: Mapping[str, float] = {}
    #: Whether its form depends on the unit of temperature. It then defines `in_unit`.
    needs_unit: ClassVar[bool] = False

    def in_unit(self, unit: TempUnit) -> "SmoothPerformance":
        """The same curve for temperatures in this unit."""
        return self

    @abstractmethod
    def starts(self, temp: Floats, rate: Floats) -> list[dict[str, float]]:
        """Natural-scale values to start from, the likeliest first. It may raise a DataError."""


@functools.cache
def smooth_curves() -> dict[str, SmoothPerformance]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = (importlib.import_module(f"{__package__}.{name}") for name in names)
    return {each.PERFORMANCE.name: each.PERFORMANCE for each in modules if hasattr(each, "PERFORMANCE")}
