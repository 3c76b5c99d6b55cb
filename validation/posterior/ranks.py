"""Simulation-based calibration (Talts et al. 2018) of a small TLS mixed model.

Parameters are drawn from the priors by scipy, and data from the curve as it is written out here. The rank of
each true value among the posterior's draws must then be uniform.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

import tlsmixed as tm
from tlsmixed.priors import Gamma, HalfNormal, Normal, Uniform

FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
SD = "sd(CTmax.Intercept|colony)"
PRIORS = {
    "CTmax": Normal(36, 1),
    "z": Gamma(4, 1),
    "low": Uniform(0.001, 0.1),
    "up": Uniform(0.85, 0.999),
    "k": Gamma(5, 1.5),
    SD: HalfNormal(1),
}
COLONIES, KEPT, THINNING, BINS = 5, 49, 4, 10
ASSAY = pd.MultiIndex.from_product(
    [range(COLONIES), [32, 36, 40], [15, 60, 240]], names=["colony", "temp", "duration"]
).to_frame(index=False)


def one_study(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    true = {name: prior.scipy.rvs(random_state=rng) for name, prior in PRIORS.items()}
    effects = rng.normal(0, true[SD], COLONIES)
    mid = np.log10(60) - (ASSAY["temp"] - true["CTmax"] - effects[ASSAY["colony"]]) / true["z"]
    fall = special.expit(-true["k"] * (np.log10(ASSAY["duration"]) - mid))
    data = ASSAY.assign(total=8, survived=rng.binomial(8, true["low"] + (true["up"] - true["low"]) * fall))
    model = tm.tls(FORMULA, data, family="binomial", tref=60)
    posterior = model.sample(PRIORS, draws=KEPT * THINNING, chains=1, seed=rng, tune=100, pilot=0)
    draws = posterior.draws.assign(first_colony=posterior.main.effects[0][0, :, 0, 0])[::THINNING]
    found = {
        name: (draws[name] < value).sum() for name, value in (true | {"first_colony": effects[0]}).items()
    }
    return found | {"diverged": posterior.main.statistics["diverging"].mean()}


def calibration(studies: int) -> pd.DataFrame:
    """The ranks in each tenth, a test of their evenness, and their variance over a uniform one's."""
    ranks = pd.DataFrame(map(one_study, range(studies)))
    diverged = ranks.pop("diverged").mean()
    table = pd.DataFrame({n: np.bincount(r * BINS // (KEPT + 1), minlength=BINS) for n, r in ranks.items()}).T
    spread = ranks.sub(KEPT / 2).pow(2).mean() / (KEPT * (KEPT + 2) / 12)
    return table.assign(p_value=stats.chisquare(table, axis=1).pvalue, spread=spread, diverged=diverged)
