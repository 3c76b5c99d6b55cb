"""The saved files that every release must read: ``python tests/kept.py`` adds those of a new format version.

All their data are simulated. Beside them go figures that were worked out before they were saved.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from assays import AXES
from catalogue import EXAMPLES, fitted
from scipy import stats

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
    elif kind == "Bootstrap":
        table = result.confint()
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, known = FOLDER / f"version_{VERSION}", {}
    folder.mkdir()  # a version's files are never written again
    for name, result in results():
        known[name] = figures(result)
        result.save(folder / f"{name}.tlsmixed")
    (folder / "figures.json").write_text(json.dumps(known) + "\n")
