"""The Sharpe-Schoolfield curve with inactivation by heat (Schoolfield, Sharpe and Magnuson 1981).

    r = r20 exp(E / k (1 / T20 - 1 / T)) / (1 + exp(Eh / k (1 / Th - 1 / T)))

Here T, Th and T20 = 20 degrees Celsius are in kelvin, and k is Boltzmann's constant. r20 is the rate at 20
degrees were nothing inactivated, E and Eh are the energies of activation and inactivation in eV, and half of
the enzyme is inactive at Th. Data and Th are given in the model's unit. The paper's factor T / T20 is left
out, as is usual in ecology.
"""

from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Performance, Rates
from tlsmixed.data.temperature import KELVIN
from tlsmixed.errors import DataError
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

BOLTZMANN, REFERENCE = 8.617333262e-5, 20.0


class SharpeSchoolfield(Performance):
    name = "sharpe_schoolfield"
    parameters: tuple[Parameter, ...] = (
        Parameter("r20", "log_r20", LOG),
        Parameter("E", "log_E", LOG),
        Parameter("Eh", "log_Eh", LOG),
        Parameter("Th", "Th"),
    )
    needs_unit = True
    temperatures: ClassVar[tuple[str, ...]] = ("Th",)

    def units(self, span: float, height: float) -> dict[str, float]:
        return dict.fromkeys(self.temperatures, 4.0 * self.unit.degree)

    def _kelvin(self, temp: Numeric) -> Numeric:
        return self.unit.to_celsius(temp) + KELVIN

    def _warmth(self, temp: Numeric) -> Numeric:
        """``(1 / T20 - 1 / T) / k``."""
        return (1 / (REFERENCE + KELVIN) - 1 / self._kelvin(temp)) / BOLTZMANN

    def mean(self, m: Functions, v: Values) -> Numeric:
        """In one exponent, since a steep rise to a plateau would overflow as a product."""
        warmth = self._warmth(v["temp"])
        return v["r20"] * m.exp(v["E"] * warmth - m.softplus(v["Eh"] * (warmth - self._warmth(v["Th"]))))

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        kelvin = 1 / (1 / self._kelvin(v["Th"]) - BOLTZMANN * self._heat_at_peak(v) / v["Eh"])
        return self.unit.from_celsius(np.where(np.real(kelvin) > 0, kelvin, np.nan) - KELVIN)

    def _heat_at_peak(self, v: Values) -> Numeric:
        """The log odds of being inactivated by heat there; NaN if the curve rises for ever."""
        return -np.log(np.where((v["Eh"] - v["E"]).real > 0, v["Eh"] / v["E"] - 1, np.nan))

    def _check_range(self, temp: Floats) -> None:
        if not -60 < self.unit.to_celsius(temp.min()) < self.unit.to_celsius(temp.max()) < 150:
            raise DataError(
                f"The Sharpe-Schoolfield curve needs a range within -60 to 150 degrees Celsius, but the "
                f"temperatures run from {temp.min():g} to {temp.max():g} {self.unit.symbol}. Check temp_unit."
            )

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        temp, rate = rates.temp, rates.rate
        self._check_range(temp)
        peak = np.average(temp, weights=np.maximum(rate / rate.max(), 0) ** 8)
        return [
            {"r20": rate.max() / np.exp(rise * self._warmth(peak)), "E": rise, "Eh": fall}
            | {"Th": peak + beyond * self.unit.degree}
            for rise, fall, beyond in ((0.65, 4.0, 3.0), (0.3, 12.0, 6.0), (1.3, 2.0, -3.0))
        ]


CURVE = SharpeSchoolfield
