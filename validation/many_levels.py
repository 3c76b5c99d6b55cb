"""The CPU time of the tables of a fit whose fixed factor has many levels.

OMP_NUM_THREADS=1 python -m validation.many_levels
"""

import time

import numpy as np
import pandas as pd

import tlsmixed as tm

CALLS = {
    "means": lambda res: res.means("f"),
    "population means": lambda res: res.means("f", effects="marginal", weights="proportional"),
    "slopes": lambda res: res.slopes("x", "f"),
    "contrasts with a reference": lambda res: res.contrasts("f", reference="l0"),
    "Dunnett's contrasts": lambda res: res.contrasts("f", adjust="dunnett"),
    "anova": lambda res: res.anova(),
    "profile_targets": lambda res: res.profile_targets(),
}


def seconds(levels: int) -> dict[str, float]:
    """The least of three runs of each call, on five simulated rows a level."""
    rng, count = np.random.default_rng(0), 5 * levels
    data = {"f": np.repeat([f"l{k}" for k in range(levels)], 5), "x": rng.normal(size=count)}
    data |= {"g": rng.integers(0, 30, count), "b": rng.choice(["u", "v"], count)}
    data["y"] = np.exp(rng.normal(data["x"] + rng.normal(size=30)[data["g"]]))
    res, found = tm.glmm("np.log(y) ~ f + x + b + (1 | g)", data).fit_quietly(), {}
    for name, call in 3 * list(CALLS.items()):
        start = time.process_time()
        call(res)
        found[name] = min(time.process_time() - start, found.get(name, np.inf))
    return found


if __name__ == "__main__":
    print(pd.DataFrame({levels: seconds(levels) for levels in (250, 500, 1000)}).round(2))
