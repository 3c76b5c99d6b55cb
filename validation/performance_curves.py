"""Do performance curves reach the maximum? Run ``python -m validation.performance_curves FOLDER``.

FOLDER holds chlorella_tpc.csv: the 60 curves of Padfield et al. (2016), published as the data set
``chlorella_tpc`` of the R package rTPC (GPL >= 3). In R, export it with
``write.csv(rTPC::chlorella_tpc, "chlorella_tpc.csv")``.

Each default fit is held against plain climbs from random starts, which know nothing of cusps or ridges.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

import tlsmixed as tm
from tlsmixed.engine.newton import maximise

TOLERANCE = 0.01


def random_start(data: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    temp, rate = data["temp"], data["rate"]
    return np.array(
        [
            temp.min() + rng.uniform(-30, 10),
            temp.max() + rng.uniform(-10, 10),
            np.log(rate.max() * rng.uniform(0.5, 1.2)),
            logit(rng.uniform(0.3, 0.97)),
            np.log(rng.uniform(0.08, 0.5)),
            rate.std(),
        ]
    )


def one_curve(data: pd.DataFrame, starts: int, rng: np.random.Generator) -> dict[str, object]:
    began = time.process_time()
    result = tm.tpc("rate ~ temp(temp)", data).fit_quietly()
    seconds, likelihood, codes = (
        time.process_time() - began,
        result.fit.likelihood,
        set(result.diagnostics["code"]),
    )
    points = (likelihood.coordinates(random_start(data, rng)) for _ in range(starts))
    with np.errstate(all="ignore"):
        best = max(maximise(result.fit.marginal, x, maxiter=120).point.value for x in points)
    return {
        "converged": result.converged,
        "llf": result.llf,
        "shortfall": best - result.llf,
        "on_cusp": "limit_on_cusp" in codes,
        "not_identified": bool(codes & {"limit_not_identified", "edge_not_identified", "not_identified"}),
        "seconds": seconds,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--starts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    curves, rng = pd.read_csv(options.folder / "chlorella_tpc.csv"), np.random.default_rng(options.seed)
    rows = {int(k): one_curve(data, options.starts, rng) for k, data in curves.groupby("curve_id")}
    runs = pd.DataFrame.from_dict(rows, orient="index")
    reached = runs["converged"] & (runs["shortfall"] <= TOLERANCE)
    print(runs.round(4).to_string())
    print(f"{reached.sum()} of {len(runs)} converged within {TOLERANCE} of the best random start.")
    print(f"The largest shortfall was {runs['shortfall'].max():.4f}.")
    print(f"{(runs['shortfall'] < -TOLERANCE).sum()} fits were higher than every random start.")
    print(f"{runs['on_cusp'].sum()} have a limit on a cusp.")
    print(f"{runs['not_identified'].sum()} have a part that is not identified.")
    print(f"The median fit took {runs['seconds'].median():.2f} CPU seconds.")
    return int(not reached.all())


if __name__ == "__main__":
    sys.exit(main())
