"""Coverage of the intervals for several traits: ``python -m validation.traits [data sets]``.

The design is that of `simulate_traits`: 50 sites, 4 species a site on average, and 3 traits.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import tlsmixed as tm

FORMULA = "value ~ 0 + trait + latent(0 + trait | site, d=1) + indep(0 + trait | site_species)"
LOADINGS, UNIQUE_SD, WITHIN_SD = np.array([0.9, 0.7, -0.5]), 0.5, 0.7
AMONG = LOADINGS**2 + UNIQUE_SD**2
TRUTH = {
    "repeatability": AMONG / (AMONG + WITHIN_SD**2),
    "correlations": (np.outer(LOADINGS, LOADINGS) / np.sqrt(np.outer(AMONG, AMONG)))[np.triu_indices(3, 1)],
    "communality": LOADINGS**2 / AMONG,
}
RUNS = [(table, "profile") for table in TRUTH] + [("correlations", "fisher-z")]


def one_data_set(seed: int) -> pd.DataFrame:
    data = tm.simulate_traits(loadings=LOADINGS, unique_sd=UNIQUE_SD, within_sd=WITHIN_SD, seed=seed)
    result = tm.glmm(FORMULA, data).fit()
    tables = (getattr(result, table)(method=method).assign(truth=TRUTH[table]) for table, method in RUNS)
    return pd.concat(tables).assign(converged=result.converged)


def main(count: int) -> None:
    warnings.simplefilter("ignore")
    rows = pd.concat(one_data_set(seed) for seed in range(count))
    statuses = rows[["lower_status", "upper_status"]]
    rows = rows.assign(
        coverage=(rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"]),  # a failure is a miss
        failed=statuses.isin(["failed", "unavailable"]).mean(axis=1),
        boundary=(statuses == "boundary").mean(axis=1),
    )
    shown = ["truth", "coverage", "failed", "boundary", "converged"]
    print(rows.groupby(["method", "target"], sort=False)[shown].mean().round(4).to_string())
    print(f"{count:,} data sets in {time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
