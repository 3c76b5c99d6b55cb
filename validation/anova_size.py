"""The size of `anova`'s tests, and of adjusted contrasts' intervals, in a small unbalanced split plot.

    python -m validation.anova_size [DATA_SETS]

Nine plots have one of three levels of a (2, 3 and 4 plots), and 3 to 8 rows each, at three levels of b.
Only a covariate has an effect. In the second design one of the nine cells is empty.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import tlsmixed as tm

ROWS = [3, 8, 4, 6, 3, 5, 7, 4, 6]


def layout(empty_cell: bool) -> pd.DataFrame:
    plot = np.repeat(np.arange(9), ROWS)
    data = pd.DataFrame({"plot": plot, "a": np.array([*"ppqqqrrrr"])[plot]})
    data["b"] = np.concatenate([np.resize([*"uvwu"], count) for count in ROWS])
    data["x"] = np.random.default_rng(0).normal(size=len(data))
    return data.query("a != 'p' or b != 'w'") if empty_cell else data


def rejections(data: pd.DataFrame, family: str, rng: np.random.Generator, tests: list) -> dict:
    """Whether each test rejects at 5%, in one data set."""
    eta = 1.5 + 0.3 * data["x"] + rng.normal(0, 0.5, 9)[data["plot"]]
    y = rng.normal(eta, 0.7) if family == "gaussian" else rng.poisson(np.exp(eta))
    res, found = tm.glmm("y ~ a * b + x + (1 | plot)", data.assign(y=y), family).fit_quietly(), {}
    for kind, test in tests:
        pvalues = res.anova(kind, test)["pvalue"].drop("x")
        found |= {(f"type {kind}, {test}", term): p < 0.05 for term, p in pvalues.items()}
    for adjust in ("tukey", "dunnett"):
        table = res.contrasts("a", adjust=adjust, at={"b": ["u", "v"]}, scale="link")
        found[f"{adjust} intervals", "a"] = (table["lower"] * table["upper"] > 0).any()
    return found


def main(most: int) -> None:
    warnings.simplefilter("ignore", tm.DiagnosticWarning)
    tests = [(2, "wald"), (3, "wald"), (2, "lr"), (3, "lr")]
    cases = ("gaussian", False, most), ("gaussian", True, most), ("poisson", False, 3 * most // 10)
    for family, empty_cell, count in cases:
        data, rng = layout(empty_cell), np.random.default_rng(1)
        own = tests if family == "gaussian" else tests[:2]  # refits of counts are slow
        shares = pd.DataFrame([rejections(data, family, rng, own) for _ in range(count)]).mean()
        shares.index = pd.MultiIndex.from_tuples(shares.index)
        print(
            f"{family}, {len(data)} rows, {count} data sets", shares.unstack().round(3), sep="\n", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
