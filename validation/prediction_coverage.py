"""Coverage of get_prediction's 95% intervals for known and new groups, on simulated data.

Run as ``python -m validation.prediction_coverage GROUPS [SCALE] [DATA_SETS]``.
SCALE multiplies the groups' SD.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import tlsmixed as tm

LINE = pd.DataFrame({"x": np.linspace(-1, 1, 6), "total": 1})
ASSAY = tm.simulate_tls(replicates=1, seed=0)[["temp", "duration", "total"]]


def survival(rows, effects):
    excess = np.log10(rows["duration"] / 60) + (rows["temp"] - 36 - 1.5 * effects[0]) / 4
    return 0.02 + 0.96 / (1 + np.exp(5 * excess))


# name -> one group's rows, the true mean given two standard normal effects, a draw, and the model
CASES = {
    "gaussian": (
        LINE,
        lambda rows, effects: rows["x"] + effects[0],
        lambda rng, mean: rng.normal(mean),
        partial(tm.glmm, "y ~ x + (1 | g)"),
    ),
    "slopes": (
        LINE,
        lambda rows, effects: rows["x"] + effects[0] + rows["x"] * effects[1],
        lambda rng, mean: rng.normal(mean),
        partial(tm.glmm, "y ~ x + (1 + x | g)"),
    ),
    "poisson": (
        LINE,
        lambda rows, effects: np.exp(2 + 0.5 * rows["x"] + 0.5 * effects[0]),
        lambda rng, mean: rng.poisson(mean),
        partial(tm.glmm, "y ~ x + (1 | g)", family="poisson"),
    ),
    "tls": (
        ASSAY,
        survival,
        lambda rng, mean: rng.binomial(20, mean),
        partial(
            tm.tls,
            "y | trials(total) ~ time(duration) + temp(temp); CTmax ~ (1 | g)",
            tref=60,
            family="binomial",
        ),
    ),
}


def covered(case, groups, scale, rng):
    """The shares of means and new responses covered in one data set, for three known and new groups."""
    grid, mean, draw, model = case
    rows = grid.merge(pd.DataFrame({"g": range(groups + 3)}), how="cross")
    rows["truth"] = mean(rows, scale * rng.normal(size=(2, groups + 3))[:, rows["g"]])
    results = model(rows.assign(y=draw(rng, rows["truth"]))[rows["g"] < groups]).fit_quietly()
    rows = rows[rows["g"] >= groups - 3]
    frame = results.get_prediction(rows, allow_new_levels=True).summary_frame()
    values = {"mean": rows["truth"], "obs": draw(rng, rows["truth"]) / rows["total"]}
    inside = {k: v.between(frame[f"{k}_ci_lower"], frame[f"{k}_ci_upper"]) for k, v in values.items()}
    return pd.DataFrame(inside).groupby(np.where(rows["g"] < groups, "known", "new")).mean().stack()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m validation.prediction_coverage", description=__doc__)
    parser.add_argument("groups", type=int)
    parser.add_argument("scale", type=float, nargs="?", default=1.0)
    parser.add_argument("data_sets", type=int, nargs="?", default=500)
    options = parser.parse_args()
    for name, case in CASES.items():
        rng = np.random.default_rng(1)
        shares = pd.DataFrame(
            [covered(case, options.groups, options.scale, rng) for _ in range(options.data_sets)]
        )
        print(name, shares.agg(["mean", "sem"]).round(3), sep="\n")
