"""The CPU seconds of a fit whose fixed factor has many levels, and of its tables, on simulated data.

OMP_NUM_THREADS=1 python -m validation.many_levels
"""

import argparse
import re
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import tlsmixed as tm

FILE = Path(tempfile.mkdtemp()) / "result.tlsmixed"
ASSAY = "alive | trials(n) ~ time(minutes) + temp(temp)"
MODELS = {
    "gaussian": partial(tm.glmm, "y ~ f + x"),
    "gaussian, mixed": partial(tm.glmm, "y ~ f + x + (1 | g)"),
    "binomial": partial(tm.glmm, "k | trials(n) ~ f + x", family="binomial"),
    "binomial, mixed": partial(tm.glmm, "k | trials(n) ~ f + x + (1 | g)", family="binomial"),
    "ordinal": partial(tm.glmm, "grade ~ f + x", family="ordinal"),
    "tls": partial(tm.tls, f"{ASSAY}; CTmax ~ f", time_unit="minutes"),
    "tls, mixed": partial(tm.tls, f"{ASSAY}; CTmax ~ f + (1 | g)", time_unit="minutes"),
}


def parm(res: Any) -> str | None:
    return "CTmax" if hasattr(res, "tdt") else None


CALLS = {
    "summary": lambda res: str(res.summary()),
    "means": lambda res: res.means("f", parm=parm(res)),
    "targets": lambda res: res.profile_targets(),
    "intervals": lambda res: res.get_prediction().summary_frame(),
    "save": lambda res: res.save(FILE),
    "load": lambda res: tm.load(FILE),
    "anova": lambda res: res.anova(),
    "contrasts": lambda res: res.contrasts(parm(res), by="f", reference="l0"),
}
OF_LINEAR_MODELS = {
    "slopes": lambda res: res.slopes("x", "f"),
    "Dunnett's": lambda res: res.contrasts(by="f", adjust="dunnett"),
    "population means": lambda res: res.means("f", effects="marginal", weights="proportional"),
}


def simulated(levels: int, rows: int) -> pd.DataFrame:
    """So many rows in each level, crossed with 30 groups."""
    rng, f = np.random.default_rng(0), np.repeat(np.arange(levels), rows)
    data = pd.DataFrame({"f": [f"l{k}" for k in f], "x": rng.normal(size=len(f)), "n": 10})
    data["g"], data["temp"] = rng.integers(0, 30, len(f)), rng.choice([34.0, 36, 38, 40], len(f))
    effects = rng.normal(0, 0.5, levels)[f] + rng.normal(0, 0.5, 30)[data["g"]]
    eta, log_dose = effects + 0.3 * data["x"], rng.uniform(-0.8, 0.8, len(f))
    data["y"], data["k"] = rng.normal(eta), rng.binomial(10, expit(eta))
    data["grade"] = np.digitize(data["y"], [-1, 0, 1])
    data["minutes"] = 60 * 10 ** ((37 - data["temp"]) / 4 + log_dose)
    return data.assign(alive=rng.binomial(10, 0.02 + 0.95 * expit(-5 * (log_dose - effects / 4))))


def least_seconds(call: Callable[[], Any], runs: int) -> float:
    """The least CPU time of some runs."""
    spent = []
    for _ in range(runs):
        start = time.process_time()
        call()
        spent.append(time.process_time() - start)
    return min(spent)


def afresh(call: Callable[[Any], Any], res: Any) -> Any:
    """A call on a result that has worked out nothing yet."""
    return call(replace(res, fit=replace(res.fit)))


def measured(build: Callable, data: pd.DataFrame, calls: str, runs: int) -> dict[str, float]:
    tracemalloc.start()
    res = build(data).fit()
    found = {"MB": tracemalloc.get_traced_memory()[1] // 10**6}
    tracemalloc.stop()
    found["fit"] = least_seconds(lambda: build(data).fit(), runs)
    res.save(FILE)
    for name, call in (CALLS | ({} if parm(res) else OF_LINEAR_MODELS)).items():
        if re.search(calls, name):
            found[name] = least_seconds(partial(afresh, call, res), runs)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.many_levels", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="models, such as 'tls|mixed'")
    parser.add_argument("--calls", default="", metavar="REGEX", help="calls, such as 'means|save'")
    parser.add_argument("--levels", type=int, nargs="+", default=[250, 500, 1000])
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 50], help="in each level")
    parser.add_argument("--runs", type=int, default=2)
    options, table = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name in (name for name in MODELS if re.search(options.only, name)):
        measured(MODELS[name], simulated(80, 10), options.calls, 1)  # which compiles
        for rows in options.rows:
            for levels in options.levels:
                data = simulated(levels, rows)
                table[name, rows, levels] = measured(MODELS[name], data, options.calls, options.runs)
    frame = pd.DataFrame.from_dict(table, "index").rename_axis(["model", "rows a level", "levels"])
    print(frame.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
