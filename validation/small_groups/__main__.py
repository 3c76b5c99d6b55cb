"""Measure default fits on simulated designs with small groups. A failed fit or limit counts as a miss.

Each SD's mean is held against that of exact ML, by error-controlled quadrature, wherever effects nest.
"""

import argparse
import re
import sys
import time
import warnings
import zlib
from functools import partial

import numpy as np
import pandas as pd

from tlsmixed.engine.integration.rules import QUADRATURE, refusal
from tlsmixed.parallel import replicate
from validation.interval_coverage.__main__ import verdict
from validation.small_groups.designs import DESIGNS

MOST_FAILED, MOST_BIAS = 0.005, 0.1


def one(name: str, n_exact: int, number: int, rng: np.random.Generator) -> pd.DataFrame:
    structure, response = DESIGNS[name]
    model, truth = response(rng, structure(rng))
    with warnings.catch_warnings(action="ignore"):
        began, res = time.process_time(), model.fit_quietly()
        table = res.confint(list(truth)).assign(truth=truth.values(), seconds=time.process_time() - began)
    marginal, exact = model.likelihood.marginal, pd.Series(np.nan, res.params.index)
    if res.fit.nagq == QUADRATURE:
        exact = res.params
    elif number < n_exact and not refusal(marginal.problem, marginal.shards, QUADRATURE):
        exact = model.fit_quietly(nagq=QUADRATURE).params
    return table.assign(number=number, rule=res.fit.nagq, converged=res.converged, exact=exact)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(
        coverage=rows["converged"] & rows["truth"].between(rows["lower"], rows["upper"]),
        failed=((rows["lower_status"] == "failed") * 1.0 + (rows["upper_status"] == "failed")) / 2,
        from_exact=rows["estimate"] - rows["exact"],
    )
    by_target = rows.groupby(level=0, sort=False)
    table = by_target[["truth", "estimate", "coverage", "failed", "from_exact"]].mean()
    quartiles = by_target["estimate"].quantile([0.25, 0.75]).unstack()
    table["from_exact"] /= (quartiles[0.75] - quartiles[0.25]) / 1.349  # in standard errors
    table["verdict"] = [verdict(each, rows["number"].nunique(), (0.93, 0.97)) for each in table["coverage"]]
    table.loc[table["from_exact"].abs() > MOST_BIAS, "verdict"] = "BIASED"
    return table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.small_groups", description=__doc__)
    parser.add_argument("--nsim", type=int, default=400)
    parser.add_argument("--n-exact", type=int, default=50, help="data sets that are fitted exactly too")
    parser.add_argument("--only", default="", help="a pattern for the designs' names")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--save", help="a CSV file for every interval")
    options, tables, everything = parser.parse_args(), [], {}
    for name in (each for each in DESIGNS if re.search(options.only, each)):
        seed = [options.seed, zlib.crc32(name.encode())]
        done = replicate(partial(one, name, options.n_exact), options.nsim, seed, options.n_jobs, name)
        everything[name] = rows = pd.concat(done)
        fits = rows.drop_duplicates("number")
        tables.append(summarise(rows))
        rules, seconds = fits["rule"].value_counts().to_dict(), fits["seconds"]
        print(f"\n{name}: rules {rules}, {(~fits['converged']).sum()} not converged")
        print(f"A fit with its profiles took {seconds.median():.2f} s, and at most {seconds.max():.1f} s")
        print(tables[-1].round(3).to_string(), flush=True)
        if options.save:
            pd.concat(everything).to_csv(options.save)
    whole = pd.concat(tables)
    print(f"\n{whole['failed'].mean():.2%} of all endpoints failed.")
    return int((whole["verdict"] != "ok").any() or whole["failed"].mean() >= MOST_FAILED)


if __name__ == "__main__":
    sys.exit(main())
