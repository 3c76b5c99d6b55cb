"""The CPU seconds of three large calls: prediction intervals, the correlations of 20 traits, and saving.

OMP_NUM_THREADS=1 python -m validation.calls.large
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm
from validation.benchmarks import cases, data
from validation.calls.shapes import ASSAY, layout
from validation.many_levels import CALLS, afresh, least_seconds

#: Each family with the trials, or the typical counts, that are tried.
SIZES = {
    "gaussian": [1],
    **{
        family: [10, 1_000, 100_000]
        for family in ("binomial", "beta_binomial", "poisson", "negative_binomial")
    },
    "tls": [10, 1_000, 100_000],
}


def responses(family: str, size: int, rows: int) -> pd.DataFrame:
    """Simulated rows in 30 groups, all distinct."""
    rng, frame, b = layout(rows, 30)
    eta, frame["total"] = 0.3 * frame["x0"] + 0.5 * b, size
    frame["temp"], log_dose = rng.uniform(34, 40, rows), rng.uniform(-0.8, 0.8, rows)
    frame["duration"] = 60 * 10 ** ((37 - frame["temp"]) / 4 + log_dose)
    p = 0.03 + 0.93 * expit(-5 * (log_dose - b / 8)) if family == "tls" else expit(eta)
    p = rng.beta(20 * p, 20 * (1 - p)) if family == "beta_binomial" else p
    mean = size * np.exp(eta) * (rng.gamma(5, 0.2, rows) if family == "negative_binomial" else 1)
    frame["y"] = rng.normal(eta) if family == "gaussian" else rng.poisson(mean)
    return frame.assign(survived=rng.binomial(size, p))


def fitted(family: str, frame: pd.DataFrame) -> Any:
    if family == "tls":
        return tm.tls(f"{ASSAY}; CTmax ~ f + (1 | g)", frame, "binomial", time_unit="minutes").fit()
    response = "survived | trials(total)" if family in ("binomial", "beta_binomial") else "y"
    return tm.glmm(f"{response} ~ x0 + f + (1 | g)", frame, family).fit()


def intervals(rows: int) -> None:
    print(f"| Intervals for {rows:,} rows | Trials or count | Known groups | New groups |\n|---|--:|--:|--:|")
    for family, size in ((name, each) for name in SIZES for each in SIZES[name]):
        res, new = fitted(family, responses(family, size, 3_000)), responses(family, size, rows)

        def table(effects: str, frame: pd.DataFrame, res: Any = res) -> pd.DataFrame:
            return res.get_prediction(frame, effects=effects).summary_frame()

        table("conditional", new[:50])
        spent = (least_seconds(partial(table, effects, new), 1) for effects in ("conditional", "new"))
        print(f"| {family} | {size:,} | {' | '.join(f'{each:.2f}' for each in spent)} |", flush=True)


def correlations() -> None:
    print("| Correlations of 20 traits | Rows | Seconds |\n|---|--:|--:|")
    for name, model in (
        ("One species a site", cases.twenty_traits),
        ("About four", cases.twenty_traits_nested),
    ):
        res = tm.glmm(model.formula, model.data(None)).fit()
        spent = least_seconds(partial(afresh, lambda res: res.correlations("site"), res), 1)
        print(f"| {name} | {res.nobs:,} | {spent:.2f} |", flush=True)


def saving(folder: Path | None) -> None:
    print("| Crossed factors | Fit | Save | Load |\n|---|--:|--:|--:|")
    models = {
        f"5,000 levels each, {family}": partial(
            tm.glmm, "y ~ x + (1 | g) + (1 | h)", data.crossed(100_000, 5_000, family)(None), family
        )
        for family in ("gaussian", "binomial")
    }
    if folder:
        models["InstEval"] = partial(tm.glmm, cases.insteval.formula, cases.insteval.data(folder))
    for name, build in models.items():
        res = build().fit()
        calls = [
            lambda build=build: build().fit().bse,
            *(partial(CALLS[each], res) for each in ("save", "load")),
        ]
        print(f"| {name} | {' | '.join(f'{least_seconds(each, 2):.3f}' for each in calls)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.calls.large", description=__doc__)
    parser.add_argument("--only", choices=["intervals", "correlations", "saving"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="to predict")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder that holds insteval.csv")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, table in {
        "intervals": partial(intervals, options.rows),
        "correlations": correlations,
        "saving": partial(saving, options.data),
    }.items():
        if options.only in (None, name):
            table()
            print()


if __name__ == "__main__":
    main()
