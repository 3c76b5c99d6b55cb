"""Coverage from ramps and from split doses: python -m validation.exposure --nsim 1000"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import tlsmixed as tm
from validation.exposure import experiments

RAMPS = "temp(fell) ~ temp(start) + ramp(rate); CTmax ~ 1 + (1 | colony)"
SPLIT = "alive | trials(total) ~ time(minutes) + temp(temp) + trace(regime); CTmax ~ 1 + (1 | colony)"


def covers(result: tm.Results, truth: dict[str, float]) -> dict[str, float]:
    """Whether each profile interval covers. One that failed does not."""
    table, true = result.confint(list(truth)), np.array(list(truth.values()))
    return dict(((table["lower"] <= true) & (true <= table["upper"]) & result.converged).astype(float))


def of_ramps(colonies: int, rng: np.random.Generator) -> dict[str, float]:
    data = experiments.ramps(rng, colonies)
    result = tm.tls(RAMPS, data, time_unit="minutes").fit()
    own = {f"CTmax[colony={name}]": true for name, true in data.groupby("colony")["own"].first().items()}
    found = covers(result, {"CTmax": experiments.CTMAX, "z": experiments.Z})
    return found | {"a colony's own CTmax": float(np.mean(list(covers(result, own).values())))}


def of_split_doses(colonies: int, half_life: float, rng: np.random.Generator) -> dict[str, float]:
    repair = np.log(2) / half_life
    data, traces = experiments.split_doses(rng, colonies, repair)
    larger, smaller = (
        tm.tls(SPLIT, data, "binomial", traces=traces, repair=each, time_unit="minutes").fit()
        for each in (True, False)
    )
    pvalue = larger.compare_lr_test(smaller)[1]
    truth = {"half_life": half_life, "T_incipient": experiments.incipient(repair)}
    found = covers(larger, truth) if repair else {}
    return found | {"no repair rejected": float(pvalue < 0.05), "test failed": float(np.isnan(pvalue))}


CELLS = {
    "ramps, 5 colonies": partial(of_ramps, 5),
    "ramps, 15 colonies": partial(of_ramps, 15),
    "half-life 90, 5 colonies": partial(of_split_doses, 5, 90.0),
    "half-life 90, 15 colonies": partial(of_split_doses, 15, 90.0),
    "half-life 600, 5 colonies": partial(of_split_doses, 5, 600.0),
    "no repair, 5 colonies": partial(of_split_doses, 5, np.inf),
}


def one_study(cell: str, seed: np.random.SeedSequence) -> dict[str, float]:
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    return CELLS[cell](np.random.default_rng(seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nsim", type=int, default=1000, help="data sets in each cell")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=list(CELLS))
    options = parser.parse_args()
    print(f"{options.nsim} data sets a cell, with Monte Carlo standard errors in brackets")
    for cell in options.cells:
        seeds = np.random.SeedSequence([options.seed, list(CELLS).index(cell)]).spawn(options.nsim)
        table = pd.DataFrame(Parallel(options.n_jobs)(delayed(one_study)(cell, seed) for seed in seeds))
        shown = (f"{name} {each.mean():.3f} ({each.sem():.3f})" for name, each in table.items())
        print(f"{cell}: {'; '.join(shown)}", flush=True)


if __name__ == "__main__":
    main()
