"""Hold default fits of random simulated problems against the best of several other searches.

The other searches start from the fit's own start and from its estimate, each moved at random, and with each
variance at zero, small or large. Only one that converges counts. A fit "reaches" if it has converged and none
of them ends over 0.001 higher. Where a rule better than Laplace's must integrate several parameters, they
climb Laplace's approximation first, and go on only from a standard error away and nearly as high.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.engine.newton import maximise
from tlsmixed.parallel import parallel_map
from validation.reliability.designs import KINDS, Kind, problem

#: The diagnostics by which a fit says that it may not be at the highest point.
ADMISSIONS = {
    "not_converged",
    "not_identified",
    "several_maxima",
    "laplace_rough",
    "weak_shape",
    "limit_not_identified",
    "edge_not_identified",
}


def best_other(res: Any, rng: np.random.Generator, searches: int) -> float:
    fit = res.fit.unrestricted or res.fit
    box, best = fit.likelihood.problem, -np.inf
    sizes = [0.0, 0.01, 0.3, 3.0]
    for k in range(searches):
        x = (fit.x if k % 2 else fit.likelihood.start) + rng.normal(0, 0.5, len(fit.x))
        x = np.where(box.is_theta & (box.lower == 0), np.abs(x), x)
        if k % 3 == 2 and box.terms:
            drawn = rng.choice(sizes, box.covariance.size)
            roots = np.sqrt(drawn + 1e-3) * rng.choice([-1, 1], len(drawn))
            x = np.concatenate([fit.x[: box.n_fixed], np.where(box.covariance.power == 2, drawn, roots)])
        near = None
        if fit.nagq != 1 and len(box.density.random) > 1:
            near = maximise(fit.likelihood.objective(1), x, maxiter=60).point
            x, gap = near.x, near.x - fit.x
            is_same = gap @ fit.optimum.information @ gap < 1
            if is_same or near.value == -np.inf or not fit.objective(x, near).value > fit.llf - 5:
                continue
        optimum = maximise(fit.objective, x, near, maxiter=60)
        best = max(best, optimum.point.value) if optimum.converged else best
    return best - fit.llf


def one(seed: int, searches: int, number: int, kind: Kind | None = None) -> dict[str, Any]:
    rng = np.random.default_rng([seed, number])
    (label, build, options), hard = problem(rng, kind)
    row, began = {"number": number, "kind": label, "hard": hard}, time.process_time()
    try:
        res = build().fit_quietly(**options)
        _ = res.bse
    except tm.DataError as error:
        return row | {"outcome": "refused", "note": str(error)}
    except Exception as error:
        return row | {"outcome": "CRASHED", "note": repr(error)}
    row["seconds"], codes = time.process_time() - began, set(res.diagnostics["code"])
    shortfall = best_other(res, rng, searches)
    reached = res.converged and shortfall < 1e-3
    outcome = "reached" if reached else "said so" if codes & ADMISSIONS else "SILENT"
    return row | {"outcome": outcome, "shortfall": shortfall, "note": " ".join(sorted(codes))}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.reliability", description=__doc__)
    parser.add_argument("--nsim", type=int, default=10_000)
    parser.add_argument("--searches", type=int, default=6)
    parser.add_argument("--kind", choices=[kind.__name__ for kind in KINDS], help="draw only this kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--csv", type=Path, help="a file for every fit's row")
    options = parser.parse_args()
    kind = next((each for each in KINDS if each.__name__ == options.kind), None)
    task = partial(one, options.seed, options.searches, kind=kind)
    runs = pd.DataFrame(parallel_map(task, range(options.nsim), options.nsim, options.n_jobs, "reliability"))
    if options.csv:
        runs.to_csv(options.csv, index=False)
    fitted = runs[runs["outcome"] != "refused"]
    print(fitted[fitted["outcome"] != "reached"].to_string(index=False, max_colwidth=90), end="\n\n")
    print(pd.crosstab(runs["kind"], runs["outcome"], margins=True).to_string(), end="\n\n")
    share = (fitted["outcome"] == "reached").mean()
    seconds, highest = runs["seconds"], (fitted["shortfall"] < 1e-3).mean()
    print(f"{highest:.2%} ended as high as any other search that converged.")
    print(f"{share:.2%} reached it and converged.")
    print(f"CPU seconds a fit: median {seconds.median():.3f}, most {seconds.max():.1f}.")
    return int(
        share < 0.998 or len(fitted) < 0.98 * len(runs) or fitted["outcome"].isin(["SILENT", "CRASHED"]).any()
    )


if __name__ == "__main__":
    sys.exit(main())
