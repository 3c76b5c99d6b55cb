"""Proportions inside (0, 1): a beta distribution with the shapes ``p phi`` and ``(1 - p) phi``."""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import DataWarning, Diagnostic
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric

#: How far an exact 0 or 1 is moved, unless some other value lies nearer to it.
MARGIN = 0.001
_NEAREST = (1e-300, 1 - 2.0**-53)


def beta_log_density(m: Functions, p: Numeric, q: Numeric, v: Values) -> Numeric:
    """The log density of a beta with the mean p = 1 - q, from the columns of `BetaFamily`."""
    a, b = p * v["phi"], q * v["phi"]
    normaliser = m.log_gamma(v["phi"]) - m.log_gamma(a) - m.log_gamma(b)
    return normaliser + (a - 1) * v["log_y"] + (b - 1) * v["log_rest"]


class BetaFamily(Family):
    """The beta family. With `clips`, exact zeros and ones are first moved inwards."""

    name = "beta"
    links = ("logit", "probit", "cloglog", "identity")
    mean_limits = (0.0, 1.0)
    parameters: tuple[Parameter, ...] = (Parameter("phi", "log_phi", LOG, spread=1),)

    def __init__(self, clips: bool = False, clips_all: bool = False) -> None:
        self.clips = clips
        #: Whether all values are moved into [0.001, 0.999], as they were for fits in files of format 1.
        self.clips_all = clips_all

    def check(self, design: Design) -> None:
        y, name = design.response.value, design.response.name
        design.reject(
            (y < 0) | (y > 1),
            f"{name!r} lies outside 0 to 1",
            lambda row: f"{y[row]:g}",
            f"Divide percentages by 100. For counts, name the totals: `{name} | trials(total)`.",
        )

    def prepare(self, response: Observed) -> tuple[Observed, list[Diagnostic]]:
        y = response.value
        others = y[(y > 0) & (y < 1) & (not self.clips_all)]
        lower, upper = others.min(initial=MARGIN), others.max(initial=1 - MARGIN)
        clipped = np.clip(y, lower, upper)
        moved = np.count_nonzero(clipped != y)
        if not (self.clips and moved):
            return response, []
        diagnostic = Diagnostic(
            "beta_clipped",
            f"{moved} values of {response.name!r} were moved into [{lower:g}, {upper:.12g}]. "
            "The estimates depend on that margin.",
            "Use family='inflated_beta', which fits exact zeros and ones as they are.",
            DataWarning,
        )
        return replace(response, value=clipped), [diagnostic]

    def columns(self, response: Observed) -> dict[str, Floats]:
        inside = np.clip(response.value, *_NEAREST)
        return {"y": response.value, "log_y": np.log(inside), "log_rest": np.log1p(-inside)}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return beta_log_density(m, mean.value, mean.complement, v)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        scale = float(np.mean(mean * (1 - mean)))
        spread, most = np.mean((response.value - mean) ** 2) / scale, 1e6 * max(1.0, 0.01 / scale)
        return {"phi": float(np.clip(1 / max(float(spread), 1e-6 / most) - 1, 1, most))}

    def rough_mean(self, response: Observed) -> Floats:
        y = response.value
        clipped = np.clip(y, 0.01, 0.99)
        # Where most values lie beyond those limits, clipping would hide how they vary.
        return clipped if np.mean((clipped == y) | (y == 0) | (y == 1)) > 0.5 else y + 0.01 * (y.mean() - y)

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean * (1 - mean) / (1 + v["phi"])

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        shapes = np.maximum([mean * v["phi"], (1 - mean) * v["phi"]], 1e-300)
        return np.clip(rng.beta(*shapes), *_NEAREST)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        below = betainc(mean * v["phi"], (1 - mean) * v["phi"], y)
        return below, below


FAMILY = BetaFamily(clips=True)
