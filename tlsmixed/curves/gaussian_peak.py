"""The Gaussian performance curve (Lynch and Gabriel 1987): ``r = rmax exp(-(T - Topt)^2 / (2 a^2))``."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Performance, Rates
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class GaussianPeak(Performance):
    name = "gaussian"
    has_ceiling = True
    temperatures = ("Topt",)
    reads: ClassVar[Mapping[str, tuple[str, ...]]] = {"breadth": ("a",)}

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return Parameter("Topt", "Topt"), self.rmax, Parameter("a", "log_a", LOG)

    def mean(self, m: Functions, v: Values) -> Numeric:
        return v["rmax"] * m.exp(-((v["temp"] - v["Topt"]) ** 2) / (2 * v["a"] ** 2)) + self.zero

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Topt"]

    def distance_to(self, v: Values, fraction: float, sign: int) -> Numeric:
        return v["a"] * np.sqrt(-2 * np.log(fraction))

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        shapes = {"Topt": rates.across(0, 1.2, 25), "a": rates.span * np.geomspace(0.02, 1, 10)}
        return grid_starts(self, rates, shapes, apart=("Topt",))


CURVE = GaussianPeak
