"""What the averaged interval for Topt covers, beside that of the best curve alone.

Rates are simulated at 11 temperatures, from one of the averaged curves or from a shape that is none of them.
Run as ``python -m validation.averaging``.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.curves.performance import performance_curves
from tlsmixed.parallel import parallel_map

TEMPS, GRID, SD, LEAST = np.arange(8.0, 39, 3), np.arange(0, 45, 0.001), 0.08, 0.92
TRUTHS = {
    "Ratkowsky's": lambda t: ((t - 4).clip(0) * -np.expm1(0.2 * (t - 40).clip(None, 0))) ** 2,
    "Deutsch's": lambda t: np.where(t < 28, np.exp(-((t - 28) ** 2) / 130), 1 - ((t - 28) / 11) ** 2).clip(0),
    "None: two logistic steps": lambda t: 1 / (1 + np.exp((19 - t) / 4)) / (1 + np.exp((t - 35) / 2)),
}


def one_data_set(truth: str, curves: list[str], replicates: int, seed: int) -> dict[str, float]:
    shape, temp = TRUTHS[truth], np.repeat(TEMPS, replicates)
    rate = shape(temp) / shape(GRID).max() + np.random.default_rng(seed).normal(0, SD, len(temp))
    fits = [tm.tpc("rate ~ temp(temp)", {"temp": temp, "rate": rate}, curve=c).fit_quietly() for c in curves]
    average, found = tm.average(*fits), {}
    for name, result in ("average", average), ("best curve", fits[average.weights.argmax()]):
        with warnings.catch_warnings(action="ignore"):
            lower, upper = result.confint("Topt")[["lower", "upper"]].iloc[0]
        found |= {name: lower <= GRID[shape(GRID).argmax()] <= upper, f"{name}: width": upper - lower}
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.averaging", description=__doc__)
    parser.add_argument("--nsim", type=int, default=200)
    parser.add_argument("--replicates", type=int, default=2, help="rows at each temperature")
    parser.add_argument("--curves", nargs="+", default=list(performance_curves()), help="those to average")
    parser.add_argument("--only", default="", help="the start of a truth's name")
    parser.add_argument("--n-jobs", type=int, default=1)
    options, covered = parser.parse_args(), []
    for k, truth in (each for each in enumerate(TRUTHS) if each[1].startswith(options.only)):
        task, seeds = (
            partial(one_data_set, truth, options.curves, options.replicates),
            range(k, 3 * options.nsim, 3),
        )
        runs = pd.DataFrame(parallel_map(task, seeds, options.nsim, options.n_jobs, truth))
        row = runs.agg({name: "median" if "width" in name else "mean" for name in runs})
        print(truth, row.round(3).to_dict(), f"failed: {runs['average: width'].isna().sum()}", flush=True)
        covered.append(row["average"])
    return int(min(covered) < LEAST)


if __name__ == "__main__":
    sys.exit(main())
