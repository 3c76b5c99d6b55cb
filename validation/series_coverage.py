"""Coverage of 95% intervals for a slope under AR(1), with few series and with many.

    python -m validation.series_coverage [--sets N] [--only PATTERN]

Each series has 12 times, of which a tenth are missing at random, and each data set has its own rho between
0.2 and 0.9. The slopes are a trend in time and a difference between two halves of the series.
The data are simulated here, without the package.
"""

import argparse
import re

import numpy as np
import pandas as pd

import tlsmixed as tm

TIMES, TRUTH = 12, {"time": 0.05, "treated": 0.3}
#: Each model's terms and family, and the SDs of its series' intercepts and of its noise.
MODELS = {
    "residual": ("ar1(time | g, residual=True)", "gaussian", 0.0, 0.0),
    "residual and intercept": ("(1 | g) + ar1(time | g, residual=True)", "gaussian", 0.4, 0.0),
    "effect beside sigma": ("ar1(time | g)", "gaussian", 0.0, 0.3),
    "Poisson counts": ("ar1(time | g)", "poisson", 0.0, 0.0),
}
#: The model, the series and the data sets of each row.
CELLS = [
    ("residual", 6, 3000),
    ("residual", 30, 1000),
    ("effect beside sigma", 6, 400),
    ("effect beside sigma", 30, 300),
    ("residual and intercept", 6, 500),
    ("residual and intercept", 30, 2000),
    ("Poisson counts", 6, 200),
    ("Poisson counts", 30, 200),
]


def simulate(rng, series, rho, family, between, noise):
    steps = rng.normal(size=(TIMES, series))
    for t in range(1, TIMES):
        steps[t] = rho * steps[t - 1] + np.sqrt(1 - rho**2) * steps[t]
    time, g = np.indices(steps.shape).reshape(2, -1)
    eta = 1 + TRUTH["time"] * time + TRUTH["treated"] * (g % 2) + 0.6 * steps.ravel()
    eta += rng.normal(0, between, series)[g]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta, noise)
    return pd.DataFrame({"y": y, "time": time, "g": g, "treated": g % 2})[rng.random(len(y)) > 0.1]


def cell(name, series, sets):
    terms, family, between, noise = MODELS[name]
    rng, truth, hits, converged = np.random.default_rng(series), pd.Series(TRUTH), [], 0
    for _ in range(sets):
        data = simulate(rng, series, rng.uniform(0.2, 0.9), family, between, noise)
        result = tm.glmm(f"y ~ time + treated + {terms}", data, family).fit_quietly()
        tables = [result.confint(list(TRUTH), method=method) for method in ("wald", "profile")]
        hits.append(np.concatenate([(each["lower"] < truth) & (truth < each["upper"]) for each in tables]))
        converged += result.converged
    shares = " | ".join(f"{each:.3f}" for each in np.mean(hits, axis=0))
    return f"| {name} | {series} | {len(hits):,} | {converged / len(hits):.3f} | {shares} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, help="the data sets of every row")
    parser.add_argument("--only", default="", help="a regular expression to find in, say, 'residual 30'")
    args = parser.parse_args()
    print("| Model | Series | Sets | Converged | Wald: trend | difference | Profile: trend | difference |")
    print("|---|" + "--:|" * 7)
    for name, series, sets in CELLS:
        if re.search(args.only, f"{name} {series}"):
            print(cell(name, series, args.sets or sets), flush=True)


if __name__ == "__main__":
    main()
