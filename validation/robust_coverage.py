"""The coverage of cluster-robust intervals when colonies differ in z, and the formula says that they do not.

python -m validation.robust_coverage [--nsim 400] [--jobs 1] [--only TEXT]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import tlsmixed as tm

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
TRUTH = pd.Series({"CTmax": 36.0, "z": 4.0})
#: The replicates that each colony has of 25 exposures, and the SD of log z.
DESIGNS = {
    "6 of 100 batches": ([4] * 6, 0.1),
    "12 of 100": ([4] * 12, 0.1),
    "6 of 25 to 250": ([1, 1, 2, 4, 6, 10], 0.1),
    "12 of 25 to 400": ([1, 1, 1, 1, 2, 2, 2, 4, 4, 6, 8, 16], 0.1),
    "3 of 100": ([4] * 3, 0.1),
    "6 of 100, equal z": ([4] * 6, 0.0),
}


def simulate(replicates, sd_log_z, rng):
    exposures = {"temps": [32, 34, 36, 38, 40], "durations": [5, 20, 60, 180, 720], "phi": 30, "seed": rng}
    colonies = [
        tm.simulate_tls(
            replicates=count,
            ctmax=rng.normal(TRUTH["CTmax"], 1.0),
            z=TRUTH["z"] * rng.lognormal(0, sd_log_z),
            **exposures,
        ).assign(colony=k)
        for k, count in enumerate(replicates)
    ]
    return pd.concat(colonies, ignore_index=True)


def one(design, seed):
    """Whether each interval of one data set covers, and its width. One that is missing does not cover."""
    model = tm.tls(FORMULA, simulate(*DESIGNS[design], np.random.default_rng(seed)), tref=60)
    with warnings.catch_warnings(action="ignore"):
        robust, parm = model.fit_quietly(cov_type="cluster"), list(TRUTH.index)
        tables = {
            "model Wald": model.fit_quietly().confint(parm, method="wald"),
            "robust Wald": robust.confint(parm, method="wald"),
            "robust profile": robust.confint(parm),
        }
    table = pd.concat(tables, names=["method"]).reset_index("method", allow_duplicates=True).iloc[:, :4]
    covers = (table["lower"] <= TRUTH[table.index]) & (TRUTH[table.index] <= table["upper"])
    return table.assign(covers=covers, width=table["upper"] - table["lower"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nsim", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="run the designs whose names hold this text")
    options = parser.parse_args()
    for number, design in enumerate(DESIGNS):
        if options.only in design:
            rows = Parallel(options.jobs)(delayed(one)(design, [number, k]) for k in range(options.nsim))
            table = pd.concat(rows).groupby(["target", "method"]).agg({"covers": "mean", "width": "median"})
            print(design, table.round(3), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
