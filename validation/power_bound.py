"""The most power that any test of a term between sites can have, if it keeps its size whatever the sites' SD.

The model is balanced and normal, and the variance within sites is known, which can only help a test. In units
of a site mean's sampling variance, site means have the variance t >= 1. A test that does not depend on the
other coefficients sees Z ~ N(d, t) and the sum of squares Q ~ t chi-square(sites - 3). By Neyman and
Pearson's lemma, none beats the likelihood ratio of the alternative, with either sign, to any one null t.
Run as ``python -m validation.power_bound``.
"""

import numpy as np
import pandas as pd
from scipy import stats

EFFECT, COEFFICIENTS, ALPHA = 2.3, 3, 0.05  # in standard errors; between sites
Z_EDGES, Q_EDGES = np.linspace(0, 14, 701), np.linspace(0, 14, 701) ** 2
Z, Q = (Z_EDGES[1:] + Z_EDGES[:-1])[:, None] / 2, (Q_EDGES[1:] + Q_EDGES[:-1]) / 2


def chances(df: int, variance: float, effect: float) -> np.ndarray:
    """The probability of each cell of the size of Z, and of Q."""
    of_z = np.diff(stats.foldnorm.cdf(Z_EDGES, effect, scale=np.sqrt(variance)))
    return np.outer(of_z, np.diff(stats.chi2.cdf(Q_EDGES / variance, df)))


def most_power(null: np.ndarray, alternative: np.ndarray) -> float:
    order = np.argsort(-alternative / (null + 1e-300), axis=None)
    return float(np.interp(ALPHA, null.flat[order].cumsum(), alternative.flat[order].cumsum()))


def row(sites: int, variance: float) -> dict[str, float]:
    df, normal = sites - COEFFICIENTS, stats.norm.isf(ALPHA / 2)
    plain = normal * np.sqrt(np.maximum(Q / sites, 1)) < Z
    default = np.maximum(stats.t.isf(ALPHA / 2, df) * np.sqrt(Q / df), normal) < Z
    alternative = chances(df, variance, EFFECT)
    return {
        "size, uncalibrated": chances(df, variance, 0)[plain].sum(),
        "power, uncalibrated": alternative[plain].sum(),
        "most power": min(most_power(chances(df, t, 0), alternative) for t in np.geomspace(1, 4, 25)),
        "power, default": alternative[default].sum(),
    }


if __name__ == "__main__":
    table = pd.DataFrame({(sites, t): row(sites, t) for sites in (6, 10, 23) for t in (1, 1.25)})
    print(table.T.rename_axis(["sites", "t"]).to_string(float_format="{:.3f}".format))
