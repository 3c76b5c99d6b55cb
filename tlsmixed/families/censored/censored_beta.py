"""Beta proportions, some of which are known only to lie beyond a detection limit.

``P(Y < x) = x^a (1 - x)^b / (a B(a, b)) F(a + b, 1; a + 1; x)``, whose hypergeometric series has only
positive terms. A right-censored row is the same with both the shapes and the limit mirrored.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.errors import Diagnostic
from tlsmixed.families.beta import MARGIN, BetaFamily, beta_log_density
from tlsmixed.families.censored.censoring import EXACT, RIGHT, censor_as_observed, flags_of
from tlsmixed.formula import Design, Observed
from tlsmixed.formula.response import INTERVAL
from tlsmixed.numerics.functions import Functions, Numeric

#: An event whose complement has a log probability below minus this is certain, to every digit.
_CERTAIN = 40


class CensoredBeta(BetaFamily):
    accepts = ("cens",)

    def check(self, design: Design) -> None:
        super().check(design)
        y, flags, name = design.response.value, flags_of(design.response), design.response.name
        design.reject(
            flags == INTERVAL,
            f"{name!r} is censored in an interval",
            lambda row: f"from {y[row]:g}",
            "A beta response is censored below a detection limit (flag -1) or above one (flag 1).",
        )
        share = np.where(flags == RIGHT, 1 - y, y)
        design.reject(
            (flags != EXACT) & ((share == 0) | (share > 1 - MARGIN / 2)),
            f"{name!r} is censored at an end of its range",
            lambda row: f"{y[row]:g}",
            "On a censored row the response is the detection limit, such as 0.02 for 'below 0.02'.",
        )

    def prepare(self, response: Observed) -> tuple[Observed, list[Diagnostic]]:
        """Only measured values are moved away from 0 and 1. A limit stays where it is."""
        exact = flags_of(response) == EXACT
        moved, diagnostics = super().prepare(replace(response, value=np.where(exact, response.value, 0.5)))
        return replace(response, value=np.where(exact, moved.value, response.value)), diagnostics

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        return censor_as_observed(response, drawn)

    def columns(self, response: Observed) -> dict[str, Floats]:
        flags = flags_of(response)
        mirrored = replace(response, value=np.where(flags == RIGHT, 1 - response.value, response.value))
        return super().columns(mirrored) | {"censored": np.abs(flags), "mirrored": 1.0 * (flags == RIGHT)}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        flip, phi = v["mirrored"], v["phi"]
        p = (1 - flip) * mean.value + flip * mean.complement
        q = (1 - flip) * mean.complement + flip * mean.value
        a, b = p * phi, q * phi
        leading = m.log_gamma(phi) - m.log_gamma(a + 1) - m.log_gamma(b) + a * v["log_y"] + b * v["log_rest"]
        chernoff = a * (m.log(p) - v["log_y"]) + b * (m.log(q) - v["log_rest"])
        return m.cases(
            (v["censored"] <= 0, beta_log_density(m, p, q, v)),
            ((v["y"] > p) & (chernoff > _CERTAIN), 0),
            otherwise=leading + m.log(m.beta_series(phi, a + 1, v["y"])),
        )
