"""Coverage of 95% intervals for a slope under AR(1), with few series and with many.

    python -m validation.series_coverage [--sets N] [--only PATTERN]

Each series has 12 times, of which a tenth are missing at random. The slopes are a trend in time and a
difference between two halves of the series. The data are simulated here, without the package.
"""

import argparse
import re
from itertools import product

import numpy as np
import pandas as pd

import tlsmixed as tm

TIMES, TRUTH = 12, {"time": 0.05, "treated": 0.3}
#: Each model's terms and family, the SDs of its intercepts and of its noise, and its share of the sets.
MODELS = {
    "residual": ("ar1(time | g, residual=True)", "gaussian", 0.0, 0.0, 1.0),
    "residual and intercept": ("(1 | g) + ar1(time | g, residual=True)", "gaussian", 0.4, 0.0, 1.0),
    "effect beside sigma": ("ar1(time | g)", "gaussian", 0.0, 0.3, 0.3),
    "Poisson counts": ("ar1(time | g)", "poisson", 0.0, 0.0, 0.15),
}


def simulate(rng, series, rho, family, between, noise):
    steps = rng.normal(size=(TIMES, series))
    for t in range(1, TIMES):
        steps[t] = rho * steps[t - 1] + np.sqrt(1 - rho**2) * steps[t]
    time, g = np.indices(steps.shape).reshape(2, -1)
    eta = 1 + TRUTH["time"] * time + TRUTH["treated"] * (g % 2) + 0.6 * steps.ravel()
    eta += rng.normal(0, between, series)[g]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, noise)
    return pd.DataFrame({"y": y, "time": time, "g": g, "treated": g % 2})[rng.random(len(y)) > 0.1]


def cell(name, series, rho, sets):
    terms, family, between, noise, share = MODELS[name]
    rng, truth, hits, converged = np.random.default_rng([series, int(10 * rho)]), pd.Series(TRUTH), [], 0
    for _ in range(round(sets * share)):
        data = simulate(rng, series, rho, family, between, noise)
        result = tm.glmm(f"y ~ time + treated + {terms}", data, family).fit_quietly()
        tables = [result.confint(list(TRUTH), method=method) for method in ("wald", "profile")]
        hits.append(np.concatenate([(each["lower"] < truth) & (truth < each["upper"]) for each in tables]))
        converged += result.converged
    shares = " | ".join(f"{each:.3f}" for each in np.mean(hits, axis=0))
    return f"| {name} | {series} | {rho} | {len(hits):,} | {converged / len(hits):.3f} | {shares} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=2000)
    parser.add_argument("--only", default="", help="a regular expression to find in the models' names")
    args = parser.parse_args()
    print(
        "| Model | Series | rho | Sets | Converged | Wald: trend | difference | Profile: trend | difference |"
    )
    print("|---|" + "--:|" * 8)
    for name, series, rho in product(MODELS, (6, 30), (0.3, 0.8)):
        if re.search(args.only, name):
            print(cell(name, series, rho, args.sets), flush=True)


if __name__ == "__main__":
    main()
