"""Effective draws per CPU-second for the worst parameter, beside the same models and priors in PyMC."""

import json
import subprocess
import time
import warnings
from pathlib import Path

import pandas as pd

import tlsmixed as tm
from tlsmixed.priors import HalfNormal, Normal

RESPONSE = "survived | trials(total) ~ time(duration) + temp(temp)"
SD = "sd(CTmax.Intercept|colony)"
SEEDS = range(1, 6)


def cases(folder: Path) -> dict[str, tuple[pd.DataFrame, float]]:
    """Each case's data and reference time."""
    names = {"hours": "duration", "n_total": "total", "n_surv": "survived"}
    shrimp = pd.read_csv(folder / "shrimp_lethal.csv").rename(columns=names)
    return {"shrimp": (shrimp, 1), "sim_colonies": (pd.read_csv(folder / "sim_colonies.csv"), 60)}


def ours(data: pd.DataFrame, tref: float) -> dict[str, float]:
    """Timed from the formula to the checked posterior, with the reference fit and the pilot stage."""
    mixed = "colony" in data
    formula, family = (
        (f"{RESPONSE}; CTmax ~ 1 + (1 | colony)", "binomial") if mixed else (RESPONSE, "beta_binomial")
    )
    priors = {"CTmax": Normal(35, 5), "log_z": Normal(1, 1), "log_k": Normal(1.5, 1)}
    priors |= {SD: HalfNormal(2)} if mixed else {"log_phi": Normal(3, 2)}
    with warnings.catch_warnings(record=True):  # a short run, to compile
        tm.tls(formula, data, family=family, tref=tref).sample(priors, draws=10, chains=1, pilot=0)
    seconds = effective = 0.0
    for seed in SEEDS:
        began = time.process_time()
        posterior = tm.tls(formula, data, family=family, tref=tref).sample(priors, seed=seed)
        seconds += time.process_time() - began
        summary = posterior.summary()
        effective += summary["ess_bulk"].min()
    return {"seconds": seconds / len(SEEDS), "ess": effective / len(SEEDS), **summary["mean"][["CTmax", "z"]]}


def in_pymc(python: str, data: pd.DataFrame, tref: float) -> dict[str, dict[str, float]]:
    script = Path(__file__).with_name("in_pymc.py")
    done = subprocess.run(
        [python, script, str(tref)], input=data.to_csv(), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def speed(folder: Path, python: str | None) -> tuple[pd.DataFrame, bool]:
    """Ours must be at least 5 times that of PyMC's own sampler, and twice that of PyMC with nutpie."""
    tables = {}
    for name, (data, tref) in cases(folder).items():
        table = pd.DataFrame(
            {"tlsmixed": ours(data, tref)} | (in_pymc(python, data, tref) if python else {})
        ).T
        table["per_second"] = table["ess"] / table["seconds"]
        tables[name] = table.assign(ours_over_it=table["per_second"]["tlsmixed"] / table["per_second"])
    whole = pd.concat(tables)
    least = whole.index.get_level_values(1).map({"tlsmixed": 1, "PyMC": 5, "PyMC with nutpie": 2})
    return whole, bool(python) and (whole["ours_over_it"] >= least).all()
