# %% [markdown]
# # BLUPs against no pooling
#
# To estimate each colony's CTmax, one can give it a coefficient of its own (no pooling) or a random effect
# (partial pooling). The BLUP of a random effect is pulled towards the mean, the more so the fewer animals the
# colony has. The data are simulated, so both can be held against each colony's true CTmax.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import tlsmixed as tm

NSIM = 10 if os.environ.get("QUICK") else 300
AXES = "survived | trials(total) ~ time(duration) + temp(temp)"
DESIGN = {"temps": [32, 34, 36, 38], "durations": [30, 120], "replicates": 1, "low": 0, "up": 1}
OPTIONS = {"family": "binomial", "tref": 60, "fixed": {"low": 0, "up": 1}}


def experiment(seed):
    """Twenty colonies with an SD of 0.7 degrees. Half have 16 animals, and half 160."""
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame({"true": rng.normal(36, 0.7, 20), "animals": [16, 160] * 10})
    data = pd.concat(
        tm.simulate_tls(**DESIGN, ctmax=row.true, total=row.animals // 8, seed=rng).assign(colony=row.Index)
        for row in truth.itertuples()
    )
    apart = tm.tls(f"{AXES}; CTmax ~ 0 + C(colony)", data, **OPTIONS).fit_quietly()
    mixed = tm.tls(f"{AXES}; CTmax ~ 1 + (1 | colony)", data, **OPTIONS).fit_quietly()
    return truth.assign(
        unpooled=apart.params.iloc[:20].to_numpy(),
        BLUP=mixed.params["CTmax.Intercept"] + mixed.ranef()["estimate"].to_numpy(),
    )


# %% [markdown]
# ## One experiment

# %%
one = experiment(1).sort_values("true", ignore_index=True)
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharex=True, sharey=True, layout="constrained")
for ax, (animals, part) in zip(axes, one.groupby("animals"), strict=True):
    ax.axline((36, 36), slope=1, color="grey", linestyle=":")
    ax.vlines(part["true"], part["unpooled"], part["BLUP"], color="lightgrey")
    ax.plot(part["true"], part["unpooled"], "s", fillstyle="none", label="no pooling")
    ax.plot(part["true"], part["BLUP"], "o", label="BLUP")
    ax.set(title=f"{animals} animals a colony", xlabel="true CTmax (°C)")
axes[0].set(ylabel="estimate (°C)")
axes[0].legend()
plt.show()

# %% [markdown]
# ## Many experiments
#
# The root mean squared error, in degrees. Pooling gains much where colonies are small, and little where they
# are large. BLUPs vary less than the colonies do, so report the fitted SD, and not the SD of the BLUPs.

# %%
runs = pd.concat(experiment(seed) for seed in range(NSIM))
errors = runs[["unpooled", "BLUP"]].sub(runs["true"], axis=0)
rmse = (errors**2).groupby(runs["animals"]).mean() ** 0.5
assert rmse.loc[16, "BLUP"] < 0.9 * rmse.loc[16, "unpooled"]
assert runs["BLUP"].std() < runs["true"].std() < runs["unpooled"].std()
rmse.round(3)
