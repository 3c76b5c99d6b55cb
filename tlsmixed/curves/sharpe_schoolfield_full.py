"""The Sharpe-Schoolfield curve with inactivation by cold too (Schoolfield, Sharpe and Magnuson 1981).

    r = r20 exp(E / k (1 / T20 - 1 / T)) / (1 + exp(El / k (1 / T - 1 / Tl)) + exp(Eh / k (1 / Th - 1 / T)))

The symbols are those of `sharpe_schoolfield`. El, which is positive, and Tl are to cold what Eh and Th are to
heat.
"""

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import WIDEST, Rates
from tlsmixed.curves.sharpe_schoolfield import SharpeSchoolfield
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric
from tlsmixed.numerics.roots import implicit_root


class SharpeSchoolfieldFull(SharpeSchoolfield):
    name = "sharpe_schoolfield_full"
    parameters = (*SharpeSchoolfield.parameters, Parameter("El", "log_El", LOG), Parameter("Tl", "Tl"))
    temperatures = ("Th", "Tl")
    guesses = 8

    def _log_odds(self, v: Values, temp: Numeric) -> tuple[Numeric, Numeric]:
        """Those of being inactivated by cold and by heat, each against being active."""
        warmth = self._warmth(temp)
        return v["El"] * (self._warmth(v["Tl"]) - warmth), v["Eh"] * (warmth - self._warmth(v["Th"]))

    def mean(self, m: Functions, v: Values) -> Numeric:
        cold, heat = self._log_odds(v, v["temp"])
        active = m.expit(-cold) * m.expit(m.softplus(cold) - heat)
        return v["r20"] * m.exp(v["E"] * self._warmth(v["temp"])) * active + self.zero

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        def slope(values: Values, temp: Numeric) -> Numeric:
            cold, heat = self._log_odds(values, temp)
            too_cold, too_hot = m.expit(cold - m.softplus(heat)), m.expit(heat - m.softplus(cold))
            return values["E"] + values["El"] * too_cold - values["Eh"] * too_hot

        reach = WIDEST * self.unit.degree
        return implicit_root(slope, v, np.real(v["Th"]) - reach, np.real(v["Th"]) + reach)

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        self._check_range(rates.temp)
        heat = {
            "E": np.array([0.1, 0.35, 0.7, 1.2]),
            "Eh": np.array([2.0, 5, 15]),
            "Th": rates.across(0.4, 1.05, 9),
        }
        cold = {"El": np.array([1.5, 6, 30]), "Tl": rates.across(-0.1, 0.7, 9)}
        return grid_starts(self, rates, heat | cold, "r20", apart=("Tl", "El", "Eh"))


CURVE = SharpeSchoolfieldFull
