"""Do default fits reach the maximum? Run ``python -m validation.convergence [--nsim 1000] [--seed 0]``.

Each simulated assay has 3 to 30 colonies, a true SD of 0 to 2 and a phi from 5 to infinity. Its default fit
is held against a single climb from the true values, which the default fit never sees.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.engine.newton import maximise

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"


def one_assay(seed: np.random.SeedSequence) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    design = {
        "n_groups": int(rng.integers(3, 31)),
        "replicates": int(rng.integers(1, 4)),
        "sd_ctmax": 0.0 if rng.random() < 0.15 else rng.uniform(0, 2),
        "phi": np.inf if rng.random() < 0.25 else float(np.exp(rng.uniform(np.log(5), np.log(1000)))),
    }
    model = tm.tls(FORMULA, tm.simulate_tls(**design, seed=rng), tref=60)
    result, likelihood = model.fit_quietly(), model.likelihood
    asymptotes = [likelihood.parameters[name].link.forward(v) for name, v in (("low", 0.02), ("up", 0.98))]
    truth = np.array([36, np.log(4), *asymptotes, np.log(5), design["sd_ctmax"], design["phi"]])
    with np.errstate(all="ignore"):
        reference = maximise(likelihood.objective(result.fit.nagq), likelihood.coordinates(truth))
    shortfall = reference.point.value - result.llf
    steps = result.fit.optimum.iterations
    return design | {"converged": result.converged, "steps": steps, "shortfall": shortfall}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nsim", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = pd.DataFrame(map(one_assay, np.random.SeedSequence(options.seed).spawn(options.nsim)))
    faults = runs[~runs["converged"] | (runs["shortfall"] > 1e-3)]
    print(f"{runs['converged'].sum()} of {len(runs)} fits converged.")
    print(f"The largest shortfall in log likelihood was {runs['shortfall'].max():.1e}.")
    print(f"Newton steps: median {runs['steps'].median():g}, most {runs['steps'].max()}.")
    if len(faults):
        print(faults)
    return int(runs["converged"].mean() < 0.998 or runs["shortfall"].max() > 1e-3)


if __name__ == "__main__":
    sys.exit(main())
