"""Positive amounts: a gamma distribution with the mean r and the SD ``sd0 exp(sd_slope r)``."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.family import Family
from tlsmixed.families.gamma import GammaFamily
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


def _with_shape(m: Functions, mean: Numeric, v: Values) -> Values:
    return {**v, "shape": (mean / v["sd0"]) ** 2 * m.exp(-2 * v["sd_slope"] * mean)}


class GammaSpread(GammaFamily):
    name = "gamma_spread"
    has_distant_modes = True
    _is_mixed = False
    # Neither is a scale on its own, which Satterthwaite's rule needs, so both are calibrated as coefficients.
    parameters = (Parameter("sd0", "log_sd0", LOG), Parameter("sd_slope", "sd_slope"))  # type: ignore[assignment]

    def suited_to(self, design: Design, held: Mapping[str, float]) -> Family:
        """It has no censored form."""
        suited = copy(self)
        suited._is_mixed = bool(design.random)
        return suited

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return super().log_density(m, mean, _with_shape(m, mean.value, v))

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return {"sd0": float(np.sqrt(np.mean((response.value - mean) ** 2))), "sd_slope": 0.0}

    def other_starts(self, response: Observed, first: Values) -> list[dict[str, float]]:
        """A spread that grows. Under one that shrinks, a tiny mean's long tail can take the largest group."""
        if not (self._is_mixed and "sd0" in first and "sd_slope" in first):
            return []
        return [{"sd0": first["sd0"] / each, "sd_slope": 5 / float(response.value.max())} for each in (4, 2)]

    def variance(self, mean: Floats, v: Values) -> Floats:
        return (v["sd0"] * np.exp(v["sd_slope"] * mean)) ** 2

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return super().sample(rng, mean, _with_shape(functions, mean, v))

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        return super().cdf(y, mean, _with_shape(functions, mean, v))


FAMILY = GammaSpread()
