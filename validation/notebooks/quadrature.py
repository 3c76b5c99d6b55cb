# %% [markdown]
# # Laplace's approximation, quadrature and direct integration
#
# A colony's likelihood is an integral over its own CTmax. Here that integral is worked out on a fine grid,
# without the package, and held against Laplace's approximation (`nagq=1`) and adaptive quadrature.
# The data are simulated, with few animals in each colony: that is where Laplace's is weakest.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats

import tlsmixed as tm

QUICK = bool(os.environ.get("QUICK"))
FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
SD, LOW, UP = "sd(CTmax.Intercept|colony)", 0.0, 1.0
DESIGN = {"temps": [33, 36, 39], "durations": [30, 120], "replicates": 1, "k": 3, "low": LOW, "up": UP}
OPTIONS = {"family": "binomial", "tref": 60, "fixed": {"low": LOW, "up": UP}}


def direct(data, params):
    """The log likelihood, by the trapezoid rule over 4,001 values of each colony's effect."""
    u = np.linspace(-8, 8, 4001)[:, None]
    ctmax = params["CTmax.Intercept"] + params[SD] * u
    mid = np.log10(60) - (data["temp"].to_numpy() - ctmax) / np.exp(params["log_z.Intercept"])
    x = np.exp(params["log_k.Intercept"]) * (np.log10(data["duration"].to_numpy()) - mid)
    rows = stats.binom.logpmf(data["survived"], data["total"], LOW + (UP - LOW) * special.expit(-x))
    colonies = pd.DataFrame(rows.T).groupby(data["colony"].to_numpy()).sum().to_numpy()
    return special.logsumexp(colonies + stats.norm.logpdf(u.T), b=u[1] - u[0], axis=1).sum()


# %% [markdown]
# ## The error of each approximation, at its own estimate

# %%
NODES, errors = [1, 3, 5, 9, 15, 25], {}
for total in (1, 3, 20):
    data = tm.simulate_tls(**DESIGN, total=total, n_groups=60, sd_ctmax=2.0, seed=1)
    fits = [tm.tls(FORMULA, data, **OPTIONS).fit_quietly(nagq=nodes) for nodes in NODES]
    errors[6 * total] = [abs(res.llf - direct(data, res.params)) for res in fits]
errors = pd.DataFrame(errors, pd.Index(NODES, name="nodes")).rename_axis(columns="animals a colony")
assert (errors.loc[25] < 1e-5).all()
assert errors.loc[1, 6] > errors.loc[1, 120]

errors.clip(1e-12).plot(logy=True, marker="o", ylabel="error of the log likelihood", xticks=NODES)
plt.show()
errors

# %% [markdown]
# ## What it does to the estimates
#
# With six animals a colony, Laplace's approximation puts the SD lower than quadrature does. CTmax hardly
# moves. So use `nagq=15` when colonies are that small and their SD matters.

# %%
design = DESIGN | {"total": 1, "n_groups": 60, "sd_ctmax": 2.0}
studies = {
    f"nagq={nodes}": tm.coverage(
        design,
        ["CTmax", SD],
        options={"fixed": OPTIONS["fixed"]},
        fit_options={"nagq": nodes},
        method="profile",
        nsim=10 if QUICK else 500,
        seed=2,
    ).summary()
    for nodes in (1, 15)
}
table = pd.concat(studies)[["truth", "bias", "bias_mcse", "coverage", "coverage_mcse", "failed"]]
bias = {name: study["bias"].to_numpy() for name, study in studies.items()}
assert bias["nagq=1"][1] < bias["nagq=15"][1]
assert abs(bias["nagq=1"][0] - bias["nagq=15"][0]) < 0.02
table.round(3)
