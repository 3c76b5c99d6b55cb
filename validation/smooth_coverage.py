"""How often the 95% band of a smooth covers the true curve, averaged over the covariate.

Run with ``python -m validation.smooth_coverage [data sets]``.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import tlsmixed as tm

TRUTHS = {
    "wiggly": lambda x: 1.5 * np.sin(3 * np.pi * x),
    "gentle": lambda x: x + 0.4 * np.sin(2 * np.pi * x),
    "straight": lambda x: 2 * x - 1,
}
#: The family, the rows, and the number of groups with a random intercept.
DESIGNS = [
    ("gaussian", 30, 0),
    ("gaussian", 200, 0),
    ("gaussian", 120, 8),
    ("binomial", 100, 0),
    ("binomial", 400, 0),
]
GRID = np.linspace(0.02, 0.98, 25)


def one_set(truth: str, family: str, rows: int, groups: int, rng: np.random.Generator) -> dict[str, float]:
    x, g = rng.random(rows), rng.integers(max(groups, 1), size=rows)
    eta = TRUTHS[truth](x) + (rng.normal(0, 0.7, groups)[g] if groups else 0)
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, special.expit(eta))
    res = tm.glmm("y ~ s(x)" + " + (1 | g)" * bool(groups), {"x": x, "g": g, "y": y}, family).fit_quietly()
    _, lower, upper = res.get_prediction({"x": GRID}, effects="typical").band()
    true = res.model.link.inverse(TRUTHS[truth](GRID))
    covered = (lower <= true) & (true <= upper)
    return {"coverage": covered.mean(), "width": np.mean(upper - lower), "converged": res.converged}


def main(count: int) -> None:
    table = {}
    for design in DESIGNS:
        for truth in TRUTHS:
            rng = np.random.default_rng(1)
            sets = pd.DataFrame([one_set(truth, *design, rng) for _ in range(count)])
            table[*design, truth] = {**sets.mean(), "error": sets["coverage"].sem()}
    print(pd.DataFrame(table).T.rename_axis(["family", "rows", "groups", "truth"]).round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
