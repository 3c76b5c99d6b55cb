"""Coverage for assays with one axis, and the time to rank 2,000 colonies.

Run ``python -m validation.one_axis [DATA_SETS]``. Each data set has new groups.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import tlsmixed as tm


def corals(genotypes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Fv/Fm at six temperatures, with a T50 of 37 and an SD of 0.6 degrees."""
    data = pd.DataFrame(
        {"g": np.repeat(range(genotypes), 6), "temp": np.tile([29, 34, 36, 37.5, 39, 42], genotypes)}
    )
    t50 = rng.normal(37, 0.6, genotypes)[data["g"]]
    return data.assign(y=rng.normal(0.05 + 0.6 * special.expit(t50 - data["temp"]), 0.03))


def larvae(replicates: int, rng: np.random.Generator) -> pd.DataFrame:
    """Survivors of 50 at six durations and a control. LT50 is 4 days, and its log has an SD of 0.25."""
    data = pd.DataFrame(
        {"g": np.repeat(range(replicates), 7), "t": np.tile([0, 1, 2, 4, 6, 8, 12], replicates)}
    )
    dose = data["t"] / (4 * np.exp(rng.normal(0, 0.25, replicates)[data["g"]]))
    return data.assign(n=50, y=rng.binomial(50, 0.85 / (1 + dose**4)))


def main(count: int = 400) -> None:
    studies = [
        (
            corals,
            "y ~ temp(temp); T50 ~ (1 | g)",
            {"T50": 37, "T50[fraction=0.95]": 37 - np.log(19)},
            {"family": "gaussian"},
        ),
        (
            larvae,
            "y | trials(n) ~ time(t); log_LT50 ~ (1 | g)",
            {"LT50": 4, "LT50[survival=0.01]": 4 * 84**0.25},
            {"family": "binomial", "fixed": {"low": 0}},
        ),
    ]
    for simulate, formula, truth, options in studies:
        for groups in (5, 15):
            source = partial(simulate, groups)
            study = tm.coverage(
                source, formula=formula, truth=truth, method="profile", nsim=count, seed=1, options=options
            )
            print(simulate.__name__, groups, study.summary()["coverage"].round(3).tolist(), flush=True)

    data = tm.simulate_tls(
        temps=[33, 36, 39], durations=[20, 60, 180], replicates=1, n_groups=2000, sd_ctmax=1, seed=1
    )
    formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ (1 | colony)"
    res = tm.tls(formula, data, "binomial", time_unit="minutes").fit()
    start = time.process_time()
    rows = len(res.tdt(by="colony"))
    print(f"tdt(by='colony'): {rows:,} rows in {time.process_time() - start:.2f} CPU seconds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
