"""The saved files that every release must read: ``python tests/kept.py`` adds any of this format's.

All their data are simulated. Beside them go figures that were worked out before they were saved.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from assays import AXES
from catalogue import EXAMPLES, fitted
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.priors import Chung, Normal, Ridge
from tlsmixed.storage.archive import VERSION

FOLDER = Path(__file__).parent / "storage"
TABLES = {"Injury": "frame", "Inspection": "curve", "TwoStage": "frame"}


def figures(result):
    """What a user would read off a result, as a table of numbers."""
    kind = type(result).__name__
    if kind in TABLES:
        table = getattr(result, TABLES[kind])
    elif kind in ("Posterior", "Coverage"):
        table = result.summary().drop(columns="r_hat", errors="ignore")
    elif kind == "Bootstrap":  # its draws, since the intervals that are made of them may improve
        table = result.params.describe().T.assign(estimate=result.results.params, failures=result.failures)
    else:
        table = result.params.to_frame("estimate").assign(bse=result.bse, llf=result.llf)
        table = table.assign(first=result.fittedvalues.iloc[0], rows=result.nobs)
    table = table.select_dtypes("number", exclude="timedelta").astype(float)
    return {str(label): list(map(repr, row.tolist())) for label, row in table.iterrows()}


def results():
    yield from ((name.replace(" ", "_"), fitted(name)) for name in EXAMPLES)
    priors = [Ridge(1.0), Chung(), {"sigma": stats.lognorm(1.0, scale=0.5)}]
    yield "penalised", fitted("slopes").model.fit(priors=priors)
    yield "bootstrap", fitted("slopes").bootstrap(40, seed=1)
    yield "posterior", fitted("crossed").model.sample({"x": Normal(0, 1)}, 40, 2, seed=1, pilot=20)
    kinship, shift = pd.DataFrame(0.7 * np.eye(12) + 0.3), 2.5  # noqa: F841
    formula = "y ~ bs(x, df=4) + C(f, Treatment('b')) + np.log(h + shift) + (1 | gr(g, cov=kinship))"
    yield "transforms", tm.glmm(formula, EXAMPLES["slopes"].data()).fit()
    res = tm.tls(AXES, tm.simulate_tls(seed=1), time_unit="minutes").fit()
    times = pd.date_range("2024-07-01", periods=3, freq="h", tz="Asia/Tokyo")
    yield "injury", res.heat_injury(pd.Series([30.0, 35, 33], times))
    yield "inspection", res.confint_inspect("z")
    yield "two_stage", tm.two_stage(res)
    yield "coverage", tm.coverage(res, "z", nsim=3, seed=1)
    yield from changed_meanings()


def changed_meanings():
    """Fits whose formula, data or options are read otherwise in some format version than in the next."""
    rng, data = np.random.default_rng(1), EXAMPLES["slopes"].data()
    mean = special.expit(-4.5 + 1.5 * data.x)
    shares = data.assign(y=np.where(data.index < 2, 0, rng.beta(300 * mean, 300 * (1 - mean))))
    clipped = tm.glmm("y ~ x", shares, "beta").fit()
    yield "clipped_beta", clipped
    yield "clipped_beta_refitted", clipped.refit(clipped.simulate(seed=1)[0])
    yield "clipped_beta_bootstrap", clipped.bootstrap(40, seed=1)
    small = data.assign(y=np.random.default_rng(2).beta(16 + 2 * data.x, 2000))
    yield "small_beta_bootstrap", tm.glmm("y ~ x", small, "beta", "identity").fit().bootstrap(60, seed=1)
    leaves = tm.simulate_tls(low=0.01, seed=1)
    alive = (leaves.survived / leaves.total).clip(0.02, 0.98)
    leaves["y"], leaves["flag"] = rng.beta(12 * alive, 12 * (1 - alive)).clip(0, 0.99), 0
    leaves.loc[leaves.y == 0.99, "flag"] = 1
    yield (
        "clipped_beta_censored",
        tm.tls("y | cens(flag) ~ time(duration) + temp(temp)", leaves, tref=60).fit(),
    )
    yield "bracketed_zero", tm.glmm("y ~ (0 + x) + f + ((x - 1) | g); log_sigma ~ (0 + x)", data).fit()
    own = EXAMPLES["own curve"]
    formula = "y ~ top / (1 + exp((mid - 1) / scale - age / scale)) + (age - 1); top ~ x + (0 + f)"
    yield "bracketed_zero_curve", own.fit(own.data().eval("y = y + age - 1"), formula)
    yield "bracketed_zero_traits", EXAMPLES["traits"].fit(formula="traits(u, v) ~ (0 + x) + h")
    yield "summaries", tm.glmm("y ~ I(x - x.mean()) + I(h > np.median(h)) + offset(x / x.max())", data).fit()
    yield "exp10", tm.glmm("y ~ exp10(x / 3)", data).fit()
    ids = data.g.map(lambda g: f"{g // 2}.1" + "0" * (g % 2)).mask(data.index == 0, "0.1 ")
    yield "padded_ids", tm.glmm("y ~ x + (1 | id)", data.assign(id=ids)).fit()
    mass = data.x.sort_values()  # noqa: F841
    yield "series_and_subset", tm.glmm("y ~ mass", data, subset=[0, 1, 1, 5, 9, 20, 33, 34]).fit()
    yield "briere", briere()
    if VERSION == 1:
        knots, many = np.linspace(0, 1, 202)[1:-1], pd.DataFrame({"x": np.linspace(0, 1, 420)})  # noqa: F841
        yield "many_knots", tm.glmm("y ~ bs(x, knots=knots)", many.assign(y=rng.normal(size=420))).fit()
        return
    twins = pd.DataFrame(np.kron(np.eye(6), np.ones((2, 2))))  # noqa: F841
    when = pd.date_range("2024-01-01", periods=len(data), freq="5h", tz="dateutil/Australia/Sydney")
    formula = "y ~ I(when.dt.hour) + C(f.str.upper()) + (1 | gr(g, cov=twins))"
    yield "accessors_and_twins", tm.glmm(formula, data.set_axis(when).assign(when=when)).fit()


def briere():
    temp = np.repeat(np.arange(12.0, 37, 3), 3)
    rate = temp**2 * np.sqrt(38 - temp) / 1e3 + np.random.default_rng(1).normal(0, 0.1, len(temp))
    shift, unit = (0, {}) if VERSION == 1 else (273.15, {"temp_unit": "K"})
    return tm.tpc("rate ~ temp(temp)", {"temp": temp + shift, "rate": rate}, curve="briere", **unit).fit()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (folder := FOLDER / f"version_{VERSION}").mkdir(exist_ok=True)
    listed = folder / "figures.json"
    known = json.loads(listed.read_text()) if listed.exists() else {}
    for name, result in results():
        if name not in known:  # a kept file is never written again
            known[name] = figures(result)
            result.save(folder / f"{name}.tlsmixed")
    listed.write_text(json.dumps(known) + "\n")
