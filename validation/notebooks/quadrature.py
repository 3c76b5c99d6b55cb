# %% [markdown]
# # The default fit, Laplace's approximation and direct integration
#
# A family's likelihood is an integral over its own CTmax. Here that integral is worked out on a fine grid,
# without the package, and held against the default fit and Laplace's approximation (`nagq=1`).
# The data are simulated: 150 families of 4 animals, each scored alive or dead. The true CTmax is 36, its SD
# between families is 1, and k is 8. The asymptotes are held at their true values.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import tlsmixed as tm

QUICK = bool(os.environ.get("QUICK"))
FORMULA = "survived ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
SD, LOW, UP = "sd(CTmax.Intercept|colony)", 0.02, 0.98
ASSAY = {"temps": [34, 35.5, 37, 38.5], "durations": [15, 30, 60, 120, 240], "replicates": 1, "total": 1}
TRUTH = {"ctmax": 36, "z": 3, "k": 8, "low": LOW, "up": UP, "sd_ctmax": 1.0}
RULES = {"default": "auto", "nagq=1": 1}


def experiment(seed):
    """The data, with four animals a family in adjacent rows, and their fit by each rule."""
    data = tm.simulate_tls(**ASSAY, **TRUTH, n_groups=150, seed=seed)
    data = data.groupby("colony").sample(4, random_state=seed)
    model = tm.tls(FORMULA, data, tref=60, fixed={"low": LOW, "up": UP})
    return data, {name: model.fit_quietly(nagq=nagq) for name, nagq in RULES.items()}


def direct(params, data):
    """The log likelihood, by the trapezoid rule over 801 values of each family's effect."""
    ctmax, log_z, log_k, sd = params
    u = np.linspace(-7, 7, 801)[:, None]
    mid = np.log10(60) - (data["temp"].to_numpy() - ctmax - sd * u) / np.exp(log_z)
    x = np.exp(log_k) * (np.log10(data["duration"].to_numpy()) - mid)
    survival = LOW + (UP - LOW) * special.expit(-x)
    families = np.where(data["survived"] == 1, survival, 1 - survival).reshape(len(u), -1, 4).prod(axis=2)
    return np.log(np.trapezoid(families * stats.norm.pdf(u), u, axis=0)).sum()


# %% [markdown]
# ## One experiment
#
# The default's estimates and log likelihood are those of direct integration. Laplace's approximation reports
# a higher log likelihood, at a point where the true one is far lower.

# %%
data, fits = experiment(1)
default, laplace = fits.values()
best = optimize.minimize(lambda params: -direct(params, data), [36, np.log(3), np.log(8), 1])
table = pd.DataFrame({"direct": best.x} | {name: res.params for name, res in fits.items()})
assert (np.abs(table["default"] - table["direct"]) < 0.05 * default.bse).all()
assert abs(default.llf - direct(default.params, data)) < 1e-4
assert laplace.llf > default.llf > direct(laplace.params, data) + 10

table.loc["llf reported"] = [-best.fun, default.llf, laplace.llf]
table.loc["llf by direct integration"] = [-best.fun, *(direct(res.params, data) for res in fits.values())]
table.round(3)

# %% [markdown]
# ## Many experiments
#
# The default's SDs centre on the truth. Laplace's approximation often ends near the default, but in many
# experiments it ends at a false maximum, with an SD of about twice the truth or more.

# %%
runs = [experiment(seed)[1] for seed in range(1, 9 if QUICK else 41)]
sds = pd.DataFrame([{name: res.params[SD] for name, res in fits.items()} for fits in runs])
assert abs(sds["default"].mean() - 1) < 0.1
assert sds["default"].max() < 1.7
assert (sds["nagq=1"] > 1.7).mean() > 0.2

ax = sds.plot.scatter("default", "nagq=1", title="Estimates of an SD whose true value is 1")
ax.axline((1, 1), slope=1, color="grey", linewidth=1)
plt.show()
sds.agg(["mean", "sem", "min", "max"]).round(3)
