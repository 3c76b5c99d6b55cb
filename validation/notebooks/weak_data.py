# %% [markdown]
# # Weak data, under a profile and under a prior
#
# These simulated animals were all exposed for 15 minutes. That fixes the lethal temperature for 15 minutes,
# but cannot tell z from the steepness of the curve. So it says nothing about z, or CTmax at one hour.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm
from tlsmixed.priors import Gamma

DRAWS = 200 if os.environ.get("QUICK") else 2000
TARGETS = ["CTmax[time=15]", "CTmax", "z"]

data = tm.simulate_tls(temps=np.arange(35, 42.1, 0.5), durations=[15], seed=1)
model = tm.tls("survived | trials(total) ~ time(duration) + temp(temp)", data, "binomial", tref=60)
res = model.fit_quietly()
res.diagnostics

# %% [markdown]
# ## The likelihood says so
#
# The profile of z is flat, so its interval runs from 0 to infinity. What was measured keeps a narrow one.

# %%
profile = res.confint(TARGETS)
assert profile.loc["z", "upper_status"] == profile.loc["CTmax", "lower_status"] == "unbounded"
assert profile.loc["CTmax[time=15]", "upper"] - profile.loc["CTmax[time=15]", "lower"] < 1
profile

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for ax, target in zip(axes, ("CTmax[time=15]", "z"), strict=True):
    res.confint_inspect(target).plot(ax=ax)
plt.show()

# %% [markdown]
# ## A prior gives an answer, which is the prior's
#
# Two analysts believe different things about z. Each gets tidy intervals. They agree on what was measured,
# and differ on z and CTmax by about as much as their priors do. The diagnostic `prior_decides` tells them.

# %%
priors = {"z near 3": Gamma(3, 0.3), "z near 5": Gamma(5, 0.5)}
posteriors = {name: model.sample({"z": prior}, draws=DRAWS, seed=1) for name, prior in priors.items()}
table = pd.concat({name: post.summary(TARGETS) for name, post in posteriors.items()})

gap = table.loc["z near 5", "median"] - table.loc["z near 3", "median"]
assert abs(gap["CTmax[time=15]"]) < 0.1
assert gap["z"] > 1.5
assert all("prior_decides" in set(post.diagnostics["code"]) for post in posteriors.values())
table[["median", "lower", "upper", "ess_bulk"]].round(2)

# %%
figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
grid = np.linspace(1.5, 7.5, 300)
for (name, post), colour in zip(posteriors.items(), ("C0", "C1"), strict=True):
    ax.hist(post.draws_of("z")["z"], 40, density=True, color=colour, alpha=0.4, label=f"{name}: posterior")
    ax.plot(grid, priors[name].scipy.pdf(grid), color=colour, label=f"{name}: prior")
ax.set(xlabel="z (°C)", ylabel="density")
ax.legend()
plt.show()

# %% [markdown]
# ## A second duration settles it

# %%
more = pd.concat([data, tm.simulate_tls(temps=np.arange(31, 38.1, 0.5), durations=[120], seed=2)])
settled = tm.tls(model.formula, more, "binomial", tref=60).fit_quietly().confint(TARGETS)
assert (settled[["lower_status", "upper_status"]] == "crossed").all(axis=None)
settled
