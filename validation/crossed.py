"""Hold the iterative solver for large crossed factors against the exact factorisation, on simulated designs.

    python -m validation.crossed [--only PATTERN] [--seed N]

Each design is small enough for both. The exit status is 1 if an estimate differs by 0.05 standard errors.
"""

import argparse
import re
import sys
from dataclasses import dataclass
from time import process_time

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm

ALLOWED = 0.05
INTERCEPTS = "y ~ x + (1 | g) + (1 | h)"


@dataclass(frozen=True)
class Crossing:
    """Rows that pair a level of g with one of h, at random or mostly within `communities`.

    `skew` is the SD of the levels' log frequencies, and `third` the levels of a further factor.
    `spread` is the slope of log sigma, and `each_row` adds an effect for each row.
    """

    rows: int = 40_000
    levels: tuple[int, int] = (2_000, 2_000)
    family: str = "gaussian"
    sd: tuple[float, float] = (0.5, 0.5)
    sigma: float = 0.5
    mean: float = 0.3
    skew: float = 0.0
    communities: int = 1
    third: int = 0
    slopes: bool = False
    spread: float = 0.0
    each_row: bool = False
    nagq: int | str = "auto"

    @property
    def formula(self) -> str:
        formula = INTERCEPTS.replace("(1 |", "(1 + x |") if self.slopes else INTERCEPTS
        formula += " + (1 | k)" * bool(self.third) + " + (1 | row)" * self.each_row
        return formula + "; sigma ~ x" * bool(self.spread)

    def simulate(self, seed: int = 1) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        shares = (np.exp(self.skew * rng.normal(size=count)) for count in self.levels)
        g, h = (rng.choice(len(each), self.rows, p=each / each.sum()) for each in shares)
        at_home = rng.random(self.rows) < 0.95
        h = np.where(at_home, (h - h % self.communities + g % self.communities) % self.levels[1], h)
        x, k = rng.normal(size=self.rows), h % max(self.third, 1)
        eta = self.mean + 0.5 * x + 0.3 * rng.normal(size=k.max() + 1)[k] * bool(self.third)
        for codes, count, sd in zip((g, h), self.levels, self.sd, strict=True):
            intercepts, own = sd * rng.normal(size=(2, count))
            eta += intercepts[codes] + self.slopes * x * (0.5 * intercepts + 0.4 * own)[codes]
        if self.each_row:
            eta = rng.normal(eta, self.sigma)
        if self.family == "gaussian":
            y = rng.normal(eta, self.sigma * np.exp(self.spread * x))
        else:
            y = rng.binomial(1, expit(eta)) if self.family == "binomial" else rng.poisson(np.exp(eta))
        return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "k": k, "row": np.arange(self.rows)}).astype(
            dict.fromkeys("ghk", "category")
        )


DESIGNS = {
    "20 rows a level": Crossing(),
    "4 rows a level": Crossing(12_000, (3_000, 3_000)),
    "Very uneven levels": Crossing(levels=(4_000, 2_500), skew=1.5),
    "Effects 50 times sigma": Crossing(16_000, sigma=0.01),
    "One SD of zero": Crossing(sd=(0.5, 0.0)),
    "40 communities": Crossing(levels=(3_000, 2_500), communities=40),
    "A third factor of 12 levels, which nests h": Crossing(levels=(3_000, 2_500), third=12),
    "A third factor of 300 levels": Crossing(levels=(3_000, 2_500), third=300),
    "Correlated slopes in both": Crossing(20_000, (1_000, 1_000), slopes=True),
    "Sigma that varies with a covariate": Crossing(24_000, spread=0.7),
    "Counts with an effect for each row": Crossing(family="poisson", each_row=True, nagq=1),
    "Binary, by Laplace": Crossing(family="binomial", sd=(1.0, 1.0), nagq=1),
    "Binary, by default": Crossing(12_000, (1_700, 1_700), family="binomial", sd=(1.0, 1.0)),
    "Counts of very unequal means": Crossing(16_000, family="poisson", sd=(1.5, 1.5), mean=-1.0, nagq=1),
}


def compared(design: Crossing, seed: int) -> dict[str, object]:
    """The largest differences between the two solvers, with the ratio of their times."""
    model, fits, seconds = tm.glmm(design.formula, design.simulate(seed), design.family), [], []
    model.fit_quietly(design.nagq, maxiter=1)  # compiles
    for solver in ("auto", "exact"):
        start = process_time()
        fits.append(model.fit_quietly(design.nagq, solver=solver))
        seconds.append(process_time() - start)
    found, exact = fits
    spreads = found.ranef()["cond_sd"] / exact.ranef()["cond_sd"]
    return {
        "iterative": "iterative" in found.summary().as_text(),
        "converged": found.converged,
        "estimate (SEs)": ((found.params - exact.params).abs() / exact.bse).max(),
        "SE (share)": (found.bse / exact.bse - 1).abs().max(),
        "llf": found.llf - exact.llf,
        "effect's SD (share)": (spreads - 1).abs().max(),
        "times as fast": seconds[1] / seconds[0],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="keep the designs whose name matches this pattern")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows = {
        name: compared(each, options.seed) for name, each in DESIGNS.items() if re.search(options.only, name)
    }
    table = pd.DataFrame(rows).T.infer_objects()
    print(table.to_string(float_format="{:.2g}".format))
    return int(not (table["converged"] & (table["estimate (SEs)"] < ALLOWED)).all())


if __name__ == "__main__":
    sys.exit(main())
