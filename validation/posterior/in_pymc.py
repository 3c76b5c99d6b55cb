"""The models of `speed` in PyMC, for an interpreter that has it. Data come on standard input.

Each sampler runs 4 chains of 1,000 draws in turn, with its default tuning. Compiling is not timed.
"""

import importlib.util
import json
import sys
import time
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

RUN = {"draws": 1000, "chains": 4, "cores": 1}


def build(data: pd.DataFrame, tref: float) -> pm.Model:
    mixed = "colony" in data
    if mixed:  # binomial replicates add up, as tlsmixed adds them
        data = data.groupby(["colony", "temp", "duration"], as_index=False)[["total", "survived"]].sum()
    with pm.Model() as model:
        ctmax = pm.Normal("CTmax", 35, 5)
        z, k = pm.LogNormal("z", 1, 1), pm.LogNormal("k", 1.5, 1)
        low, up = pm.Uniform("low", 0.001, 0.499), pm.Uniform("up", 0.501, 0.999)
        if mixed:  # centred, which suits colonies with this many data far better than non-centred
            codes, levels = pd.factorize(data["colony"])
            ctmax = pm.Normal("colonies", ctmax, pm.HalfNormal("sd", 2), shape=len(levels))[codes]
        excess = np.log10(data["duration"].to_numpy() / tref) + (data["temp"].to_numpy() - ctmax) / z
        survival = low + (up - low) * pm.math.sigmoid(-k * excess)
        counts = {"n": data["total"].to_numpy(), "observed": data["survived"].to_numpy()}
        if mixed:
            pm.Binomial("survived", p=survival, **counts)
        else:
            phi = pm.LogNormal("phi", 3, 2)
            pm.BetaBinomial("survived", alpha=survival * phi, beta=(1 - survival) * phi, **counts)
    return model


def measure(model: pm.Model, run) -> dict[str, float]:
    began = time.process_time()
    trace = run()
    seconds = time.process_time() - began
    sizes = az.ess(trace, var_names=[each.name for each in model.free_RVs if each.ndim == 0])
    means = {name: float(trace.posterior[name].mean()) for name in ("CTmax", "z")}
    return {"seconds": seconds, "ess": float(sizes.to_array().min()), **means}


def main() -> None:
    model = build(pd.read_csv(sys.stdin), float(sys.argv[1]))
    quiet = {"progressbar": False, "compute_convergence_checks": False, "model": model}
    # The second short run shows what building the cached functions costs, which is taken off.
    short = [measure(model, lambda: pm.sample(4, tune=1, chains=1, **quiet))["seconds"] for _ in range(2)]
    found = {"PyMC": measure(model, lambda: pm.sample(**RUN, random_seed=1, **quiet))}
    found["PyMC"]["seconds"] -= short[1]
    if importlib.util.find_spec("nutpie"):
        import nutpie

        compiled = nutpie.compile_pymc_model(model)
        runs = [
            measure(model, partial(nutpie.sample, compiled, **RUN, seed=seed, progress_bar=False))
            for seed in range(1, 6)
        ]
        found["PyMC with nutpie"] = pd.DataFrame(runs).mean().to_dict()
    print(json.dumps(found))


if __name__ == "__main__":
    main()
