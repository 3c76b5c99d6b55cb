"""Coverage of the prediction intervals for colonies' own numbers, and of the interval for the icc.

Run ``python -m validation.own_levels [DATA_SETS]``. Each data set draws new colonies. An interval covers if
it holds that colony's true value. The error is the largest Monte Carlo standard error in the row.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import tlsmixed as tm

FORMULA = "alive | trials(n) ~ time(t) + temp(temp); CTmax ~ 1 + (1 | colony)"
CTMAX, Z, K, LOW, UP = 36.0, 4.0, 5.0, 0.02, 0.97
#: The colonies, their SD in degrees, and whether each has its own number of vials, from 2 to 16.
CELLS = [
    (5, 1.0, False),
    (15, 1.0, False),
    (5, 0.2, False),
    (15, 0.2, False),
    (5, 0.05, False),
    (5, 0.5, True),
    (15, 0.5, True),
]
TREATMENTS = np.array([(temp, t) for temp in (33, 35, 37, 39) for t in (15, 45, 135, 405)], float)
TRACE = pd.Series([30.0, 35.5, 35.5, 30], pd.to_timedelta(range(4), "h"))


def survival(log_dose: np.ndarray) -> np.ndarray:
    return LOW + (UP - LOW) * special.expit(-K * log_dose)


def trace_survival(ctmax: np.ndarray) -> np.ndarray:
    hours = np.arange(0.0005, 3, 0.001)
    temps = np.interp(hours, range(4), TRACE)
    return survival(np.log10(0.001 * (10 ** ((temps - ctmax[..., None]) / Z)).sum(axis=-1)))


def covered(colonies: int, sd: float, is_unbalanced: bool, rng: np.random.Generator) -> dict[str, float]:
    """The share of one data set's intervals that cover, for each kind."""
    own, sizes = CTMAX + sd * rng.normal(size=colonies), np.full(colonies, len(TREATMENTS))
    sizes = np.linspace(2, len(TREATMENTS), colonies).astype(int) if is_unbalanced else sizes
    temp, t = np.vstack([rng.permutation(TREATMENTS)[:size] for size in sizes]).T
    colony = np.repeat(np.arange(colonies), sizes)
    alive = rng.binomial(10, survival(np.log10(t / 60) + (temp - own[colony]) / Z))
    data = {"alive": alive, "n": np.full(len(t), 10), "t": t, "temp": temp, "colony": colony}
    res = tm.tls(FORMULA, data, "binomial", time_unit="minutes").fit()
    between = (sd / Z) ** 2
    truths = {
        "CTmax": ([f"CTmax[colony={c}]" for c in range(colonies)], own),
        "LT": ([f"LT[colony={c}, temp=34]" for c in range(colonies)], 60 * 10 ** ((own - 34) / Z)),
        "difference": ([f"CTmax[colony={c + 1}] - CTmax[colony={c}]" for c in range(4)], np.diff(own[:5])),
        "icc": (["icc(colony)"], between / (between + np.pi**2 / 3 / K**2)),
    }
    limits = {name: (res.confint(texts)[["lower", "upper"]], true) for name, (texts, true) in truths.items()}
    band = ["survival_lower", "survival_upper"]
    limits["injury"] = res.heat_injury(TRACE, {"colony": [0, 1]}).final[band], trace_survival(own[:2])
    population = trace_survival(CTMAX + sd * special.ndtri(np.arange(0.5, 100) / 100)).mean()
    limits["marginal injury"] = res.heat_injury(TRACE, effects="marginal").final[band], population
    return {
        name: np.mean((ends.iloc[:, 0] <= true) & (true <= ends.iloc[:, 1]))
        for name, (ends, true) in limits.items()
    }


def main(count: int = 400) -> None:
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    for number, cell in enumerate(CELLS):
        rng = np.random.default_rng(number)
        found = pd.DataFrame([covered(*cell, rng) for _ in range(count)])
        print(cell, *(f"{name} {value:.3f};" for name, value in found.mean().items()), end=" ")
        print(f"error {found.sem().max():.3f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
