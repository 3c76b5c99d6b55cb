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
from tlsmixed.curves.performance import Rates
from tlsmixed.curves.sharpe_schoolfield import SharpeSchoolfield
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

_MOST_STEPS, _LAST_STEP = 60, 1e-11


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
        log_divisor = m.softplus(cold) + m.softplus(heat - m.softplus(cold))
        return v["r20"] * m.exp(v["E"] * self._warmth(v["temp"]) - log_divisor) + self.zero

    @np.errstate(all="ignore")
    def _heat_at_peak(self, v: Values) -> Numeric:
        """The slope vanishes where ``(Eh - E) exp(heat) = E + (E + El) exp(cold)``.

        In logs that is convex in `heat`, so Newton's steps rise to the root from that of either asymptote.
        """
        without_cold, ratio = super()._heat_at_peak(v), v["El"] / v["Eh"]
        at_th = functions.log1p(v["El"] / v["E"]) + self._log_odds(v, v["Th"])[0]
        with_cold = (without_cold + at_th) / (1 + ratio)
        heat = np.where(np.real(with_cold - without_cold) > 0, with_cold, without_cold)
        for _ in range(_MOST_STEPS):
            cold = at_th - ratio * heat
            step = (without_cold + functions.softplus(cold) - heat) / (1 + ratio * functions.expit(cold))
            heat = heat + step
            if not (np.abs(step * (1 + ratio)) > _LAST_STEP * (1 + np.abs(at_th))).any():
                break
        return heat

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
