"""Time every public call on small, usual and ten-times-usual inputs, and print milliseconds as Markdown.

Each call gets a result whose caches are empty. Code is compiled beforehand, on the smallest size.
"""

import argparse
import io
import re
import signal
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm
from validation.calls.shapes import SHAPES, Input

FILE = Path(tempfile.mkdtemp()) / "result.tlsmixed"
WEEK = pd.Series(
    30 + 5 * np.sin(np.arange(2016) * np.pi / 144), pd.date_range("2024-07-01", periods=2016, freq="5min")
)
Call = Callable[[Input, Any], Any]


def drawn(figure: Any) -> None:
    figure.savefig(io.BytesIO(), dpi=72)
    plt.close(figure)


def one_strain(res: Any) -> dict[str, str]:
    return {"f": res.model.design.variables["f"].levels[0]}


def by_strain(res: Any) -> str | None:
    """The first parameter of a curve that the factor f acts on."""
    fixed = res.model.design.fixed
    return None if isinstance(res.model, tm.GLMM) else next(k for k in fixed if "f" in fixed[k].variables)


def last_variance(res: Any) -> str:
    return ["sigma", *(name for name in res.params.index if "sd(" in name)][-1]


CALLS: dict[str, Call] = {
    "build": lambda given, res: given.build(given.data),
    "fit": lambda given, res: res.model.fit().bse,
    "summary": lambda given, res: str(res.summary()),
    "ranef": lambda given, res: (res.ranef(), res.random_effects),
    "targets": lambda given, res: res.profile_targets(),
    "wald": lambda given, res: res.confint(method="wald"),
    "profile": lambda given, res: res.confint(given.target),
    "profile SD": lambda given, res: res.confint(last_variance(res)),
    "inspect": lambda given, res: res.confint_inspect(given.target),
    "10 refits": lambda given, res: res.confint(given.target, method="bootstrap", nboot=10, seed=1),
    "terms": lambda given, res: res.wald_test_terms(),
    "anova": lambda given, res: res.anova(),
    "contrasts": lambda given, res: res.contrasts(by_strain(res), by="f"),
    "slopes": lambda given, res: res.slopes("x0", "f"),
    "check": lambda given, res: res.check(),
    "robust fit": lambda given, res: res.model.fit(cov_type="cluster").bse,
    "influence": lambda given, res: res.influence(),
    "influence of groups": lambda given, res: res.influence("g"),
    "own numbers": lambda given, res: res.confint(
        [f"{by_strain(res) or 'Intercept'}[g={level}]" for level in given.data["g"].unique()]
    ),
    "tdt by group": lambda given, res: res.tdt(by="g", at=one_strain(res)),
    "predict": lambda given, res: res.predict(given.data),
    "bands": lambda given, res: res.get_prediction().summary_frame(),
    "10 simulations": lambda given, res: res.simulate(10, seed=1),
    "injury": lambda given, res: res.heat_injury(WEEK, at=one_strain(res)),
    "plot": lambda given, res: drawn(
        getattr(res, "plot_tdt" if hasattr(res, "tdt") else "plot_performance")(at=one_strain(res))
    ),
    "plot ranef": lambda given, res: drawn(res.plot_ranef()),
    "plot residuals": lambda given, res: drawn(res.plot_residuals()),
    "save": lambda given, res: res.save(FILE),
    "load": lambda given, res: tm.load(FILE),
    "200 draws": lambda given, res: res.model.sample(draws=100, chains=2, tune=50, pilot=30, seed=1),
}


def applies(call: str, res: Any) -> bool:
    has_line = hasattr(res, "tdt") and "T50" not in res.fit.likelihood.parameters
    needs = {"injury": has_line, "plot": has_line or hasattr(res, "plot_performance")}
    design = res.model.design
    groups, read = (
        {term.group for term in design.grouped},
        {v for each in design.fixed.values() for v in each.variables},
    )
    has_intercepts = "g" in groups and not (
        design.traits or design.random[0].known or res.model.family.cumulative_link
    )
    needs |= {"contrasts": "f" in read, "slopes": {"f", "x0"} <= read, "influence of groups": "g" in groups}
    needs |= {
        "robust fit": groups == {"g"} and not design.smooths,
        "own numbers": has_intercepts,
        "tdt by group": has_line and has_intercepts,
    }
    return (needs | {"200 draws": not hasattr(res, "communality")}).get(call, True)


def timed(call: Call, given: Input, res: Any, limit: float) -> str:
    fresh = replace(res, fit=replace(res.fit))
    if call is CALLS["load"]:
        res.save(FILE)
    signal.setitimer(signal.ITIMER_REAL, limit)
    began = perf_counter()
    try:
        call(given, fresh)
    except KeyboardInterrupt:
        if perf_counter() - began < limit:
            raise
        return f"> {1000 * limit:,.0f}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    spent = 1000 * (perf_counter() - began)
    return f"{spent:,.0f}" if spent >= 10 else f"{spent:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.calls", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="shapes, such as 'tls|crossed'")
    parser.add_argument("--calls", default="", metavar="REGEX", help="calls, such as 'fit|profile'")
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.1, 1, 10])
    parser.add_argument("--limit", type=float, default=20, help="seconds after which a call is stopped")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    matplotlib.use("Agg")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    calls = {name: call for name, call in CALLS.items() if re.search(options.calls, name)}
    print(f"| Input | Rows | {' | '.join(calls)} |\n|---|{'--:|' * (1 + len(calls))}")
    for name, shape in ((name, shape) for name, shape in SHAPES.items() if re.search(options.only, name)):
        for k, size in enumerate([0.1, *options.sizes]):
            given = shape(size)
            res = given.build(given.data).fit()
            limit = options.limit
            times = [timed(call, given, res, limit) if applies(c, res) else "" for c, call in calls.items()]
            if k:
                label = name + " (not converged)" * (not res.converged)
                print(f"| {label} | {res.nobs:,} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
