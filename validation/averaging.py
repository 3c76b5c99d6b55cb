"""What the averaged interval for Topt covers, beside that of the best curve alone.

Rates are simulated from one of the averaged curves, or from a shape that is none of them.
Run as ``python -m validation.averaging``.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.arrays import Floats
from tlsmixed.curves.performance import performance_curves
from tlsmixed.parallel import parallel_map

GRID, LEAST = np.arange(0, 45, 0.001), 0.92


class Truth(NamedTuple):
    """A shape, the temperature of each row, and the SD as a share of the peak."""

    shape: Callable[[Floats], Floats]
    temps: Floats = np.repeat(np.arange(8.0, 39, 3), 2)
    sd: float = 0.08


def two_steps(t: Floats) -> Floats:
    return 1 / (1 + np.exp((19 - t) / 4)) / (1 + np.exp((t - 35) / 2))


def hinshelwood(t: Floats) -> Floats:
    """The difference of two Arrhenius rates."""
    warmth = 1 / 312.15 - 1 / (t + 273.15)
    return (np.exp(9000 * warmth) - np.exp(22000 * warmth)).clip(0)


TRUTHS = {
    "Ratkowsky's": Truth(lambda t: ((t - 4).clip(0) * -np.expm1(0.2 * (t - 40).clip(None, 0))) ** 2),
    "Deutsch's": Truth(
        lambda t: np.where(t < 28, np.exp(-((t - 28) ** 2) / 130), 1 - ((t - 28) / 11) ** 2).clip(0)
    ),
    "None: two logistic steps": Truth(two_steps),
    "None: two logistic steps, 55 rows": Truth(two_steps, np.repeat(np.arange(8.0, 39, 3), 5)),
    "None: Weibull": Truth(
        lambda t: (t / 30) ** 4 * np.exp(-((t / 30) ** 5)), np.repeat(np.linspace(10, 42, 8), 4), 0.1
    ),
    "None: Hinshelwood": Truth(hinshelwood, np.arange(6.0, 41, 2), 0.1),
    "None: two genotypes": Truth(
        lambda t: np.exp(-(((t - 30) / 7) ** 2)) + 0.55 * np.exp(-(((t - 21) / 8) ** 2)),
        np.repeat(np.arange(5.0, 41, 5), 3),
        0.12,
    ),
    "None: a warped sine": Truth(
        lambda t: np.sin(np.pi * ((t - 4) / 37).clip(0, 1) ** 1.9) ** 1.3,
        np.repeat(np.arange(10.0, 41, 3), 3),
        0.15,
    ),
}


def one_data_set(truth: str, curves: list[str], method: str, seed: int) -> dict[str, float]:
    shape, temp, sd = TRUTHS[truth]
    rate = shape(temp) / shape(GRID).max() + np.random.default_rng(seed).normal(0, sd, len(temp))
    fits = [tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}, curve=c).fit_quietly() for c in curves]
    average, found = tm.average(*fits), {}
    for name, result in ("average", average), ("best curve", fits[average.weights.argmax()]):
        with warnings.catch_warnings(action="ignore"):
            lower, upper = result.confint("Topt", method=method)[["lower", "upper"]].iloc[0]
        found |= {name: lower <= GRID[shape(GRID).argmax()] <= upper, f"{name}: width": upper - lower}
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.averaging", description=__doc__)
    parser.add_argument("--nsim", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="profile", choices=["profile", "wald"])
    parser.add_argument("--curves", nargs="+", default=list(performance_curves()), help="those to average")
    parser.add_argument("--only", default="", metavar="REGEX", help="truths such as '^None'")
    parser.add_argument("--n-jobs", type=int, default=1)
    options, covered = parser.parse_args(), []
    for k, truth in (each for each in enumerate(TRUTHS) if re.search(options.only, each[1])):
        task = partial(one_data_set, truth, options.curves, options.method)
        seeds = np.random.SeedSequence([options.seed, k]).generate_state(options.nsim).tolist()
        runs = pd.DataFrame(parallel_map(task, seeds, options.nsim, options.n_jobs, truth))
        row = runs.agg({name: "median" if "width" in name else "mean" for name in runs})
        print(truth, row.round(3).to_dict(), f"failed: {runs['average: width'].isna().sum()}", flush=True)
        covered.append(row["average"])
    return int(min(covered) < LEAST)


if __name__ == "__main__":
    sys.exit(main())
